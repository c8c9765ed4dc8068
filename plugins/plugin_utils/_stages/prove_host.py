"""Runs the checks on one host, once what they need is there."""

from ...module_utils import _checks
from ...module_utils._optional import known
from .._catalog import COSTLY_CHECKS
from .._cluster.waiting import Poll
from .._names import DRIVER
from .._planning.model import Obstacle
from .._settings.settings import Settings
from .plan import is_host_step
from .state import HostState
from .task import Result, Task, module_failure


def run(task: Task) -> Result:
    state = task.state()
    if state.scope.acts and state.survey and not state.halt and not state.settled:
        check(task, state)
        state.save()
    return {}


def check(task: Task, state: HostState) -> None:
    if not state.halt:
        state.driver_version = state.plan.driver_version
    try:
        if state.plan.checks and state.settings.has_ssh:
            _validate(task, state, known(state.survey)["is_root"])
        state.reached_checks = True
    except Obstacle as obstacle:
        state.halt = obstacle


def may_reuse(state: HostState) -> bool:
    changed = any(map(is_host_step, state.plan.steps_for(state.scope)))
    return state.scope.playbook == "site" and not changed and not state.closed and not state.slot


def in_cluster(state: HostState) -> list[str]:
    return [name for name in state.plan.checks if name not in state.plan.checks_on_host]


def options(settings: Settings) -> Result:
    """Those of gpu_validate that describe the host."""
    return {
        "gpu_count": settings["nvidia_node_gpu_count"],
        "driver_root": settings["nvidia_driver_root"],
        "exporter_address": settings["nvidia_dcgm_exporter_address"],
        "dcgm_diag_level": settings["nvidia_validation_dcgm_diag_level"],
        "timeout": settings["nvidia_validation_command_timeout"],
    }


def _confirmed_by_survey(state: HostState) -> Result | None:
    found, wanted = state.confirmed, state.plan.checks_on_host
    if not (found and may_reuse(state) and set(wanted) <= found["checks"].keys()):
        return None
    return {**found, "checks": {name: found["checks"][name] for name in wanted}}


def _validate(task: Task, state: HostState, record: bool) -> None:
    reuse = list(COSTLY_CHECKS) if may_reuse(state) else []
    arguments = {"checks": state.plan.checks_on_host, "reuse": reuse, "record": record, **options(state.settings)}
    result = _confirmed_by_survey(state) or _when_ready(task, state, arguments)
    if "checks" not in result:
        raise Obstacle("check_failed", f"the checks could not run: {module_failure(result)}", status="failed")
    state.checks, state.gpus, state.driver_version = result["checks"], result["gpus"], result["version"]
    state.proven, state.stack = result["proof"]["checks"], result["proof"]["stack"]
    if not state.node:
        state.checks |= dict.fromkeys(
            in_cluster(state), _checks.skipped("there is no cluster", "Switch this check off.")
        )


def _when_ready(task: Task, state: HostState, arguments: Result) -> Result:
    settings = state.settings
    # A node for virtual machines waits for nothing that containers need.
    files = settings["nvidia_validation_wait_for_files"] if settings.runs_containers else []
    needs = {"needs_files": files, "needs_driver": not settings.is_on(DRIVER) and "driver" in state.plan.checks}
    poll, missing = Poll(settings["nvidia_validation_timeout"], task.say), ""
    for _ in poll:
        result = task.run_module("gpu_validate", arguments | needs)
        if not (missing := result.get("waiting_for", "")):
            return result
        poll.waiting_for(f"{missing} on {state.name}")
    gave_up = f"waited {poll.timeout:.0f} s for {missing}"
    if missing in files:
        fix = "Find out what should create it, or change nvidia_validation_wait_for_files."
        raise Obstacle("wait_timed_out", gave_up, fix, "failed")
    result = task.run_module("gpu_validate", arguments)
    if result.get("checks", {}).get("driver", {}).get("status") == "fail":
        result["checks"]["driver"]["message"] += f" ({gave_up})"
    return result
