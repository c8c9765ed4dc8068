"""Gives the orders that reach every run: pause, resume and abort. Each says at once what it has done."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from .._kube.api import ClusterError
from .._model import printable
from .._model.wording import some
from .._rollout import liveness
from .._rollout.budget import CHANGING, Ledger
from .._rollout.orders import Order
from .._settings.reading import FOR_THE_LEDGER
from . import ledgers, preflight
from .state import HostState
from .task import Task, TaskResult, stopped_by

# It changes the ledger, and returns what to tell the user.
Change = Callable[[Order, Ledger], str]


def pause(task: Task) -> TaskResult:
    preflight.run(task)
    return _give(task, task.states(), _pause)


def resume(task: Task) -> TaskResult:
    preflight.run(task)
    return _give(task, task.states(), _resume)


def abort(task: Task) -> TaskResult:
    """This comes first: the survey takes minutes in a large fleet, and a slip in some setting must not delay it."""
    states = [state for state in task.states() if state.settings.nvidia_rollout_abort and state.scope.operation.applies]
    faults = " ".join(fault for state in states for fault in state.setting_faults)
    return _give(task, [] if any(name in faults for name in FOR_THE_LEDGER) else states, _abort)


def _give(task: Task, states: list[HostState], change: Change) -> TaskResult:
    changed = False
    for members in ledgers.sharing_one(states):
        state = members[0]
        order = Order(liveness.runner(), liveness.this_run(), time.time(), state.settings.nvidia_rollout_reason)
        store, apply = ledgers.of(state), partial(_noting_a_pause, change, order)
        try:
            said, has_changed = apply(store.read()) if state.scope.check_mode else store.update(apply)
        except ClusterError as error:
            raise stopped_by(error) from None
        changed |= has_changed
        prefix = "Check mode, so this was not done. " if state.scope.check_mode else ""
        task.say(printable.line(f"{prefix}{said} ({store})"))
    return {"changed": changed}


def _noting_a_pause(change: Change, order: Order, ledger: Ledger) -> tuple[str, bool]:
    before = ledger.pause
    return change(order, ledger), ledger.pause != before


def _pause(order: Order, ledger: Ledger) -> str:
    if ledger.pause and ledger.pause.run != order.run:
        ledger.pause = replace(ledger.pause, reason=order.reason or ledger.pause.reason)
        return f"Rollouts were already paused {ledger.pause}."
    ledger.pause = order
    going = [node for node, slot in ledger.slots.items() if liveness.is_alive(slot.run, ledger)]
    if not going:
        return "Paused: no further node closes until you run resume. No node is being changed."
    return f"Paused: no further node closes until you run resume. Those that are closed go on: {some(going)}."


def _resume(_order: Order, ledger: Ledger) -> str:
    pause, ledger.pause = ledger.pause, None
    if not pause:
        return "Rollouts were not paused."
    if runners := _other_runners(ledger):
        return f"Resumed what was paused {pause}. The run of {some(runners)} goes on."
    return f"Resumed what was paused {pause}. No run is waiting; run the playbook that was paused again."


def _abort(order: Order, ledger: Ledger) -> str:
    ledger.abort = order
    runners = _other_runners(ledger)
    said = f"Aborted the run of {some(runners)}." if runners else "Aborted. No other run is in a rollout now."
    changing = [node for node, slot in ledger.slots.items() if slot.phase == CHANGING]
    if being_changed := [node for node in changing if liveness.is_alive(ledger.slots[node].run, ledger)]:
        said += f" These are in mid-change, and go on: {some(being_changed)}."
    return said


def _other_runners(ledger: Ledger) -> list[str]:
    runs = {run: by for rollout in ledger.rollouts.values() for run, by in rollout.runs.items()}
    return sorted({by for run, by in runs.items() if run != liveness.this_run() and liveness.is_alive(run, ledger)})
