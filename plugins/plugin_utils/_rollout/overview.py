"""Describes the rollouts in a ledger, for the status and for the report."""

from collections.abc import Callable
from typing import Any

from .._model.operations import HOLD_TARGET
from .._model.wording import moment
from . import budget
from .budget import Ledger, Limits, Slot, Tally
from .orders import Order
from .tracking import Rollout, short_name


def describe(ledger: Ledger, limits: Limits, is_alive: Callable[[str], bool]) -> list[dict[str, Any]]:
    """Return an entry for each rollout, as docs/operating.md lists the keys."""
    # Release 0.2.0 has left only slots and failures.
    targets = [*ledger.rollouts, *(target for target, tally in ledger.targets.items() if tally.failed)]
    targets += [slot.target for slot in ledger.slots.values() if slot.target and _is_under_way(slot)]
    return [_entry(ledger, target, limits, is_alive) for target in dict.fromkeys(targets) if target != HOLD_TARGET]


def _is_under_way(slot: Slot) -> bool:
    """A node that is held or has failed its burn-in waits for a person, and for no rollout."""
    return not (slot.hold or (slot.has_failed_burn_in and not slot.run))


def _entry(ledger: Ledger, target: str, limits: Limits, is_alive: Callable[[str], bool]) -> dict[str, Any]:
    rollout = ledger.rollouts.get(target, Rollout(title=f"an unnamed change ({target})"))
    tally = ledger.targets.get(target, Tally())
    due, done = rollout.due, rollout.done
    if limits.is_whole:  # a Node that has left the cluster no longer counts
        present = set(map(short_name, limits.fleet))
        due, done = due & present, done & present
    slots = {node: slot for node, slot in ledger.slots.items() if slot.target == target and _is_under_way(slot)}
    running = [by for run, by in rollout.runs.items() if is_alive(run)]
    failed = [node for node in tally.failed if limits.covers(node)]

    if stop := budget.stopped(ledger, target, limits):
        state, cause = "stopped", stop.message
    elif not (due or slots):
        state, cause = "finished", ""
    elif ledger.abort and ledger.abort.time >= rollout.started > 0:
        state, cause = "aborted", f"it was aborted {ledger.abort}"
    elif ledger.pause:
        state, cause = "paused", f"it was paused {ledger.pause}"
    elif running or any(is_alive(slot.run) for slot in slots.values()):
        state, cause = "running", ""
    elif rollout.runs:
        state, cause = "interrupted", "its run was killed, or has lost its way to the ledger"
    else:
        state, cause = "unfinished", "its last run has ended, and left nodes for a later one"
    return {
        "target": rollout.title,
        "state": state,
        "cause": cause,
        "done": len(done),
        "total": len(done) + len(due),
        "paused": bool(ledger.pause),
        "canary": rollout.canary,
        "canary_proven": short_name(rollout.canary) in rollout.done,
        "in_progress": sorted(node for node, slot in slots.items() if is_alive(slot.run)),
        "left_closed": sorted(node for node, slot in slots.items() if not is_alive(slot.run)),
        "failed": {node: rollout.failures.get(node, "") for node in failed},
        "run_by": list(dict.fromkeys(running)),
        "last_run_by": rollout.by,
    }


def of_order(order: Order | None) -> dict[str, str] | None:
    return {"by": order.by, "time": moment(order.time), "reason": order.reason} if order else None
