"""What the controller has told the host about its place in service, so that the watch does not work against it."""

from __future__ import annotations

import json
import time
from typing import TypedDict

from .._system import _files

PATH = f"{_files.STATE_DIRECTORY}/closed.json"
FORMAT = 1
CLOSED, CHANGING = "closed", "changing"
# A run that was killed does not silence the watch for longer than this.
LONGEST_CHANGE = 6 * 3600


class Standing(TypedDict):
    # Empty, CLOSED or CHANGING. While the guard has the node, the watch may close it but never opens it.
    guard: str
    # Why the user's drain tasks have closed it for a failed check.
    quarantine: str
    since: float


def read() -> Standing:
    try:
        stored = json.loads(_files.read(PATH))
        return {"guard": str(stored["guard"]), "quarantine": str(stored["quarantine"]), "since": float(stored["since"])}
    except (ValueError, KeyError, TypeError):
        return {"guard": "", "quarantine": "", "since": 0}


def write(guard: str, quarantine: str) -> None:
    record = {"format": FORMAT, "guard": guard, "quarantine": quarantine, "since": round(time.time())}
    _files.put(PATH, json.dumps(record) + "\n" if guard or quarantine else None)


def is_being_changed(standing: Standing) -> bool:
    return standing["guard"] == CHANGING and abs(time.time() - standing["since"]) < LONGEST_CHANGE


def is_closed_by_controller(standing: Standing) -> bool:
    return bool(standing["guard"] or standing["quarantine"])
