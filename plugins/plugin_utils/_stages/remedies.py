"""The effects of a repair: applying a remedy, choosing the next, and the bundle for a node that none has cured."""

import time
from dataclasses import asdict

from ...module_utils._checks._condemned import FIX as FIX_FOR_CONDEMNED
from ...module_utils._checks._condemned import WHOLE_NODE
from ...module_utils._gpu import _driver_loading
from ...module_utils._gpu._driver import name_holder
from ...module_utils._system._optional import known
from .._model import changes
from .._model.blockers import Blocker, NeedsPerson
from .._model.roles import DRIVER
from .._model.settings import on_controller
from .._planning import guard
from .._repair import bundle, ladder
from .._repair.history import Attempt, History, Repair
from .._repair.ladder import ApplyRemedy
from .._rollout import events
from .._rollout.events import Event
from . import outcomes, standing, survey
from . import state as store
from .match_nodes import CLUSTER
from .state import HostState
from .task import Task, TaskResult, module_failure

# In times the timeout of one program: four of them, and two tries of nvidia-bug-report.sh.
TIMEOUTS_OF_THE_EVIDENCE = 14


def apply(task: Task, state: HostState) -> Event:
    step, history = state.plan.steps_of(ApplyRemedy, state.scope)[-1], History.of(state.survey)
    fault = ""
    if step.remedy in ("restart_service", "reset_gpu"):
        result = _run_on_host(task, state, step)
        if result.get("holders"):  # a job has started since the drain
            return events.Deferred(guard.busy([name_holder(each) for each in result["holders"]]))
        fault = module_failure(result) if result.get("failed") else "; ".join(result["faults"])
        state.notes += [f"the step '{step.summary}' has not gone well: {fault}"] if fault else []
    _note(history, step, Attempt(step.remedy, round(time.time()), state.survey["boot_id"], fault))
    standing.keep_history(task, state, history)
    if step.remedy == "person":
        state.proof.checks = step.checks  # no proof follows, and the report and the bundle need the findings
        return events.Unrepaired(needs_a_person(step, history), tuple(history.condemned))
    if step.remedy != "reboot":
        return events.Replanned(())
    has_module = any(state.survey["driver"]["modules"].values())
    state.plan.steps.append(changes.reboot(DRIVER, "the node is sick", check_module=has_module))
    return events.Replanned((DRIVER,))


def choose_next(task: Task, state: HostState) -> Event:
    """The proof has failed. Add the next remedy to the plan, if there is one and the user allows it."""
    state.observed.survey = survey.collect(task, state)
    step = ladder.next_step(state.proof.checks, History.of(state.survey), state.survey["boot_id"], time.time())
    if not step:
        message = "it fails a check that no repair can put right"
        return events.Unrepaired(Blocker("check_failed", message, "Run site, which also opens it.", "failed"))
    state.plan.steps.append(step)
    try:
        guard.require_consent(state.as_host(store.read(CLUSTER)), state.plan)
    except Blocker as refusal:
        state.plan.steps.remove(step)
        return events.Unrepaired(
            Blocker("reboot_needed", f"it is still sick, and {refusal.message}", refusal.fix, "deferred")
        )
    return events.NextRemedy(is_for_a_person=step.remedy == "person")


def needs_a_person(step: ApplyRemedy, history: History) -> Blocker:
    """Name what is wrong now. What the earlier remedies have met is in the history, and so in the bundle."""
    wrong = "; ".join(step.findings)
    if history.condemned:
        message = f"it has needed more than {ladder.MOST_REPAIRS} repairs in {ladder.RELAPSE_DAYS} days ({wrong})"
        return NeedsPerson("condemned", message, FIX_FOR_CONDEMNED, "failed")
    playbook = "burn_in" if history.failed_burn_in else "site"
    fix = f"Send the bundle to the vendor. Set nvidia_node_hold until it is mended, and then run {playbook}."
    return NeedsPerson("needs_person", f"it needs a person ({wrong})", fix, "failed")


def gather_bundle(task: Task) -> TaskResult:
    state = task.state()
    history, settings = History.of(state.survey), state.settings
    path = bundle.path_of(on_controller(settings.nvidia_report_dir), state.name, known(history.current).time)
    try:
        if not path.exists():
            evidence = _evidence(task, state)
            bundle.write(path, _summary(state, history, evidence["gaps"]), evidence["files"], time.time())
        state.bundle = str(path)
    except OSError as error:
        state.notes.append(f"{path} cannot be written: {error.strerror}")
    state.save()
    return {}


def _run_on_host(task: Task, state: HostState, step: ApplyRemedy) -> TaskResult:
    settings = state.settings
    arguments = {
        "remedy": step.remedy,
        "gpus": [each for each in step.gpus if each != WHOLE_NODE],
        "services": settings.users_gpu_units,
        "driver_root": settings.nvidia_driver_root,
        "timeout": settings.nvidia_validation_command_timeout,
    }
    return task.link.run("_apply_remedy", arguments, waits=3 * _driver_loading.TIMEOUT)


def _note(history: History, step: ApplyRemedy, attempt: Attempt) -> None:
    if not history.current:
        history.repairs.append(Repair(attempt.time, step.gpus, []))
    repair = known(history.current)
    repair.findings = list(dict.fromkeys([*repair.findings, *step.findings]))
    if not (attempt.remedy == "person" and repair.attempts and repair.attempts[-1].remedy == "person"):
        repair.attempts.append(attempt)
    history.condemned = sorted({*history.condemned, *step.relapsed})


def _evidence(task: Task, state: HostState) -> TaskResult:
    """A host that gives none still gets a bundle, with what the controller knows."""
    timeout = state.settings.nvidia_validation_command_timeout
    arguments = {"timeout": timeout, "driver_root": state.settings.nvidia_driver_root}
    try:
        result = task.link.run("_collect_evidence", arguments, waits=TIMEOUTS_OF_THE_EVIDENCE * timeout)
    except Blocker as blocker:
        result = {"failed": True, "msg": blocker.message}
    return {"files": {}, "gaps": [module_failure(result)]} if result.get("failed") else result


def _summary(state: HostState, history: History, gaps: list[str]) -> dict[str, object]:
    sick, system = known(history.current).gpus, state.survey["os"]
    return {
        "format": 1,
        "host": state.name,
        "system_uuid": state.survey["system_uuid"],
        "os": f"{system['id']} {system['version']}",
        "kernel": state.survey["kernel"],
        "driver_version": state.proof.driver_version,
        "gpus": [gpu | {"sick": gpu["uuid"] in sick} for gpu in outcomes.known_gpus(state)],
        "findings": [finding for check in state.proof.checks.values() for finding in check["findings"]],
        "history": asdict(history),
        "not_collected": gaps,
    }
