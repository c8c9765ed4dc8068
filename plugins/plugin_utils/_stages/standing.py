"""The effects that keep a host's watch and the guard from working against each other."""

from ...module_utils._checks._condemned import REPAIRS_RECORD
from ...module_utils._components._nvidia_watch import WATCH
from ...module_utils._watch import _lock, _standing
from ...module_utils._watch._names import COMMAND
from .._model.blockers import Blocker
from .._repair.history import History
from .._rollout import events
from .._rollout.events import Event
from . import node_taints
from .state import HostState
from .task import RETRY, Task, TaskResult, module_failure


def note_closed(task: Task, state: HostState) -> Event:
    """From here on the watch does not open the node."""
    if _has_a_watch(state) and not state.survey["out_of_service"]["guard"]:
        _tell(task, state, guard=_standing.CLOSED)
    return events.Done()


def silence_watch(task: Task, state: HostState) -> Event:
    """Its nvidia-smi would hold the driver, and it would take the change for a fault."""
    if _has_a_watch(state):
        _tell(task, state, guard=_standing.CHANGING)
    return events.Done()


def wake_watch(task: Task, state: HostState) -> None:
    """For a node that stays closed. The watch tells again what it finds."""
    if state.survey["out_of_service"]["guard"] == _standing.CHANGING:
        _tell(task, state, guard=_standing.CLOSED)


def note_quarantine(task: Task, state: HostState) -> Event:
    """Before the drain tasks run, so that a later site knows to run the resume tasks."""
    _tell(task, state, quarantine=node_taints.reason_for_quarantine(state))
    return events.Done()


def hand_back(task: Task, state: HostState) -> Event:
    """Leave the open node to its watch. If it is proven, end all else that keeps it closed, and its repair."""
    if not _can_tell(state):
        return events.Done()
    service, history = state.survey["out_of_service"], History.of(state.survey)
    if node_taints.lifts_bars(state):
        if not history.is_settled and not state.scope.operation.removes_everything:
            history.settle(is_released=state.settings.nvidia_repair_release)
            keep_history(task, state, history)
        if any(service.values()):
            _tell(task, state, guard="", quarantine="", resume=True)
    elif service["guard"]:
        try:
            _tell(task, state, guard="")
        except Blocker as blocker:  # it is no reason to close a node that is as it was
            state.notes.append(f"its watch could not be told that the node is open: {blocker.message}")
    return events.Done()


def is_due_to_be_handed_back(state: HostState) -> bool:
    """Whether a host that has no slot has something for `hand_back` to do."""
    if not _can_tell(state):
        return False
    service = state.survey["out_of_service"]
    is_barred = any(service.values()) or not History.of(state.survey).is_settled
    return bool(service["guard"]) or (is_barred and node_taints.lifts_bars(state))


def keep_history(task: Task, state: HostState, history: History) -> None:
    _call(task, "_write_files", {"files": [{"path": REPAIRS_RECORD, "content": history.text()}]})
    state.survey["files"][REPAIRS_RECORD] = history.text()


def _can_tell(state: HostState) -> bool:
    return state.settings.has_ssh and state.survey["is_root"]


def _has_a_watch(state: HostState) -> bool:
    return _can_tell(state) and (COMMAND in state.survey["files"] or state.settings.wants(WATCH.role))


def _tell(task: Task, state: HostState, **arguments: str | bool) -> None:
    _call(task, "_set_standing", dict(arguments))
    service = state.survey["out_of_service"]
    service["guard"] = str(arguments.get("guard", service["guard"]))
    service["quarantine"] = str(arguments.get("quarantine", service["quarantine"]))
    if arguments.get("resume"):
        service["drained_for"] = ""


def _call(task: Task, module: str, arguments: TaskResult) -> None:
    result = task.link.run(module, arguments, waits=_lock.MODULES_WAIT)
    if result.get("failed"):
        raise Blocker("step_failed", module_failure(result), RETRY, "failed")
