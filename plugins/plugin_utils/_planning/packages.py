"""A role's packages as one locked version set, and the record on the host that says they are ours."""

import json
from dataclasses import asdict, dataclass, replace

from ...module_utils._files import STATE_DIRECTORY
from ...module_utils._resolution import Offer, Repository, Request, matches
from ...module_utils._versions import upstream, within
from . import apt, changes
from .model import Disruption, Host, Obstacle, Step

FORMAT = 1

FIXES = {
    "repository_unreachable": "Check {role}_repo_url and {role}_repo_key, and the host's route or proxy to them.",
    "bad_signing_key": "Set {role}_repo_key to the URL of the key that signs this repository.",
    "version_unavailable": "Ask for one of those versions, or point {role}_repo_url at a repository that has yours.",
    "package_unavailable": "Install a kernel whose headers the host's sources still have, and boot it.",
    "package_conflict": "Resolve that on the host, then run again.",
    "package_sources_broken": "Repair or remove that source, until apt-get update succeeds.",
}


@dataclass(frozen=True)
class Record:
    version: str
    # The settings other than the version that decide which packages are installed.
    choices: dict[str, str]
    # The repository and key that the packages came from; empty for an adopted set.
    origin: list[str]
    packages: dict[str, str]


@dataclass(frozen=True)
class Wish:
    """What a role wants installed."""

    role: str
    request: Request
    choices: dict[str, str]
    # What is ours on the host now, by record or by adoption.
    current: Record | None
    # The set is in place, but something that belongs with it is missing.
    incomplete: bool = False


def record_path(role: str) -> str:
    return f"{STATE_DIRECTORY}/{role}.json"


def current(host: Host, role: str, found: str, family: list[str], choices: dict[str, str]) -> Record | None:
    """Our record or, with consent, that of the version `found` on the host."""
    text = host.survey["files"].get(record_path(role))
    if text is not None:
        return _parse(role, text)
    if not found:
        return None
    if not host.settings[f"{role}_adopt"]:
        raise Obstacle(
            "not_ours",
            f"this host has the {role.removeprefix('nvidia_')} {found}, which we did not install",
            f"Set {role}_adopt: true to manage it from now on, or {role}_enabled: false to leave it alone.",
        )
    installed = host.survey["packages"].items()
    members = {name: version for name, version in installed if matches(name, family) and upstream(version) == found}
    return Record(found, choices, [], members)


def wanted_version(host: Host, role: str, record: Record | None, series: str) -> str:
    """An exact version, or the series in which the newest is wanted."""
    named: str = host.settings[f"{role}_version"]
    if named != "auto":
        return named
    keep = record and within(record.version, series) and host.settings[f"{role}_state"] != "latest"
    return record.version if record and keep else series


def repository(host: Host, role: str, url: str, default_key_url: str, fingerprint: str) -> Repository:
    key = host.settings[f"{role}_repo_key"]
    own = key == "auto"
    return {
        "url": url.rstrip("/"),
        "key_url": default_key_url if own else key,
        "fingerprint": fingerprint if own else "",
        "key_path": apt.key_path(role),
    }


def is_settled(host: Host, wish: Wish) -> bool:
    """Whether the host has what is wished for, so that no repository need be asked."""
    record, request = wish.current, wish.request
    if not record or not record.packages or wish.incomplete:
        return False
    needs_key = record.origin and request["repository"] and request["sources"]
    return (
        (record.version, record.choices) == (request["version"], wish.choices)
        and record.origin in ([], _origin(request))
        and record.packages.items() <= host.survey["packages"].items()
        and not (needs_key and apt.key_path(wish.role) not in host.survey["files"])
    )


def plan(host: Host, wish: Wish, cost_of_change: Disruption) -> tuple[Record, list[Step]]:
    """`cost_of_change` is the disruption of changing the version set itself."""
    role, request, earlier = wish.role, wish.request, wish.current
    offer = None if is_settled(host, wish) else _offer(host, role)
    record = Record(offer["version"], wish.choices, _origin(request), offer["packages"]) if offer else earlier
    assert record
    # The record comes first: a run that is killed halfway must find the packages to be ours.
    files = {record_path(role): json.dumps({"format": FORMAT, **asdict(record)}, indent=2, sort_keys=True) + "\n"}
    if offer and offer["key"]:
        files[apt.key_path(role)] = offer["key"]
    files |= (request["sources"] if record.origin else {}) | apt.lock(role, record.packages)
    steps = changes.files(host, role, files)
    if not offer:
        return record, steps

    installed = host.survey["packages"]
    changed = not record.packages.items() <= installed.items()
    extras = [name for name in request["extras"] if name not in installed]
    if changed or extras:
        before = earlier.version if earlier and earlier.packages.items() <= installed.items() else ""
        step = Step(
            role,
            "packages",
            _summary(role, before, record) if changed else f"install {', '.join(extras)}",
            cost_of_change if changed else Disruption.NONE,
            [f"{name}={version}" for name, version in sorted(record.packages.items())] + extras,
        )
        steps.append(replace(step, details={"from": before, "to": record.version, "packages": step.arguments}))
    gone = record.packages.keys() | set(offer["removes"])
    if obsolete := sorted((earlier.packages.keys() if earlier else set()) & installed.keys() - gone):
        steps.append(Step(role, "remove", f"remove {', '.join(obsolete)}", cost_of_change, obsolete))
    return record, steps


def _offer(host: Host, role: str) -> Offer:
    offer = host.offers[role]
    if isinstance(offer, Obstacle):
        raise replace(offer, fix=FIXES.get(offer.reason, "").format(role=role))
    return offer


def _origin(request: Request) -> list[str]:
    source = request["repository"]
    return [source["url"], source["key_url"]] if source else ["distribution"]


def _summary(role: str, before: str, record: Record) -> str:
    name = role.removeprefix("nvidia_")
    flavor = f" ({record.choices['flavor']})" if "flavor" in record.choices else ""
    return (
        f"change the {name} from {before} to {record.version}{flavor}"
        if before
        else f"install the {name} {record.version}{flavor}"
    )


def _parse(role: str, text: str) -> Record:
    try:
        fields = json.loads(text)
        if fields.pop("format") == FORMAT:
            return Record(**fields)
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    fix = f"Use the newest release of the collection. If the file is damaged, delete it and set {role}_adopt: true."
    raise Obstacle("bad_record", f"{record_path(role)} is damaged, or from a newer release", fix)
