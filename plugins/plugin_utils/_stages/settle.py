"""Ends a host's change: proves it while it is closed and opens it, or has its steps undone and proves that."""

import contextlib
from dataclasses import replace
from functools import partial

from ...module_utils import _checks
from ...module_utils._optional import known
from .._cluster import closing, nodes
from .._cluster.api import ClusterError
from .._names import DRIVER
from .._planning.model import Obstacle
from .._rollout.budget import CHANGING
from . import gates, prove_cluster, prove_host, slots
from .closing import take_our_pods_off
from .state import HostState
from .task import Result, Task, connect, failure

# After these the host is as it was, or as good as that, so that it may open if no check fails.
TURNED_BACK = ("busy", "rolled_back", "reboot_needed", "step_failed", "hook_failed")


def run(task: Task) -> Result:
    state = task.state()
    was_undoing = bool(state.undoing)
    try:
        if was_undoing:
            _note_rollback(state)
        elif not state.halt and state.slot and state.slot.phase == CHANGING:
            _prove(task, state)
        if not was_undoing:
            _start_rollback(task, state)
        if state.slot and not state.undoing:
            _conclude(task, state)
    except ClusterError as error:
        state.halt, state.undoing = failure("cluster_failed", error), []
    state.save()
    releases = bool(state.slot) and not state.undoing
    resume_tasks = state.settings.task_file("nvidia_rollout_resume_tasks") if state.resumes else ""
    return {"undo": state.undoing, "releases": releases, "resume_tasks": resume_tasks}


def _prove(task: Task, state: HostState) -> None:
    state.checks = {}
    prove_host.check(task, state)
    state.settled = True
    if not state.reached_checks:
        return
    if state.node:
        prove_cluster.prove(task, connect(state.settings), [state])
    else:
        state.closed = bool(state.slot and state.slot.closes) and not gates.may_open(state)


def _start_rollback(task: Task, state: HostState) -> None:
    failures = _checks.summarize_failures(state.checks)
    if not (state.halt.reason == "step_failed" if state.halt else failures and state.slot):
        return
    # A run that finishes a killed one has entered no role, and finds what to undo on the host.
    resumed = not state.halt and state.found_half_changed
    undoing = [role for role in state.plan.rollbacks if role in state.entered or resumed]
    if not undoing:
        return
    if not state.halt:
        state.halt = Obstacle("check_failed", f"the proof failed ({failures})", "Choose another target.", "failed")
        slots.announce(task, state, "RollingBack", f"rolling back: {failures}", warning=True)
    if state.slot and state.slot.closes:
        take_our_pods_off(task, state)
    state.undoing, state.settled, state.reached_checks = undoing, False, False


def _note_rollback(state: HostState) -> None:
    halt = known(state.halt)
    if halt.reason != "rollback_failed":
        state.halt = replace(halt, reason="rolled_back", message=f"{halt.message}; the earlier state is back")
        if DRIVER in state.undoing:
            state.driver_version = known(state.survey)["driver"]["loaded_version"]
    state.undoing = []


def _conclude(task: Task, state: HostState) -> None:
    halt, slot = state.halt, known(state.slot)
    if halt and halt.reason == "waiting":
        pass
    elif slot.phase != CHANGING:
        # Nothing was changed, so it needs no proof to be as open as it was.
        if state.node:
            api = connect(state.settings)
            nodes.update(api, nodes.get(api, state.node), closing.putting_back)
        state.closed = False
    elif halt and halt.reason in TURNED_BACK and not state.settled:
        _prove(task, state)
    state.resumes = slot.closes and not state.closed
    why = (state.halt and state.halt.message) or _checks.summarize_failures(state.checks) or "a check could not run"
    if state.closed:
        slots.announce(task, state, "StaysClosed", f"stays closed: {why}", warning=not halt or halt.reason != "waiting")
        with contextlib.suppress(ClusterError):
            if state.node:
                api = connect(state.settings)
                nodes.update(api, nodes.get(api, state.node), partial(closing.noting, {"reason": why[:1000]}))
    elif state.halt:
        slots.announce(task, state, "Reopened", f"open again: {why}", warning=state.halt.status == "failed")
    else:
        slots.announce(task, state, "Reopened", "proven and open" if slot.phase == CHANGING else "open again")
