"""Reads a host's settings from its variables, and starts its state. It contacts nothing."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from importlib.util import find_spec
from typing import Any

from ansible.errors import AnsibleActionFail, AnsibleError
from ansible.module_utils.basic import missing_required_lib
from ansible.plugins.action import ActionBase
from ansible.utils.vars import transform_to_native_types

from ..module_utils._checks._proof import digest
from ..module_utils._system._files import read
from ..plugin_utils._components.driver import nvidia_role
from ..plugin_utils._model.conversion import BadValue
from ..plugin_utils._model.operations import BY_NAME, MAINTAIN, OF_THE_FLEET, ON_CONTROLLER, SITE, STATUS, VALIDATE
from ..plugin_utils._model.plan import Scope
from ..plugin_utils._model.roles import ROLES, VALIDATION
from ..plugin_utils._model.settings import on_controller
from ..plugin_utils._settings import reading
from ..plugin_utils._stages.state import HostState

# ansible-galaxy installs no Python packages. Nothing imported above needs them, so the message can be ours.
MISSING = [name for name in ("kubernetes", "openshift", "tomlkit") if not find_spec(name)]


class ActionModule(ActionBase):  # type: ignore[misc]
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        task_vars = task_vars or {}
        if MISSING:
            raise AnsibleActionFail(missing_required_lib(", ".join(MISSING), reason="on the controller"))
        scope = self._scope(task_vars)
        if scope.operation in OF_THE_FLEET:
            return self._read_fleet(scope, task_vars)
        values, faults = reading.resolve(list(task_vars), lambda name: self._evaluated(lambda: task_vars[name]))
        if values.nvidia_node_hold and scope.operation not in (*ON_CONTROLLER, VALIDATE):
            values = reading.for_hold(values)
        if scope.operation.removes_everything:
            values, faults = reading.for_uninstall(values, faults)
        if scope.operation == MAINTAIN:
            path = values.nvidia_maintain_tasks
            if not path and not faults:
                faults.append("maintain needs nvidia_maintain_tasks, a file of your tasks")
            tasks = read(on_controller(path)) if path else ""
            scope = Scope(replace(MAINTAIN, user_tasks=digest(tasks)), (), ROLES, scope.check_mode)
        if scope.operation.repairs or scope.operation.burns_in:
            scope = Scope(scope.operation, (), ROLES, scope.check_mode)
        if scope.operation.burns_in:  # or it would open the very node that it has just convicted
            values = values.but(nvidia_repair_release=False)
        tags = {*task_vars["ansible_run_tags"], *task_vars["ansible_skip_tags"]} - {*ROLES, *self._task.tags}
        for tag in sorted(tags):
            faults += [f"{tag} is not a tag; did you mean {role}?" for role in get_close_matches(tag, ROLES, 1, 0.9)]
        name = str(task_vars["inventory_hostname"])
        HostState(name, scope, values, faults, notes=nvidia_role.notes(task_vars)).save()
        return {"changed": False}

    def _read_fleet(self, scope: Scope, task_vars: dict[str, Any]) -> dict[str, Any]:
        """In one task, since one for each host would take longer than all the rest. One host stands for its cluster."""
        clusters, without_cluster = set(), []
        for name in map(str, task_vars["ansible_play_batch"]):
            variables = task_vars["hostvars"][name]
            given = [key for key in reading.FOR_THE_LEDGER if key in variables]
            way, faults = reading.resolve(given, partial(self._of_host, variables))
            cluster = (way.nvidia_cluster_kubeconfig, way.nvidia_cluster_context)
            if way.in_cluster and cluster in clusters and not faults:
                continue
            values = way  # no slip in another setting may keep a pause from the ledger
            if scope.operation == STATUS:
                values, faults = reading.resolve(list(variables), partial(self._of_host, variables))
            HostState(name, scope, values, faults).save()
            if values.in_cluster:
                clusters.add(cluster)
            else:
                without_cluster.append(name)
        return {"changed": False, "hosts_without_cluster": without_cluster}

    def _of_host(self, variables: Mapping[str, Any], name: str) -> object:
        return self._evaluated(lambda: variables[name])

    def _evaluated(self, get: Callable[[], object]) -> object:
        try:
            return transform_to_native_types(self._templar.template(get()), redact=False)
        except AnsibleError as error:
            raise BadValue(f"cannot be evaluated: {error}") from None

    def _scope(self, task_vars: dict[str, Any]) -> Scope:
        run, check_mode = str(self._task.args["run"]), bool(self._task.check_mode)
        if run == VALIDATION:
            return Scope(VALIDATE, check_mode=check_mode)
        if run in ROLES:
            return Scope(SITE, (run,), (run,), check_mode)
        # Tags do not reach into dynamic includes, so the plays always run and the steps are filtered here.
        asked, skipped = set(task_vars["ansible_run_tags"]), set(task_vars["ansible_skip_tags"])
        # The tags of an import_playbook stand for all roles.
        everything = {"all", "tagged", *self._task.tags} - {"always"}
        selected = tuple(role for role in ROLES if asked & {*everything, role} and role not in skipped)
        return Scope(BY_NAME[run], ROLES, selected, check_mode)
