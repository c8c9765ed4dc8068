"""Each host's ledger, and what that means for its plan: a slot that it still holds, or a rollout that has stopped."""

import copy
from functools import partial
from typing import NamedTuple

from .. import _names
from .._cluster.model import Cluster
from .._planning import maintenance
from .._planning.model import Obstacle
from .._rollout import budget, liveness, stores
from .._rollout.budget import CHANGING, DRAINING, Ledger, Slot
from . import fleets
from .state import HostState
from .task import Task, connect

FIXES = {
    "no_slot": "Run again when they are back, or raise nvidia_rollout_max_unavailable. "
    "To go on without a canary that is lost, set nvidia_rollout_retry: true.",
    "rollout_stopped": "Change the target, or run again with nvidia_rollout_retry: true.",
}


class Group(NamedTuple):
    """The hosts that share a ledger, and the ledger as the plan found it."""

    states: list[HostState]
    ledger: Ledger


def of(state: HostState) -> stores.Store:
    if state.node:
        return stores.InCluster(connect(state.settings))
    return stores.OnController(state.settings["nvidia_rollout_state_dir"])


def read(states: list[HostState]) -> list[Group]:
    by_place: dict[str, list[HostState]] = {}
    for state in states:
        by_place.setdefault("" if state.node else state.settings["nvidia_rollout_state_dir"], []).append(state)
    return [Group(members, of(members[0]).read()) for members in by_place.values()]


def note_found_slots(group: Group, cluster: Cluster) -> None:
    """Note the slots that earlier runs have left."""
    for state in group.states:
        node = cluster.nodes.get(state.node)
        state.found_slot = copy.copy(group.ledger.slots.get(state.member))
        if node and node.closure and not state.found_slot:  # the Lease was deleted, or the closure is older
            state.found_slot = Slot(state.name, "", "", DRAINING if node.closure.get("untouched") else CHANGING)


def is_for_another_run(state: HostState) -> bool:
    """Whether the slot that it holds is for a change that this run could neither finish nor undo."""
    slot, scope, plan = state.found_slot, state.scope, state.plan
    if not slot or scope.playbook == "validate":
        return bool(slot)
    if state.settings["nvidia_rollout_abort"] and slot.phase != CHANGING:
        return False
    of_maintain = slot.target.startswith(maintenance.TARGET_PREFIX)
    if scope.maintains:
        return not of_maintain
    if slot.phase == CHANGING:
        return not (
            plan.needs_slot or _names.DRIVER in {*scope.selected} & {*scope.roles} or slot.target == plan.target
        )
    return of_maintain or not (plan.needs_slot or _is_whole(state))


def prepare(task: Task, group: Group) -> None:
    """Once per run: forget the failures that no longer count, and tell each host what it can expect."""
    states, ledger = [state for state in group.states if not state.halt], group.ledger
    if not states:
        return
    if ledger.slots or any(progress.failed for progress in ledger.targets.values()):
        forget = partial(_forget, states)
        forget(ledger)
        if states[0].scope.acts:
            of(states[0]).update(forget)
    guarded, rules = [state for state in states if state.plan.needs_slot], fleets.limits(states[0])
    # One that is half changed may yet be proven, and then no longer counts as failed.
    hopeful = any(state.found_half_changed for state in states)
    for state in guarded:
        if not hopeful and (hold := budget.stopped(ledger, state.plan.target, rules)):
            state.halt = None if state.settings["nvidia_rollout_abort"] else deferral(hold)
        if min(rules.budget, len(guarded)) > task.forks:
            state.notes.append(
                f"the budget is {rules.budget} nodes, but Ansible's forks keep the window to {task.forks}"
            )


def _is_whole(state: HostState) -> bool:
    return state.scope.selected == state.scope.roles == _names.ROLES


def _forget(group: list[HostState], ledger: Ledger) -> None:
    retried = {state.plan.target for state in group if state.settings["nvidia_rollout_retry"]}
    # A node that now has another target no longer speaks against its earlier one. Only a whole run knows that.
    targets = {state.member: state.plan.target for state in group if _is_whole(state)}
    budget.forget_failures(ledger, lambda node, target: target in retried or targets.get(node, target) != target)
    for slot in ledger.slots.values():
        if slot.target in retried and not liveness.is_alive(slot.run, ledger):
            slot.run = ""  # a canary that was lost with its run


def deferral(hold: budget.Hold) -> Obstacle:
    return Obstacle(hold.reason, hold.message, FIXES[hold.reason], "deferred")
