"""Leaves a plan with one blocker for each cause. Each component finds its own, and several may share a cause."""

from collections.abc import Mapping
from dataclasses import replace

from .._model.blockers import Blocker, LacksDriver
from .._model.plan import Plan
from .._model.roles import DRIVER

# A host with no way out, or with a broken list of sources, meets these once for each repository.
SHARED_BY_REPOSITORIES = ("repository_unreachable", "package_sources_broken")


def note(result: Plan, by_role: Mapping[str, Blocker]) -> None:
    """Give the plan the blockers of these roles, without what only follows from another."""
    if DRIVER in by_role:
        by_role, result.set_aside = _not_for_the_driver(by_role), _not_for_the_driver(result.set_aside)
    by_cause: dict[tuple[str, str], Blocker] = {}
    for blocker in by_role.values():
        cause = blocker.reason, "" if blocker.reason in SHARED_BY_REPOSITORIES else blocker.message
        by_cause[cause] = _joined(by_cause[cause], blocker) if cause in by_cause else blocker
    result.blockers = list(by_cause.values())
    result.held_back = {role: each for role, each in result.held_back.items() if (each.reason, "") not in by_cause}


def _not_for_the_driver(by_role: Mapping[str, Blocker]) -> dict[str, Blocker]:
    return {role: blocker for role, blocker in by_role.items() if not isinstance(blocker, LacksDriver)}


def _joined(first: Blocker, other: Blocker) -> Blocker:
    message = first.message if other.message in first.message else f"{first.message}; {other.message}"
    return replace(first, message=message, fix=first.fix if other.fix in first.fix else f"{first.fix} {other.fix}")
