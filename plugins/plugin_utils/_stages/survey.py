"""The read-only module calls: the survey and, only for a host that lacks packages, their resolution."""

import contextlib
from collections.abc import Callable, Mapping

from ...module_utils._components._registry import CHECKS_ON_HOST
from ...module_utils._packages._requests import for_version
from ...module_utils._survey import Survey
from .._components.driver import versions as driver_versions
from .._components.registry import COMPONENTS
from .._kube.api import ClusterError
from .._model.blockers import Blocker, held
from .._model.checks import options as options_of_checks
from .._model.cluster import Cluster
from .._model.operations import OF_THE_FLEET, VALIDATE
from .._model.roles import DRIVER, VALIDATION
from .._model.steps import InstallPackages, RestorePackages
from .._planning import admission
from .._rollout import events
from . import ledgers
from .state import HostState
from .task import Task, TaskResult, failure, module_failure, stopping_only

# All hosts wait for the slowest survey. One that needs longer is checked in the last play.
CONFIRMATION_SECONDS = 10
# A package manager may have gigabytes to fetch, and has deadlines of its own.
PACKAGE_SECONDS = 3600
NOT_HELD_YET = "nvidia_node_hold is set, but site has not closed the node yet"


def run(task: Task) -> TaskResult:
    return _on_host(task, _survey)


def resolve(task: Task) -> TaskResult:
    return _on_host(task, _resolve_for_plan)


def _on_host(task: Task, job: Callable[[Task, HostState], None]) -> TaskResult:
    state = task.state()
    try:
        with stopping_only(state):
            job(task, state)
    except ClusterError as error:
        state.stop(failure("cluster_failed", error))
    state.save()
    return {}


def _survey(task: Task, state: HostState) -> None:
    if state.settings.nvidia_node_hold and state.scope.operation == VALIDATE and not _is_closed_for_its_hold(state):
        state.settings = state.settings.but(nvidia_node_hold="")  # it is in service, and is checked like any other
        state.notes.append(NOT_HELD_YET)
    if state.settings.nvidia_node_hold and state.scope.operation not in OF_THE_FLEET:
        _survey_for_hold(task, state)
    elif state.settings.has_ssh:  # otherwise its Node is its survey
        state.observed.survey = _collect_and_confirm(task, state) if _may_confirm(state) else collect(task, state)
        state.proof.driver_version = state.survey["driver"]["loaded_version"]
        admission.require_gpus(state.as_host(Cluster()))


def _is_closed_for_its_hold(state: HostState) -> bool:
    return any(slot.host == state.name and slot.hold for slot in ledgers.read_lately(state).slots.values())


def _survey_for_hold(task: Task, state: HostState) -> None:
    """A node in repair may be switched off, or lack its GPUs. It is closed all the same."""
    settings = state.settings
    if not state.scope.operation.holds_nodes:
        if not _is_closed_for_its_hold(state):
            state.notes.append(NOT_HELD_YET)
        raise held(settings.nvidia_node_hold)
    try:
        if settings.has_ssh:
            state.observed.survey = collect(task, state)
            state.proof.driver_version = state.survey["driver"]["loaded_version"]
    except Blocker:
        state.settings, state.observed.is_silent = settings.but(nvidia_node_access="api"), True
        if settings.nvidia_rollout_drain_tasks:
            state.notes.append("the host does not answer, so your drain tasks have not run; a later site runs them")


def collect(task: Task, state: HostState) -> Survey:
    survey: Survey = _call(task, "gpu_facts", _options(state))["ansible_facts"]["gpufleet"]
    return survey


def _options(state: HostState) -> TaskResult:
    options: TaskResult = {"driver_root": state.settings.nvidia_driver_root}
    for component in COMPONENTS.values():
        options |= component.survey_options(state.settings, state.scope)
    return options


def _may_confirm(state: HostState) -> bool:
    scope, settings = state.scope, state.settings
    is_site = scope.operation.applies and scope.acts and not scope.operation.target_prefix
    return is_site and settings.is_on(VALIDATION) and not settings.nvidia_validation_wait_for_files


def _collect_and_confirm(task: Task, state: HostState) -> Survey:
    """Most runs find nothing to do, and a second module call would nearly double what a host costs them."""
    settings = state.settings
    checks = [name for name in CHECKS_ON_HOST if settings.check_switch(name) != "false"]
    host = options_of_checks(settings)
    host["timeout"] = min(host["timeout"], CONFIRMATION_SECONDS)
    arguments = {"survey": _options(state), "checks": checks, "host": host}
    answer = task.link.run("_survey_and_confirm", arguments, waits=host["timeout"])
    if answer.get("failed"):  # a check that crashes must not keep the host from being repaired
        return collect(task, state)
    state.observed.confirmed = answer["confirmed"]
    survey: Survey = answer["survey"]
    return survey


def _resolve_for_plan(task: Task, state: HostState) -> None:
    if state.observed.requests:
        ask_package_manager(task, state)
    if driver_versions.are_asked_for(state.settings, state.scope):
        _list_driver_versions(task, state)


def _list_driver_versions(task: Task, state: HostState) -> None:
    host = state.as_host(Cluster())
    try:
        answer = _resolve(task, state, {DRIVER: driver_versions.request(host)}, list_only=True)
        for refusal in answer["refusals"].values():
            raise Blocker(**refusal)
        state.observed.driver_versions = driver_versions.possible(host, answer["offered"][DRIVER])
    except Blocker as blocker:
        state.notes.append(f"its driver versions cannot be listed: {blocker.message}")


def ask_package_manager(task: Task, state: HostState) -> None:
    answer = _resolve(task, state, state.observed.requests)
    state.observed.resolutions = answer["resolutions"] | {
        role: Blocker(**refusal) for role, refusal in answer["refusals"].items()
    }


def download(task: Task, state: HostState) -> events.Event:
    """Fetch the packages of the change and of its rollback, so that a closed node depends on no repository."""
    versions = {step.role: step.to_version for step in state.plan.steps_of(InstallPackages, state.scope)}
    requests = {role: for_version(state.observed.requests[role], version) for role, version in versions.items()}
    if not requests:
        return events.Done()
    answer = _resolve(task, state, requests, download=True, rollback_sets=_rollback_sets(state))
    if refusals := list(answer["refusals"].values()):
        raise Blocker(**refusals[0], fix="Check the repository and the space in /var/cache, and run again.")
    return events.Done()


def discard_downloads(task: Task, state: HostState) -> events.Event:
    if state.settings.has_ssh and (_rollback_sets(state) or state.settings.removes_driver):
        with contextlib.suppress(Blocker):  # the next change deletes them too
            _resolve(task, state, {}, rollback_sets={})
    return events.Done()


def _rollback_sets(state: HostState) -> dict[str, list[str]]:
    undo = (step for steps in state.plan.rollbacks.values() for step in steps)
    return {step.role: step.specs for step in undo if isinstance(step, RestorePackages)}


def _resolve(task: Task, state: HostState, requests: Mapping[str, object], **options: object) -> TaskResult:
    arguments = {"manager": state.survey["os"]["package_manager"], "requests": requests, **options}
    return _call(task, "_resolve_packages", arguments, waits=PACKAGE_SECONDS if requests else 0)


def _call(task: Task, module: str, arguments: TaskResult, waits: float = 0) -> TaskResult:
    result = task.link.run(module, arguments, waits)
    if result.get("failed"):
        fix = "The host needs Python 3.9 or newer, and a login that is root or can become root."
        raise Blocker("survey_failed", module_failure(result), fix, "failed")
    return result
