"""Runs one stage of survey, plan, apply and prove. docs/architecture.md shows their order."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display
from ansible.utils.vars import transform_to_native_types

# At the top, so that the workers inherit the Kubernetes client instead of importing it each.
from ..plugin_utils._planning.model import Obstacle
from ..plugin_utils._stages import (
    apply,
    closing,
    import_operator,
    objects,
    place,
    plan,
    preflight,
    prove_cluster,
    prove_host,
    render,
    report,
    settle,
    slots,
    status_files,
    survey,
)
from ..plugin_utils._stages.task import Result, RunStopped, Task

STAGES: dict[str, Callable[[Task], Result]] = {
    "preflight": preflight.run,
    "survey": survey.run,
    "place": place.run,
    "resolve": survey.resolve,
    "plan": plan.run,
    "objects": objects.apply,
    "slot": slots.take,
    "close": closing.run,
    "after_maintenance": closing.after_maintenance,
    "steps": apply.steps,
    "failure": apply.note_failure,
    "settle": settle.run,
    "release": slots.release,
    "prove_host": prove_host.run,
    "prove_cluster": prove_cluster.run,
    "status_files": status_files.run,
    "report": report.run,
    "render": render.run,
    "import_operator": import_operator.run,
}


class ActionModule(ActionBase):  # type: ignore[misc]
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> Result:
        super().run(tmp, task_vars)
        task_vars = task_vars or {}
        self._facts: Result = {}
        task = Task(
            host=str(task_vars["inventory_hostname"]),
            batch=[str(name) for name in task_vars["ansible_play_batch"]],
            all_hosts=[str(name) for name in task_vars["ansible_play_hosts_all"]],
            live_hosts=[str(name) for name in task_vars["ansible_play_hosts"]],
            forks=int(task_vars["ansible_forks"]),
            arguments=transform_to_native_types(self._task.args),
            diff=bool(self._task.diff),
            run_module=partial(self._run_module, task_vars),
            say=Display().display,
        )
        try:
            result = STAGES[task.arguments["name"]](task)
        except RunStopped as stop:
            if task.arguments["name"] not in ("render", "import_operator"):
                report.write_files(task, finished=True, stopped=stop.obstacle)
            return {"failed": True, "msg": str(stop)}
        return {"changed": False, **result, **({"ansible_facts": self._facts} if self._facts else {})}

    def _run_module(self, task_vars: dict[str, Any], name: str, arguments: Result) -> Result:
        """A host that is out of reach becomes data: if every host failed, no later task would write the report."""
        try:
            result = self._execute_module(f"gpufleet.stack.{name}", arguments, task_vars=task_vars)
        except AnsibleConnectionFailure as error:
            fix = "Check the host's address, SSH service and credentials."
            raise Obstacle("unreachable", " ".join(str(error).split()), fix, "unreachable") from None
        except AnsibleError as error:
            return {"failed": True, "msg": str(error)}
        # Passed on, so that later tasks need not discover the interpreter again.
        self._facts |= {key: value for key, value in result.get("ansible_facts", {}).items() if "interpreter" in key}
        result.pop("exception", None)
        return dict(transform_to_native_types(result))
