"""The status for the terminal: the nodes, with like ones in one row, and then each rollout."""

from collections.abc import Iterator
from pathlib import Path

from .._model import printable
from .._model.wording import counted, some
from .document import Report
from .wording import SMALL_FLEET, aligned, of_rollout

BARS = ("held", "quarantined", "closed", "gated")
MAX_ROWS = 30


def render(status: Report, path: Path) -> str:
    nodes = status["nodes"]
    lines = ["", *_table(nodes)] if nodes else ["", "No GPU node was found."]
    if pause := status["pause"]:
        reason = f": {pause['reason']}" if pause["reason"] else ""
        lines += ["", f"PAUSED by {pause['by']} at {pause['time']}{reason}. The playbook resume lifts that."]
    for rollout in status["rollouts"]:
        lines += ["", *_rollout(rollout)]
    counts = [f"{sum(node['proven'] for node in nodes.values())} proven"]
    counts += [f"{count} {bar}" for bar in BARS if (count := sum(bool(node[bar]) for node in nodes.values()))]
    rest = "" if status["rollouts"] else " No rollout is going on."
    lines += ["", f"{counted(len(nodes), 'node')}: {', '.join(counts)}.{rest} Details: {path}"]
    return "\n".join(map(printable.line, lines))


def _table(nodes: Report) -> list[str]:
    header = ("NODE", "VERSION", "PROVEN", "STATE")
    if len(nodes) <= SMALL_FLEET:
        return aligned([header, *((name, *_row(node, len("2026-12-29T04:00"))) for name, node in nodes.items())])
    names_by_row: dict[tuple[str, ...], list[str]] = {}
    for name, node in sorted(nodes.items(), key=lambda item: _is_in_order(item[1])):
        names_by_row.setdefault(_row(node, len("2026-12-29")), []).append(name)
    rows = list(names_by_row.items())
    lines = aligned([header, *((some(names, 2), *row) for row, names in rows[:MAX_ROWS])])
    left_out = sum(len(names) for _, names in rows[MAX_ROWS:])
    return [*lines, f"... and {counted(left_out, 'more node')}"] if left_out else lines


def _is_in_order(node: Report) -> bool:
    return node["proven"] and not any(node[bar] for bar in BARS)


def _row(node: Report, time_length: int) -> tuple[str, ...]:
    proven = (node["checked_at"] or "yes")[:time_length].replace("T", " ") if node["proven"] else "no"
    state = "; ".join(f"{bar}: {node[bar]}" for bar in BARS if node[bar])
    if not state:
        state = "open" if node["proven"] else f"open, but {node['why_unproven']}"
    return node["driver_version"] or "-", proven, state


def _rollout(rollout: Report) -> Iterator[str]:
    yield of_rollout(rollout)
    if rollout["canary"]:
        yield f"    Canary: {rollout['canary']} ({'proven' if rollout['canary_proven'] else 'not proven yet'})"
    if rollout["in_progress"]:
        yield f"    In progress: {some(rollout['in_progress'])}"
    if rollout["left_closed"]:
        yield f"    Left for a later run: {some(rollout['left_closed'])}"
    for node, why in list(rollout["failed"].items())[:5]:
        yield f"    Failed: {node}" + (f": {why}" if why else "")
    if rollout["run_by"]:
        yield f"    Run by: {some(rollout['run_by'])}"
    elif rollout["last_run_by"]:
        yield f"    Last run by: {rollout['last_run_by']}"
