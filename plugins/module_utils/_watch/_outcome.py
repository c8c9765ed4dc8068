"""What a round of the watch has come to. The last one is kept until the next boot."""

from __future__ import annotations

import json
import time
from typing import TypedDict

from .._checks._results import CheckResult
from .._system import _files
from . import _faults

PATH = f"{_files.RUN_DIRECTORY}/check.json"
FORMAT = 1
FINE, PROBLEM, UNKNOWN, QUIET = "fine", "problem", "unknown", "quiet"


class Outcome(TypedDict):
    format: int
    time: float
    state: str
    # The code of the first failure, and all of them in words.
    code: str
    message: str
    checks: dict[str, CheckResult]
    # Whether the watch has the node closed, and why it has not opened one that has no fault now.
    closed: bool
    waits_for: str
    # When the schedulers last heard from it, or why they could not be told.
    told: float
    trouble: str


def saying(state: str, message: str, code: str = "") -> Outcome:
    return {
        "format": FORMAT,
        "time": round(time.time()),
        "state": state,
        "code": code,
        "message": message,
        "checks": {},
        "closed": False,
        "waits_for": "",
        "told": 0,
        "trouble": "",
    }


def of_checks(checks: dict[str, CheckResult]) -> Outcome:
    failures = _faults.failures(checks)
    understood = [finding for finding in failures if finding["code"] not in _faults.NOT_UNDERSTOOD]
    if understood:
        outcome = saying(PROBLEM, _faults.in_words([*understood, *failures]), understood[0]["code"])
    elif failures:
        outcome = saying(UNKNOWN, _faults.in_words(failures), failures[0]["code"])
    else:
        outcome = saying(FINE, "no check has found a fault")
    return {**outcome, "checks": checks}


def last() -> Outcome | None:
    try:
        stored: Outcome = json.loads(_files.read(PATH))
        return stored if stored.keys() >= Outcome.__annotations__.keys() else None
    except (ValueError, AttributeError):
        return None


def keep(outcome: Outcome) -> None:
    _files.write(PATH, json.dumps(outcome))
