"""The summary for the terminal: a table, then each finding once with the hosts that share it."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from .._model import printable
from .._model.wording import plural, some
from . import fleet, remarks
from .document import Report
from .remarks import Group, Remark
from .wording import SMALL_FLEET, aligned, of_rollout

# These steps say little to a reader, so they are counted and not listed.
MINOR_ACTIONS = ("file", "cleanup", "label", "describe", "objects")

SCREEN_LINES, SCREEN_COLUMNS = 50, 160
MAX_ROWS, MAX_SKEWS, MAX_ROLLOUTS, MAX_LINES_OF_FINDING = 12, 3, 3, 12


def render(report: Report, path: Path) -> str:
    hosts = report["hosts"]
    show_steps = report["playbook"] == "plan" or report["check_mode"]
    by_host = {name: [*remarks.of_host(host), *_steps(host, show_steps)] for name, host in hosts.items()}
    counts = Counter(host["status"] for host in hosts.values())
    unlisted = fleet.unlisted(report, 5)
    head = [
        "",
        *_table(hosts),
        *_legend(hosts),
        *_skew(hosts),
        *_rollouts(report),
        *(["", unlisted] if unlisted else []),
    ]
    body = [line for group in remarks.identical(by_host) for line in _paragraph(group)]
    foot = ["", f"{', '.join(f'{count} {status}' for status, count in counts.items())}. Report: {path}"]
    room = SCREEN_LINES - _height(head + foot)
    if len(hosts) > SMALL_FLEET and _height(body) > room:
        body = _fitted(remarks.alike(by_host), room)
    return "\n".join(map(printable.line, head + body + foot))


def _table(hosts: Report) -> list[str]:
    checks = fleet.checks_on(hosts)
    row_of = {
        name: (
            host["status"],
            str(host["gpu_count"] or "-"),
            host["driver_version"] or "-",
            str(len(host["plan"]["steps"])),
            host["plan"]["disruption"],
            *(_cell(host, check) for check in checks),
        )
        for name, host in hosts.items()
    }
    header = ("HOST", "STATUS", "GPUS", "VERSION", "STEPS", "DISRUPTION", *checks)
    if len(hosts) <= SMALL_FLEET:
        return aligned([header, *((name, *row) for name, row in row_of.items())])
    names_by_row: dict[tuple[str, ...], list[str]] = {}
    for name, row in row_of.items():
        names_by_row.setdefault(row, []).append(name)
    shared = sorted(names_by_row.items(), key=lambda item: (fleet.urgency(hosts[item[1][0]]), -len(item[1])))
    lines = aligned([header, *((some(names, 2), *row) for row, names in shared[:MAX_ROWS])])
    left_out = sum(len(names) for _, names in shared[MAX_ROWS:])
    return lines + _more(left_out, "host")


def _cell(host: Report, check: str) -> str:
    status = fleet.check_status(host, check) or "-"
    return f"({status})" if fleet.is_recalled(host, check) else status


def _legend(hosts: Report) -> list[str]:
    is_needed = any(fleet.is_recalled(host, name) for host in hosts.values() for name in host["checks"])
    return ["A result in brackets is from an earlier run, on this boot and stack."] if is_needed else []


def _rollouts(report: Report) -> list[str]:
    unfinished = [of_rollout(each) for each in report["rollouts"] if each["state"] != "finished"]
    return ["", *unfinished[:MAX_ROLLOUTS], *_more(len(unfinished) - MAX_ROLLOUTS, "rollout")] if unfinished else []


def _skew(hosts: Report) -> list[str]:
    skews = fleet.driver_skew(hosts)
    return ["", *map(str, skews[:MAX_SKEWS]), *_more(len(skews) - MAX_SKEWS, "skewed pool")] if skews else []


def _steps(host: Report, show_steps: bool) -> Iterator[Remark]:
    steps = [step for step in host["plan"]["steps"] if show_steps or not step["selected"]]
    if steps:
        major = [_describe(step) for step in steps if step["action"] not in MINOR_ACTIONS]
        minor = [_describe(step) for step in steps if step["action"] in MINOR_ACTIONS]
        folded = [f"- {len(minor)} steps for files, labels and cluster objects"] if len(minor) > 3 else minor
        yield Remark("info", "steps to take", "", lines=(*major, *folded))
    if show_steps and host["plan"]["workloads"]:
        yield Remark("info", "in the way", some(host["plan"]["workloads"]), codes=frozenset(["workloads"]))
    if show_steps and host["plan"]["drain_blockers"]:
        yield Remark(
            "info", "would hold up a drain", some(host["plan"]["drain_blockers"]), codes=frozenset(["drain_blockers"])
        )


def _describe(step: Report) -> str:
    return f"- {step['summary']}" + (f" [{step['disruption']}]" if step["disruption"] != "none" else "")


def _paragraph(group: Group, names_shown: int = 5) -> list[str]:
    remark = group.remark
    label = f"{remark.label}, as on {group.hosts[0]}" if group.varies else remark.label
    headline = ": ".join(filter(None, (some(group.hosts, names_shown), label, remark.message)))
    rest = (*remark.lines, f"Fix: {remark.fix}" if remark.fix else "")
    return ["", headline, *(f"    {line}" for line in rest if line)]


def _fitted(groups: list[Group], room: int) -> list[str]:
    """The worst finding is shown even if there is no room."""
    lines: list[str] = []
    for shown, group in enumerate(groups):
        details = group.remark.lines
        details = (*details[:MAX_LINES_OF_FINDING], *_more(len(details) - MAX_LINES_OF_FINDING, "line"))
        brief = Group(group.remark._replace(lines=details), group.hosts, group.varies)
        paragraph = [_shortened(line) for line in _paragraph(brief, names_shown=2)]
        if shown and _height(lines + paragraph) + 2 > room:
            return [*lines, "", *_more(len(groups) - shown, "finding")]
        lines += paragraph
    return lines


def _shortened(line: str) -> str:
    return line if len(line) <= 2 * SCREEN_COLUMNS else f"{line[: 2 * SCREEN_COLUMNS - 4]} ..."


def _more(count: int, noun: str) -> list[str]:
    return [f"... and {count} more {plural(noun, count)} in the report"] if count > 0 else []


def _height(lines: list[str]) -> int:
    """Long lines wrap."""
    return sum(1 + max(len(line) - 1, 0) // SCREEN_COLUMNS for line in lines)
