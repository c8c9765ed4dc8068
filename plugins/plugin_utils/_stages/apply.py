"""The controller's part in changing one host: closing its Node, handing its steps to the roles, noting a failure."""

import contextlib

from ...module_utils._driver import name_holder
from .._cluster import closing, nodes
from .._cluster.api import ClusterError
from .._cluster.waiting import Poll
from .._names import DRIVER
from .._planning import guard
from .._planning.model import Disruption, Obstacle, Step, disruption_of
from .state import HostState
from .task import RETRY, Result, Task, connect, failure, module_failure

# In the order of the roles' tasks.
ACTIONS = (
    *("unload", "unconfigure", "mig", "disable", "prepare", "file", "purge", "packages", "remove", "build", "cleanup"),
    *("finish", "reboot", "load", "service", "runtime", "mig_after_reboot"),
)
# A failure in one of these modules leaves a version set half installed.
INSTALLERS = ("apt", "dnf", "_build_module", "_write_files")


def close(task: Task) -> Result:
    """Returns the roles to enter."""
    state = task.state()
    chosen = [] if state.halt else state.plan.steps_for(state.scope)
    if not state.scope.acts:
        return {"changed": bool(chosen), "roles": []}
    leaving = [step.role for step in chosen if step.action == "unlabel"]
    closes = bool(state.node) and disruption_of(chosen) >= Disruption.RELOAD
    if closes or leaving:
        _close(task, state, disruption_of(chosen), leaving)
    roles = list(dict.fromkeys(step.role for step in chosen if step.action in ACTIONS))
    return {"changed": (closes or bool(leaving)) and not state.halt, "roles": [] if state.halt else roles}


def steps(task: Task) -> Result:
    state = task.state()
    of_role = [step for step in state.plan.steps if step.role == task.arguments["role"]]
    return {} if state.halt else _for_role(state, of_role)


def note_failure(task: Task) -> Result:
    """Returns the steps of a rollback, if one is called for."""
    state, role, result = task.state(), task.arguments["role"], task.arguments["result"]
    if role != DRIVER and not state.settings.removes_driver:
        state.driver_version = state.plan.driver_version  # the driver's steps are done
    cause = f"the task '{task.arguments['task']}' failed: {module_failure(result)}"
    undo: list[Step] = []
    if state.halt:
        message = f"{state.halt.message}. Putting the earlier packages back failed too: {cause}"
        state.halt = Obstacle("rollback_failed", message, "Repair the host's packages, then run again.", "failed")
    elif result.get("holders"):
        # A job started between the survey and the unload. The driver is as it was.
        state.halt = guard.busy([name_holder(holder) for holder in result["holders"]])
    elif result.get("reboot_required"):
        fix = "Run again with nvidia_rollout_max_disruption: reboot."
        state.halt = Obstacle("reboot_needed", module_failure(result), fix, "deferred")
    else:
        module = task.arguments["module"].rpartition(".")[2]
        # A driver that does not load is given up only for one that did.
        if module in INSTALLERS or (module == "driver_module" and state.driver_version):
            undo = _still_needed(task, state.plan.rollbacks.get(role, []))
            cause = _explain_build(task, state, role) or cause
        fix = "Choose a driver version that supports this kernel, or the other way round." if state.build_log else RETRY
        state.halt = Obstacle("step_failed", cause, fix, "failed")
    state.save()
    return _for_role(state, undo, refresh=False) if undo else {}


def note_rollback(task: Task) -> Result:
    state = task.state()
    assert state.halt
    state.halt = Obstacle(
        "rolled_back", f"{state.halt.message}; the earlier packages are back", state.halt.fix, "failed"
    )
    state.save()
    return {}


def _close(task: Task, state: HostState, disruption: Disruption, leaving: list[str]) -> None:
    timeout = state.settings["nvidia_rollout_drain_timeout"]
    try:
        api = connect(state.settings)
        if disruption >= Disruption.RELOAD:
            arrived = closing.close(api, state.node, timeout, task.say, for_reboot=disruption == Disruption.REBOOT)
            state.halt = guard.busy([f"pod {pod}" for pod in arrived]) if arrived else None
            state.closed = state.closed or not state.halt
        for role in () if state.halt else leaving:
            closing.take_off(api, nodes.get(api, state.node), role, Poll(timeout, task.say))
    except ClusterError as error:
        state.halt = failure("close_failed", error)
    state.save()


def _for_role(state: HostState, chosen: list[Step], *, refresh: bool = True) -> Result:
    """By action, the arguments for the role's tasks."""
    assert state.survey
    actions = {action: [step.arguments for step in chosen if step.action == action] for action in ACTIONS}
    context = {
        "manager": state.survey["os"]["package_manager"],
        "lock_timeout": state.settings["nvidia_package_lock_timeout"],
    }
    return {"steps": actions | context | {"refresh": refresh}}


def _still_needed(task: Task, undo: list[Step]) -> list[Step]:
    """If the repository was what failed, no package has changed, and the way back must not depend on it."""
    with contextlib.suppress(Obstacle, KeyError):
        installed = task.run_module("gpu_facts", {})["ansible_facts"]["gpufleet"]["packages"] if undo else {}
        return [
            step for step in undo if step.action != "packages" or not step.details["set"].items() <= installed.items()
        ]
    return undo


def _explain_build(task: Task, state: HostState, role: str) -> str:
    """The log must be read now: the rollback deletes it."""
    for step in (step for step in state.plan.steps if (step.role, step.action) == (role, "build")):
        with contextlib.suppress(Obstacle):
            version = step.arguments["version"]
            state.build_log = task.run_module("_build_module", {"version": version}).get("build_errors", [])
            return f"DKMS could not build the driver {version}" if state.build_log else ""
    return ""
