"""The read-only module calls: the survey and, only for a host that lacks packages, their resolution."""

from collections.abc import Callable

from .._cluster.model import Cluster
from .._names import MIG, TOOLKIT
from .._planning import admission
from .._planning.model import Obstacle
from .state import HostState
from .task import Result, Task, module_failure


def run(task: Task) -> Result:
    return _on_host(task, _survey)


def resolve(task: Task) -> Result:
    return _on_host(task, _resolve)


def _on_host(task: Task, job: Callable[[Task, HostState], None]) -> Result:
    state = task.state()
    try:
        job(task, state)
    except Obstacle as obstacle:
        state.halt = obstacle
    state.save()
    return {}


def _survey(task: Task, state: HostState) -> None:
    settings = state.settings
    if not settings.has_ssh:
        return  # its Node is its survey
    arguments = {
        "driver_root": settings["nvidia_driver_root"],
        "include_runtime_config": settings.is_on(TOOLKIT),
        "include_mig": settings.is_on(MIG) and state.scope.playbook != "validate",
    }
    state.survey = survey = _call(task, "gpu_facts", arguments)["ansible_facts"]["gpufleet"]
    state.driver_version = survey["driver"]["loaded_version"]
    admission.require_gpus(state.as_host(Cluster()))


def _resolve(task: Task, state: HostState) -> None:
    assert state.survey
    arguments = {"manager": state.survey["os"]["package_manager"], "requests": state.requests}
    answer = _call(task, "_resolve_packages", arguments)
    state.offers = answer["offers"] | {role: Obstacle(**refusal) for role, refusal in answer["refusals"].items()}


def _call(task: Task, module: str, arguments: Result) -> Result:
    result = task.run_module(module, arguments)
    if result.get("failed"):
        fix = "The host needs Python 3.9 or newer, and a login that is root or can become root."
        raise Obstacle("survey_failed", module_failure(result), fix, "failed")
    return result
