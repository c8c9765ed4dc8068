"""Runs the checks on one host, once what they need is there."""

from ...module_utils._checks import _results
from ...module_utils._components._nvidia_dcgm import DIAGNOSTIC_SECONDS
from .._kube.api import ClusterError
from .._kube.waiting import Poll
from .._model import checks
from .._model.blockers import Unfit
from .._model.checks import COSTLY_CHECKS
from .._model.roles import DRIVER
from .._planning import check_selection
from .._rollout.budget import WAITING
from . import allocations, ledgers
from .state import HostState
from .task import Task, TaskResult, failure, module_failure, stopping_only


def run(task: Task) -> TaskResult:
    """Check a host that was not proven inside the guard."""
    state = task.state()
    if not (state.scope.acts and state.observed.survey) or state.progress.proofs:
        return {}
    try:
        with stopping_only(state):
            if not state.blocker:
                check(task, state)
            elif _is_only_deferred(state):
                check_selection.keep_harmless(state.plan, state.observed.node)
                state.templates = {}  # its pods are those of its earlier settings
                check(task, state)
    except ClusterError as error:
        state.stop(failure("cluster_failed", error))
    state.save()
    return {}


def _is_only_deferred(state: HostState) -> bool:
    """Whether it is in service as it was, with a driver, and no run is changing it."""
    if not (state.blocker and state.blocker.status == "deferred" and state.survey["driver"]["loaded_version"]):
        return False
    if state.progress.is_touched or not state.plan.checks:
        return False
    slot = ledgers.read_lately(state).slots.get(state.member)
    return not slot or (slot.phase == WAITING and not slot.run)


def check(task: Task, state: HostState) -> None:
    state.proof.checks = {}
    if not state.blocker:
        state.proof.driver_version = state.plan.driver_version
    if state.plan.checks and state.settings.has_ssh:
        _validate(task, state)
    state.proof.is_reached = True


def may_reuse(state: HostState) -> bool:
    """Whether an earlier pass can stand for a costly check."""
    operation = state.scope.operation
    if not operation.applies or (operation.repairs and not state.observed.is_diagnosed):
        return False
    return not (state.plan.has_own_steps(state.scope) or state.observed.slot or state.bar)


def run_checks(task: Task, state: HostState, arguments: TaskResult) -> TaskResult:
    """Call gpu_validate. Each check may wait for its commands, and those that stress the GPUs take longer still."""
    chosen = checks.options(state.settings)
    if state.progress.condemned:
        chosen["condemned_gpus"] = list(state.progress.condemned)
    waits = chosen["timeout"] * len(arguments["checks"])
    if "dcgm_diag" in arguments["checks"]:
        waits += DIAGNOSTIC_SECONDS[(chosen | arguments)["dcgm_diag_level"]]
    if "nccl" in arguments["checks"]:
        waits += state.settings.nvidia_validation_nccl_timeout
    if state.progress.holds_slot and state.progress.is_closed:
        chosen["recall_gpus"] = False  # a closed node opens only on what is checked now
        if state.burn_in.may_have_jobs:
            chosen |= allocations.of(state)
    elif _runs_on_the_gpus(state, arguments):
        chosen |= allocations.of(state) | {"recall_gpus": not state.bar}
    return task.link.run("gpu_validate", chosen | arguments, waits)


def _runs_on_the_gpus(state: HostState, arguments: TaskResult) -> bool:
    recalled = state.proof.passed.keys() & set(arguments.get("reuse", []))
    return any(name in COSTLY_CHECKS and name not in recalled for name in arguments["checks"])


def in_cluster(state: HostState) -> list[str]:
    return [name for name in state.plan.checks if name not in state.plan.checks_on_host]


def _confirmed_by_survey(state: HostState) -> TaskResult | None:
    found, wanted = state.observed.confirmed, state.plan.checks_on_host
    if not (found and may_reuse(state) and set(wanted) <= found["checks"].keys()):
        return None
    return {**found, "checks": {name: found["checks"][name] for name in wanted}}


def _validate(task: Task, state: HostState) -> None:
    reuse = list(COSTLY_CHECKS) if may_reuse(state) else []
    arguments = {"checks": state.plan.checks_on_host, "reuse": reuse, "record": state.survey["is_root"]}
    arguments["renew"] = not state.scope.operation.applies
    result = _confirmed_by_survey(state) or _when_ready(task, state, arguments)
    if "checks" not in result:
        raise Unfit("check_failed", f"the checks could not run: {module_failure(result)}", status="failed")
    state.proof.checks, state.proof.gpus = result["checks"], result["gpus"]
    state.proof.driver_version = result["version"]
    state.proof.passed, state.proof.stack = result["proof"]["checks"], result["proof"]["stack"]
    state.proof.software = result["proof"]["software"]
    state.proof.passed_before = frozenset(result["proof"]["passed_before"])
    if not state.node:
        state.proof.checks |= dict.fromkeys(
            in_cluster(state), _results.skipped("there is no cluster", "Switch this check off.")
        )


def _when_ready(task: Task, state: HostState, arguments: TaskResult) -> TaskResult:
    settings = state.settings
    # A node for virtual machines waits for nothing that containers need.
    files = settings.nvidia_validation_wait_for_files if settings.runs_containers else []
    needs = {"needs_files": files, "needs_driver": not settings.is_on(DRIVER) and "driver" in state.plan.checks}
    poll, missing = Poll(settings.nvidia_validation_timeout, task.say), ""
    for _ in poll:
        result = run_checks(task, state, arguments | needs)
        if not (missing := result.get("waiting_for", "")):
            return result
        poll.waiting_for(f"{missing} on {state.name}")
    gave_up = f"waited {poll.timeout:.0f} s for {missing}"
    if missing in files:
        fix = "Find out what should create it, or change nvidia_validation_wait_for_files."
        raise Unfit("wait_timed_out", gave_up, fix, "failed")
    result = run_checks(task, state, arguments)
    if result.get("checks", {}).get("driver", {}).get("status") == "fail":
        result["checks"]["driver"]["message"] += f" ({gave_up})"
    return result
