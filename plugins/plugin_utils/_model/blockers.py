"""Whatever keeps a host from reaching its target."""

from dataclasses import dataclass
from typing import Any

# The statuses of a host, the worst first.
STATUSES = ("failed", "unreachable", "blocked", "unproven", "deferred", "pending", "ready", "skipped")


@dataclass
class Blocker(Exception):
    """Why a host does not go ahead. `reason` is a documented code."""

    reason: str
    message: str
    fix: str = ""
    status: str = "blocked"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.reason, self.message, self.fix, self.status)


def held(reason: str) -> Blocker:
    return Blocker("held", f"it is held for repair: {reason}", status="skipped")


class Busy(Blocker):
    """Workloads are in the way."""


class LacksDriver(Blocker):
    """A component needs a driver, or a newer one. That is no news if the driver itself is blocked."""


class NeedsPerson(Blocker):
    """No remedy of ours has cured the node, so its vendor gets a bundle."""


class Unfit(Blocker):
    """It speaks against the host's GPUs, although the host has not come as far as its proof."""
