"""The summary for the terminal: a table, then each finding once with the hosts that share it."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from .document import Report
from .wording import some

# These steps say little to a reader, so they are counted and not listed.
MINOR_ACTIONS = ("file", "cleanup", "label", "describe", "objects")


def render(report: Report, path: Path) -> str:
    hosts = report["hosts"]
    names_by_finding: dict[tuple[str, ...], list[str]] = {}
    for name, host in hosts.items():
        for finding in _findings(host, show_steps=report["playbook"] == "plan" or report["check_mode"]):
            names_by_finding.setdefault(finding, []).append(name)
    lines = ["", *_table(hosts)]
    for (headline, *rest), names in names_by_finding.items():
        lines += ["", f"{some(names)}: {headline}", *(f"    {line}" for line in rest if line)]
    counts = Counter(host["status"] for host in hosts.values())
    lines += ["", f"{', '.join(f'{count} {status}' for status, count in counts.items())}. Report: {path}"]
    # Text from hosts must not steer the terminal.
    return "\n".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", line) for line in lines)


def _table(hosts: Report) -> list[str]:
    names_by_row: dict[tuple[str, ...], list[str]] = {}
    checks = [
        name for name in next(iter(hosts.values()))["checks"] if any(h["checks"][name]["on"] for h in hosts.values())
    ]
    for name, host in hosts.items():
        plan = host["plan"]
        row = (
            host["status"],
            str(host["gpu_count"] or "-"),
            host["driver_version"] or "-",
            str(len(plan["steps"])),
            plan["disruption"],
            *(host["checks"][check]["status"] if host["checks"][check]["on"] else "-" for check in checks),
        )
        names_by_row.setdefault(row, []).append(name)
    # A small fleet gets a row per host; in a large one, hosts that are alike share a row.
    rows = [("HOST", "STATUS", "GPUS", "VERSION", "STEPS", "DISRUPTION", *checks)]
    if len(hosts) <= 20:
        row_of = {name: row for row, names in names_by_row.items() for name in names}
        rows += [(name, *row_of[name]) for name in hosts]
    else:
        rows += [(some(names, 2), *row) for row, names in names_by_row.items()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _findings(host: Report, show_steps: bool) -> Iterator[tuple[str, ...]]:
    status, plan = host["status"], host["plan"]
    for blocker in plan["blockers"]:
        yield _finding("blocked" if status == "blocked" else "would be blocked", blocker)
    if host["message"] and status != "blocked":
        headline, fix = _finding(status, host)
        yield headline, *host["build_log"], fix
    for name, check in host["checks"].items():
        if check["status"] in ("fail", "warn") or (check["on"] and check["status"] == "skip" and check["fix"]):
            yield _finding(f"{name} {check['status']}", check)
    for note in host["notes"]:
        yield (f"note: {note}",)
    steps = [step for step in plan["steps"] if show_steps or not step["selected"]]
    if steps:
        major = [_describe(step) for step in steps if step["action"] not in MINOR_ACTIONS]
        minor = [_describe(step) for step in steps if step["action"] in MINOR_ACTIONS]
        folded = [f"- {len(minor)} steps for files, labels and cluster objects"] if len(minor) > 3 else minor
        yield ("steps to take", *major, *folded)


def _finding(label: str, source: Report) -> tuple[str, str]:
    return f"{label}: {source['message']}", f"Fix: {source['fix']}" if source["fix"] else ""


def _describe(step: Report) -> str:
    return f"- {step['summary']}" + (f" [{step['disruption']}]" if step["disruption"] != "none" else "")
