"""Closes or opens the hosts that were checked outside the guard, as far as that takes more than a patch of the Node."""

from .._kube import events as node_events
from .._model.blockers import NeedsPerson
from .._rollout import machine
from . import node_taints, standing
from .state import HostState
from .task import Task, TaskResult, connect

NOT_CLOSED = "nothing has closed it: a quarantine with no cluster needs nvidia_rollout_drain_tasks, and root"


def begin(task: Task) -> TaskResult:
    """Give the machine what is due for each host. Return those that have effects, and those that get a bundle."""
    states = [state for state in task.states() if state.scope.acts and state.observed.survey]
    due = []
    for state in (state for state in states if not state.progress.slot):
        before = state.progress
        _decide(state)
        if state.progress != before:
            due.append(state.name)
            state.save()
    for_a_person = [state.name for state in states if isinstance(state.blocker, NeedsPerson)]
    return {"hosts_to_close_or_open": due, "hosts_for_a_person": for_a_person}


def _decide(state: HostState) -> None:
    if node_taints.is_due_for_quarantine(state):
        _quarantine(state)
    elif state.scope.operation.applies and not state.blocker and standing.is_due_to_be_handed_back(state):
        resumes = bool(state.survey["out_of_service"]["quarantine"]) and node_taints.lifts_bars(state)
        state.progress = machine.hand_back(state.progress, runs_resume_tasks=resumes)


def _quarantine(state: HostState) -> None:
    node, before = state.latest_node, state.observed.node
    if node and node_taints.is_quarantined(node) and not (before and node_taints.is_quarantined(before)):
        reason = f"in quarantine: {node_taints.reason_for_quarantine(state)}"
        node_events.post(connect(state.settings), node.name, "Quarantined", reason, warning=True)
    if state.settings.nvidia_rollout_drain_tasks and state.settings.has_ssh and state.survey["is_root"]:
        state.progress = machine.quarantine(state.progress)
    elif not state.settings.in_cluster:
        state.notes.append(NOT_CLOSED)
        state.save()
