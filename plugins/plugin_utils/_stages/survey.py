"""Surveys a host. Only one that lacks packages costs a second module call."""

from .._names import TOOLKIT
from .._planning import host as planning
from .._planning.model import Host, Obstacle
from .state import HostState
from .task import Result, Task, module_failure


def run(task: Task) -> Result:
    state = task.state()
    try:
        _survey(task, state)
    except Obstacle as obstacle:
        state.halt = obstacle
    state.save()
    return {}


def _survey(task: Task, state: HostState) -> None:
    settings = state.settings
    arguments = {"driver_root": settings["nvidia_driver_root"], "include_runtime_config": settings.is_on(TOOLKIT)}
    state.survey = survey = _call(task, "gpu_facts", arguments)["ansible_facts"]["gpufleet"]
    state.driver_version = survey["driver"]["loaded_version"]
    host = Host(state.name, state.scope, settings, survey)
    planning.admit(host)
    if requests := planning.package_requests(host):
        answer = _call(task, "_resolve_packages", {"requests": requests})
        state.offers = answer["offers"] | {role: Obstacle(**refusal) for role, refusal in answer["refusals"].items()}


def _call(task: Task, module: str, arguments: Result) -> Result:
    result = task.run_module(module, arguments)
    if result.get("failed"):
        fix = "The host needs Python 3.9 or newer, and a login that is root or can become root."
        raise Obstacle("survey_failed", module_failure(result), fix, "failed")
    return result
