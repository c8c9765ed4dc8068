"""The controller's part in changing one host: handing its steps to the roles, closing its Node, noting a failure."""

from ...module_utils._driver import name_holder
from .._cluster import closing
from .._cluster.api import ClusterError
from .._names import HOST_ROLES
from .._planning import guard
from .._planning.model import Disruption, Obstacle, disruption_of
from .task import Result, Task, connect, module_failure

ACTIONS = ("unload", "file", "packages", "remove", "load", "service", "runtime")


def steps(task: Task) -> Result:
    """By role and action, the arguments for the role's tasks."""
    state = task.state()
    chosen = [] if state.halt else state.plan.steps_for(state.scope)
    if not state.scope.acts:
        return {"changed": bool(chosen), "roles": {}}
    roles = {
        role: {
            action: [step.arguments for step in chosen if (step.role, step.action) == (role, action)]
            for action in ACTIONS
        }
        for role in HOST_ROLES
    }
    return {"roles": {role: actions for role, actions in roles.items() if any(actions.values())}}


def close(task: Task) -> Result:
    state = task.state()
    disruptive = disruption_of(state.plan.steps_for(state.scope)) >= Disruption.RELOAD
    if state.halt or not (state.scope.acts and state.node and disruptive):
        return {"go_ahead": True}
    try:
        timeout = state.settings["nvidia_rollout_drain_timeout"]
        arrived = closing.close(connect(state.settings), state.node, timeout, task.say)
        state.halt = guard.busy([f"pod {pod}" for pod in arrived]) if arrived else None
    except ClusterError as error:
        state.halt = Obstacle("close_failed", str(error).rstrip("."), "Remove the cause and run again.", "failed")
    state.closed = state.closed or not state.halt
    state.save()
    return {"changed": not state.halt, "go_ahead": not state.halt}


def note_failure(task: Task) -> Result:
    state, result = task.state(), task.arguments["result"]
    if result.get("holders"):
        # A job started between the survey and the unload. The driver is as it was.
        state.halt = guard.busy([name_holder(holder) for holder in result["holders"]])
    else:
        message = f"the task '{task.arguments['task']}' failed: {module_failure(result)}"
        state.halt = Obstacle(
            "step_failed", message, "Remove the cause and run again; that finishes the work.", "failed"
        )
    state.save()
    return {}
