"""Remembers how far the kernel's log had come when a GPU was reset, so that its earlier Xids stop counting."""

from __future__ import annotations

import json
import re
from collections.abc import Collection

from .._system import _files
from . import _kernel_log

PATH = f"{_files.RUN_DIRECTORY}/resets.json"
# The ring buffer and the journal have clocks of their own, and neither is ours.
RING_BUFFER, JOURNAL = "ring_buffer", "journal"
TIME = re.compile(r"\[ *([0-9]+\.[0-9]+)\]")


def note(addresses: Collection[str], timeout: int) -> None:
    marks = _marks()
    for source, log in ((RING_BUFFER, _kernel_log.ring_buffer(timeout)), (JOURNAL, _kernel_log.journal(timeout))):
        for slot in map(_kernel_log.slot, addresses):
            if times := [time for line in (log or "").split("\n") if (time := _time_of_xid(line, slot)) is not None]:
                marks.setdefault(source, {})[slot] = max(times)
    _files.write(PATH, json.dumps(marks))


def since(log: str | None, source: str) -> str | None:
    """Return the log without the Xids that a reset has cured."""
    marks = _marks().get(source)
    if not (log and marks):
        return log
    return "\n".join(line for line in log.split("\n") if not any(_is_cured(line, *mark) for mark in marks.items()))


def _is_cured(line: str, slot: str, until: float) -> bool:
    time = _time_of_xid(line, slot)
    return time is not None and time <= until


def _time_of_xid(line: str, slot: str) -> float | None:
    xid = _kernel_log.XID.search(line) if "NVRM: Xid" in line else None
    time = TIME.match(line)
    return float(time[1]) if xid and time and xid[1].lower() == slot else None


def _marks() -> dict[str, dict[str, float]]:
    return dict(json.loads(_files.read(PATH) or "{}"))
