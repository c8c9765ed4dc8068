"""A host's record of its repairs, of the GPUs that have been condemned for returning, and of a failed burn-in."""

import json
from dataclasses import asdict, dataclass, field
from typing import Self

from ...module_utils._checks._condemned import REPAIRS_RECORD
from ...module_utils._gpu._xids import Remedy
from ...module_utils._survey import Survey

FORMAT = 1
KEPT = 50


@dataclass
class Attempt:
    remedy: Remedy
    time: float
    # A reboot is noted before it begins, and has happened once the host has another boot ID.
    boot: str
    # Why it has not gone as planned; empty if it has.
    fault: str = ""


@dataclass
class Repair:
    """All from the day that a node was found sick until it was proven again."""

    time: float
    # The UUIDs of the sick GPUs, or WHOLE_NODE. And what was wrong, in words.
    gpus: list[str]
    findings: list[str]
    attempts: list[Attempt] = field(default_factory=list)
    is_over: bool = False
    # Whether the user has released the node since, so that it speaks against it no longer.
    is_forgiven: bool = False


@dataclass
class History:
    repairs: list[Repair] = field(default_factory=list)
    condemned: list[str] = field(default_factory=list)
    # What its last burn-in has found, by the UUID of the GPU or under WHOLE_NODE. Empty unless that has failed.
    failed_burn_in: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, survey: Survey) -> Self:
        """A record that is damaged counts as none."""
        try:
            stored = json.loads(survey["files"].get(REPAIRS_RECORD, ""))
            repairs = [
                Repair(**each | {"attempts": [Attempt(**attempt) for attempt in each["attempts"]]})
                for each in stored["repairs"]
            ]
            return cls(repairs, list(stored["condemned"]), dict(stored.get("failed_burn_in", {})))
        except (ValueError, KeyError, TypeError):
            return cls()

    @property
    def current(self) -> Repair | None:
        return self.repairs[-1] if self.repairs and not self.repairs[-1].is_over else None

    @property
    def is_settled(self) -> bool:
        return not (self.current or self.condemned or self.failed_burn_in)

    def settle(self, *, is_released: bool) -> None:
        """Note that the node is proven. A GPU that was condemned has been replaced, unless the user has released it."""
        for repair in self.repairs:
            repair.is_over = True
            repair.is_forgiven |= is_released and bool(set(repair.gpus) & set(self.condemned))
        self.condemned, self.failed_burn_in = [], {}

    def text(self) -> str:
        repairs = [asdict(repair) for repair in self.repairs[-KEPT:]]
        verdicts = {"condemned": self.condemned, "failed_burn_in": self.failed_burn_in}
        return json.dumps({"format": FORMAT, "repairs": repairs, **verdicts}, indent=1) + "\n"
