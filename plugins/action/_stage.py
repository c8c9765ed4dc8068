"""Runs one stage of survey, plan, apply and prove. docs/architecture.md shows their order."""

import gc
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from ansible.plugins.action import ActionBase
from ansible.utils.display import Display
from ansible.utils.vars import transform_to_native_types

from ..plugin_utils._model.operations import OF_THE_FLEET, ON_CONTROLLER

# At the top, so that the workers inherit the Kubernetes client instead of importing it each.
from ..plugin_utils._stages import (
    after_proof,
    apply,
    match_nodes,
    objects,
    orders,
    plan,
    preflight,
    prove_cluster,
    prove_host,
    remedies,
    report,
    status_files,
    stress,
    survey,
    task_files,
    triage,
    waves,
)
from ..plugin_utils._stages.burn_in import pairs, turns
from ..plugin_utils._stages.link import AnsibleLink
from ..plugin_utils._stages.state import HostState
from ..plugin_utils._stages.task import RunStopped, Task, TaskResult

# What is loaded by now stays for the whole run. To search it for garbage would make each worker copy its pages.
gc.freeze()


def _preflight(task: Task) -> TaskResult:
    return orders.abort(task) | preflight.run(task)


def _prove_cluster(task: Task) -> TaskResult:
    waves.give_up_lost(task)
    return prove_cluster.run(task) | after_proof.begin(task)


def _run_on_demand(module: str, task: Task) -> TaskResult:
    """For the stages that are a whole playbook. The other playbooks need not load them."""
    result: TaskResult = import_module(f"..plugin_utils._stages.{module}", __package__).run(task)
    return result


STAGES: dict[str, Callable[[Task], TaskResult]] = {
    "preflight": _preflight,
    "survey": survey.run,
    "match_nodes": match_nodes.run,
    "resolve": survey.resolve,
    "plan": plan.run,
    "diagnose": triage.diagnose,
    "triage": triage.run,
    "objects": objects.apply,
    "slot": waves.begin,
    "advance": waves.go_on,
    "failure": apply.note_failure,
    "choose_turn": turns.choose,
    "seat": turns.seat,
    "untested": turns.name_the_untested,
    "stress": stress.run,
    "pair": turns.pair,
    "start_pair": pairs.start,
    "finish_pair": pairs.finish,
    "conclude_burn_in": turns.conclude,
    "record_verdict": stress.record,
    "prove_host": prove_host.run,
    "prove_cluster": _prove_cluster,
    "bundle": remedies.gather_bundle,
    "status_files": status_files.run,
    "report": report.run,
    "status": partial(_run_on_demand, "status"),
    "pause": orders.pause,
    "resume": orders.resume,
    "render": partial(_run_on_demand, "render"),
    "import_operator": partial(_run_on_demand, "import_operator"),
    "awx": partial(_run_on_demand, "awx"),
}
WITHOUT_REPORT = (*ON_CONTROLLER, *OF_THE_FLEET)
STARTED_IN_THE_MIDDLE = (
    "The run has skipped its first tasks, and so has no survey and no plan. "
    "In place of --start-at-task, run it from its beginning: it goes on where an earlier run has stopped. "
    "In place of a `when` on its import_playbook that is false for some hosts, name the hosts in nvidia_hosts."
)


class ActionModule(ActionBase):  # type: ignore[misc]
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> TaskResult:
        super().run(tmp, task_vars)
        task_vars = task_vars or {}
        link = AnsibleLink(self, task_vars)
        task = Task(
            host=str(task_vars["inventory_hostname"]),
            batch=[str(name) for name in task_vars["ansible_play_batch"]],
            all_hosts=[str(name) for name in task_vars["ansible_play_hosts_all"]],
            live_hosts=[str(name) for name in task_vars["ansible_play_hosts"]],
            forks=int(task_vars["ansible_forks"]),
            arguments=transform_to_native_types(self._task.args),
            diff=bool(self._task.diff),
            link=link,
            say=Display().display,
            fault_of_task_file=partial(task_files.fault, self._task),
        )
        if task.arguments["name"] != "import_operator" and not any(map(HostState.exists, task.all_hosts)):
            return {"failed": True, "msg": STARTED_IN_THE_MIDDLE}
        try:
            result = STAGES[task.arguments["name"]](task)
        except RunStopped as stop:
            if task.states()[0].scope.operation not in WITHOUT_REPORT:
                report.write_files(task, finished=True, stopped=stop.blocker)
            return {"failed": True, "msg": str(stop)}
        return {"changed": False, **result, **({"ansible_facts": link.facts} if link.facts else {})}
