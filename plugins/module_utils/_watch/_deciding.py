"""When the watch closes a node, and when it opens one. It is the same under every scheduler."""

from __future__ import annotations

from typing import Callable, Protocol

from .._checks._results import ReportedFinding
from . import _faults
from ._outcome import Outcome


class Scheduler(Protocol):
    @property
    def is_closed(self) -> bool:
        """Whether the watch has closed the node."""

    @property
    def is_the_guards(self) -> bool:
        """Whether a run of the controller has."""

    def has_jobs(self) -> bool: ...

    def close(self, code: str, reason: str) -> None: ...

    def open(self) -> None: ...

    def tell(self, outcome: Outcome) -> None: ...


def close_or_open(scheduler: Scheduler, faults: list[ReportedFinding], lack_of_proof: Callable[[], str]) -> str:
    """Close the node for these faults or, if it has none, open it on proof. Return what keeps it from opening."""
    if faults:
        scheduler.close(faults[0]["code"], _faults.in_words(faults))
        return ""
    if not scheduler.is_closed:
        return ""
    if scheduler.is_the_guards:
        return "a run of site or repair"
    if lack := lack_of_proof():
        return lack
    scheduler.open()
    return ""
