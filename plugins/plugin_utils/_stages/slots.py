"""A host's slot in the rollout: taking it, beginning the change, and giving it back."""

import contextlib
import copy
import time
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

from ...module_utils import _checks
from ...module_utils._optional import known
from .. import _names
from .._cluster import closing, events, nodes
from .._cluster.api import ClusterError
from .._cluster.waiting import Poll
from .._planning import maintenance
from .._planning.model import Disruption, Obstacle, disruption_of
from .._report import printable
from .._rollout import budget, liveness
from .._rollout.budget import CHANGING, DRAINING, WAITING, Ledger, Slot
from . import fleets, ledgers
from . import state as store
from .state import HostState
from .task import Result, Task, connect, failure

# Each turn is one more nested include. A turn grows longer, so that these last for any deadline.
MAX_TURNS, FIRST_TURN_SECONDS, LONGEST_TURN_SECONDS = 100, 10, 600


def turn(state: HostState) -> str:
    if state.plan.workloads and state.settings["nvidia_rollout_busy_nodes"] == "wait":
        return "busy"
    return "resumed" if state.found_slot else "ready"


def take(task: Task) -> Result:
    state = task.state()
    again = False
    if state.scope.acts and (state.plan.needs_slot or state.found_slot):
        try:
            again = _wait_for_slot(task, state)
        except ClusterError as error:
            state.halt = failure("cluster_failed", error)
        except Obstacle as obstacle:
            state.halt = obstacle
        state.save()
    drains = state.slot and closes(state) and not state.halt and not again
    return {
        # A slot is seen through to its end whatever has happened, so that it is given back.
        "go": not again and bool(state.slot or not state.halt),
        "again": again,
        "drain_tasks": state.settings.task_file("nvidia_rollout_drain_tasks") if drains else "",
    }


def closes(state: HostState) -> bool:
    return disruption_of(state.plan.steps_for(state.scope)) >= Disruption.RELOAD


def begin_change(state: HostState) -> None:
    def enter(ledger: Ledger) -> bool:
        if is_ours := _is_ours(state, ledger):
            ledger.slots[state.member].phase = CHANGING
        return is_ours

    slot = known(state.slot)
    if not ledgers.of(state).update(enter):
        state.slot = None
        raise _taken("another run has taken its slot")
    slot.phase = CHANGING
    if state.node and slot.closes:
        api = connect(state.settings)
        nodes.update(api, nodes.get(api, state.node), partial(closing.noting, {"untouched": False}))


def release(task: Task) -> Result:
    state = task.state()
    unproven = state.closed or bool(_checks.summarize_failures(state.checks))
    failed = state.halt.status != "deferred" if state.halt else unproven
    if known(state.slot).phase != CHANGING:
        outcome = ""
    elif failed:
        outcome = "failed"
    else:
        outcome = "" if state.halt else "proven"
    # After a failure of the user's resume tasks it is still closed, as far as their scheduler goes.
    is_open = not state.closed and not (state.halt and state.halt.reason == "hook_failed" and state.resumes)

    def leave(ledger: Ledger) -> None:
        if _is_ours(state, ledger):
            budget.leave(ledger, state.member, time.time(), is_open=is_open, outcome=outcome)

    try:
        if outcome == "proven" and state.plan.has(state.scope, "maintain"):
            task.run_module("_write_files", {"files": [maintenance.record(state.scope.maintains, time.time())]})
        ledgers.of(state).update(leave)
    except ClusterError as error:
        state.halt = state.halt or failure("cluster_failed", error)
    except Obstacle as obstacle:
        state.halt = obstacle
    state.slot = None
    state.save()
    return {}


def give_up_lost(states: list[HostState]) -> None:
    """A host that drops off SSH skips all further tasks. It keeps its slot, and counts as failed."""
    for state in (state for state in states if state.slot):
        with contextlib.suppress(ClusterError):
            ledgers.of(state).update(partial(_abandon, {state.name}))


def announce(task: Task, state: HostState, reason: str, message: str, *, warning: bool = False) -> None:
    task.say(f"{state.name}: {printable.line(message)}")
    if state.node:
        events.post(connect(state.settings), state.node, reason, message, warning=warning)


def _wait_for_slot(task: Task, state: HostState) -> bool:
    """Returns whether to ask again."""
    aborts, shared, run = state.settings["nvidia_rollout_abort"], ledgers.of(state), liveness.this_run()
    if aborts and not state.found_slot:
        state.halt = _aborted()
        return False
    state.waiting_since, state.turns = state.waiting_since or time.time(), state.turns + 1
    left = state.waiting_since + state.settings["nvidia_rollout_slot_timeout"] - time.time()
    poll = Poll(
        min(FIRST_TURN_SECONDS * 1.5 ** (state.turns - 1), LONGEST_TURN_SECONDS, left), task.say, longest_pause=1
    )
    for _ in poll:
        hold, ledger = shared.update(partial(_attempt, task, state, run))
        if not hold:
            state.slot = ledger.slots[state.member]
            state.closed |= bool(state.found_slot and state.found_slot.closes)
            if state.slot.phase != CHANGING:
                state.halt = _aborted() if aborts else state.turns_back
            if state.node:
                liveness.start_heartbeat(store.path("heartbeat"), partial(ledgers.of, state))
            return False
        # In a linear play the hosts that have a slot cannot go on until this task has ended.
        holds_up_our_own = not task.arguments["slides"] and any(
            ledger.slots[name].run == run for name in hold.waits_for
        )
        if not hold.waits_for or holds_up_our_own:
            break
        poll.waiting_for(f"a slot for {state.name}: {hold.message}")
    if known(hold).waits_for and left > 0 and state.turns < MAX_TURNS:
        return True
    state.halt = ledgers.deferral(known(hold))
    return False


def _attempt(task: Task, state: HostState, run: str, ledger: Ledger) -> tuple[budget.Hold | None, Ledger]:
    _abandon(set(task.all_hosts) - set(task.live_hosts), ledger)
    only_finishes = not state.plan.needs_slot or state.settings["nvidia_rollout_abort"] or state.turns_back
    first_phase = WAITING if turn(state) == "busy" and not state.slot else DRAINING
    phase = CHANGING if only_finishes else first_phase
    wanted = Slot(state.name, run, state.plan.target, phase, closes(state) or state.found_closed)
    if state.found_slot and state.found_closed:
        ledger.slots.setdefault(state.member, replace(state.found_slot, run=""))

    def ask(ledger: Ledger, down: Callable[[HostState], Collection[str]]) -> budget.Hold | None:
        is_active = partial(_is_active, ledger)
        return budget.take(ledger, state.member, replace(wanted), fleets.limits(state), partial(down, state), is_active)

    # A host may be kept waiting on what another has just seen. Any other answer takes a look of its own.
    hold = ask(copy.deepcopy(ledger), fleets.down_lately)
    if not (hold and hold.waits_for):
        hold = ask(ledger, fleets.down)
    if not hold:
        _require_a_fresh_plan(state)
        ledger.heartbeats[run] = round(time.time())
    return hold, ledger


def _require_a_fresh_plan(state: HostState) -> None:
    if state.node and not state.slot:
        node = nodes.get(connect(state.settings), state.node)
        if (bool(node.closure), node.annotations.get(_names.PROOF_ANNOTATION)) != (
            state.found_closed,
            state.found_proof,
        ):
            raise _taken("another run has changed it since this one made its plan")


def _is_ours(state: HostState, ledger: Ledger) -> bool:
    return state.member in ledger.slots and ledger.slots[state.member].run == liveness.this_run()


def _is_active(ledger: Ledger, slot: Slot) -> bool:
    return liveness.is_alive(slot.run, ledger)


def _abandon(hosts: Collection[str], ledger: Ledger) -> None:
    for node, slot in list(ledger.slots.items()):
        if slot.host in hosts and slot.run == liveness.this_run():
            budget.leave(ledger, node, time.time(), is_open=False, outcome="failed" if slot.phase == CHANGING else "")


def _taken(message: str) -> Obstacle:
    return Obstacle("no_slot", message, "Run again when that run has ended.", "deferred")


def _aborted() -> Obstacle:
    return Obstacle("aborted", "nvidia_rollout_abort is true", "Run again without it to go on.", "deferred")
