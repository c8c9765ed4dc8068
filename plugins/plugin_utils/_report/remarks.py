"""What a reader has to know about each host, and which hosts share it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from .document import Report

WORST_FIRST = ("fail", "blocked", "warn", "info")
_LEVEL_OF_STATUS = {"failed": "fail", "unreachable": "fail", "deferred": "warn", "unproven": "warn"}


class Remark(NamedTuple):
    level: str
    label: str
    message: str
    fix: str = ""
    lines: tuple[str, ...] = ()
    # The reason, or the codes of the findings. Without any, only its very text is the same remark.
    codes: frozenset[str] = frozenset()


@dataclass
class Group:
    """`remark` is that of the first host. `varies` if another's differs from it in its particulars."""

    remark: Remark
    hosts: list[str] = field(default_factory=list)
    varies: bool = False


def of_host(host: Report) -> Iterator[Remark]:
    status = host["status"]
    label = "blocked" if status == "blocked" or host["reason"] == "held_back" else "would be blocked"
    for blocker in host["plan"]["blockers"]:
        yield Remark("blocked", label, blocker["message"], blocker["fix"], codes=frozenset([blocker["reason"]]))
    if host["message"] and status != "blocked":
        level = _LEVEL_OF_STATUS.get(status, "info")
        yield Remark(level, status, host["message"], host["fix"], tuple(host["build_log"]), frozenset([host["reason"]]))
    for name, check in host["checks"].items():
        if check["status"] in ("fail", "warn") or (check["on"] and check["status"] == "skip" and check["fix"]):
            level = "fail" if check["status"] == "fail" else "warn"
            codes = frozenset(finding["code"] for finding in check["findings"])
            yield Remark(level, f"{name} {check['status']}", check["message"], check["fix"], codes=codes)
    for gpu in (gpu for gpu in host["known_gpus"] if gpu["missing"]):
        message = f"{gpu['product']} at {gpu['address']}, serial number {gpu['serial'] or 'unknown'}, {gpu['uuid']}"
        yield Remark("fail", "missing GPU", message, codes=frozenset(["missing_gpu"]))
    if host["bundle"]:
        yield Remark("info", "bundle for the vendor", host["bundle"])
    for odd in host["oddities"]:
        message = f"{odd['what']}: {odd['value']}, where {odd['usual_on']} nodes with the same GPUs have {odd['usual']}"
        yield Remark("warn", "odd node", message, codes=frozenset([odd["what"]]))
    if host["driver_versions"] is not None:
        yield Remark("info", "could take the driver", ", ".join(host["driver_versions"]) or "none")
    for note in host["notes"]:
        yield Remark("info", "note", note)


def identical(by_host: Mapping[str, list[Remark]]) -> list[Group]:
    """Group the remarks that have the same text, in the order of the hosts."""
    groups: dict[Remark, Group] = {}
    for name, remarks_of_host in by_host.items():
        for remark in dict.fromkeys(remarks_of_host):
            groups.setdefault(remark, Group(remark)).hosts.append(name)
    return list(groups.values())


def alike(by_host: Mapping[str, list[Remark]]) -> list[Group]:
    """Group the remarks that have the same codes. The worst come first, and among those the commonest."""
    groups: dict[object, Group] = {}
    for name, remarks_of_host in by_host.items():
        for remark in remarks_of_host:
            group = groups.setdefault((remark.label, remark.codes) if remark.codes else remark, Group(remark))
            group.varies |= remark != group.remark
            if group.hosts[-1:] != [name]:
                group.hosts.append(name)
    return sorted(groups.values(), key=lambda group: (WORST_FIRST.index(group.remark.level), -len(group.hosts)))
