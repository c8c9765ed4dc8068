"""What can come of an effect. The machine decides from these alone, never from a reason code or a message."""

from dataclasses import dataclass

from .._model.blockers import Blocker


@dataclass(frozen=True)
class Done:
    """The effect went as planned."""


@dataclass(frozen=True)
class Setback:
    """The effect did not go as planned. `blocker` is what the report will say of that."""

    blocker: Blocker


class Deferred(Setback):
    """Something is in the way that is no fault of the node or the target, such as a job or the budget."""


class StillBusy(Deferred):
    """The node has jobs, and is to stay closed until they end."""


class Paused(Deferred):
    """Rollouts were paused after the node had got its slot, and before it was closed."""


class Outdated(Deferred):
    """Someone has changed the node since the plan was made."""


class SlotTaken(Deferred):
    """Another run took this one for dead, and has the node now."""


class Failed(Setback):
    """A call or one of the user's tasks has failed."""


@dataclass(frozen=True)
class StepFailed(Failed):
    """One of a role's steps has failed."""

    # Whether the role has left something unusable, such as half a version set.
    is_broken: bool


@dataclass(frozen=True)
class Unrepaired(Setback):
    """This run has no further remedy for the node. That is no failure of the rollout."""

    # The GPUs that have returned too often.
    condemned: tuple[str, ...] = ()


class Lost(Failed):
    """The host does not answer."""


@dataclass(frozen=True)
class RoleRefused:
    """A role has stopped at its first step, and changed nothing."""

    cause: Setback


@dataclass(frozen=True)
class Sick:
    """Checks have failed before anything was changed."""

    blocker: Blocker
    failed: frozenset[str]
    # Whether a change of the software may put that right.
    is_curable: bool


@dataclass(frozen=True)
class Granted:
    """This run has the node's slot."""

    phase: str
    closes: bool


@dataclass(frozen=True)
class Replanned:
    """The host was surveyed again, and these roles have steps now."""

    roles: tuple[str, ...]


@dataclass(frozen=True)
class NextRemedy:
    """The plan has another remedy now."""

    is_for_a_person: bool


@dataclass(frozen=True)
class Checked:
    """The checks have run after a change."""

    # Of the checks that the node owes, those that have failed, and all that have not passed.
    failed: frozenset[str]
    unproven: frozenset[str]
    # The failures in words.
    summary: str
    # False if containers need a driver there, and none is loaded.
    has_driver: bool


@dataclass(frozen=True)
class NodeReplaced:
    """The Node was deleted during the checks, so their results say nothing about the change."""


Event = Done | Setback | RoleRefused | Sick | Granted | Replanned | NextRemedy | Checked | NodeReplaced


def of_blocker(blocker: Blocker) -> Setback:
    kind = {"deferred": Deferred, "unreachable": Lost}.get(blocker.status, Failed)
    return kind(blocker)
