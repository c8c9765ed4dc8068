"""Reads the hosts' settings from their variables, and starts their states. It contacts nothing."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from importlib.util import find_spec
from typing import Any

from ansible import context
from ansible.errors import AnsibleActionFail, AnsibleError
from ansible.module_utils.basic import missing_required_lib
from ansible.plugins.action import ActionBase
from ansible.template import Templar
from ansible.utils.vars import transform_to_native_types

from ..module_utils._checks._proof import digest
from ..module_utils._system._files import read
from ..plugin_utils import _bytecode  # noqa: F401
from ..plugin_utils._components.driver import nvidia_role
from ..plugin_utils._model.conversion import BadValue
from ..plugin_utils._model.operations import BY_NAME, MAINTAIN, OF_THE_FLEET, ON_CONTROLLER, SITE, STATUS, VALIDATE
from ..plugin_utils._model.plan import Scope
from ..plugin_utils._model.roles import ROLES, VALIDATION
from ..plugin_utils._model.settings import on_controller
from ..plugin_utils._model.specs import DEFAULTS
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
        slips = _misspelt_tags(task_vars, self._task.tags)
        own = self._templar.copy_with_new_env(available_variables=task_vars)
        templars = self._templars_of_the_batch(task_vars) if self._task.run_once else [own]
        for templar in templars:
            state = _first_state(scope, templar)
            state.setting_faults += slips
            state.save()
        return {"changed": False}

    def _templars_of_the_batch(self, task_vars: dict[str, Any]) -> Iterator[Templar]:
        """Yield what a task for each host would get. Its worker process would cost several times the work itself."""
        manager = self._task.get_variable_manager()
        # hostvars would lack the variables of the play, such as those of an import_playbook.
        in_play = {"_hosts": task_vars["ansible_play_batch"], "_hosts_all": task_vars["ansible_play_hosts_all"]}
        for name in task_vars["ansible_play_batch"]:
            host = manager._inventory.get_host(name)
            variables = manager.get_vars(play=self._task.get_play(), host=host, task=self._task, **in_play)
            # A worker adds these to the variables of its host.
            variables.setdefault("ansible_host", variables.get("ansible_ssh_host", host.address))
            if user := variables.get("ansible_ssh_user", self._task.remote_user):
                variables.setdefault("ansible_user", user)
            variables["ansible_search_path"] = task_vars["ansible_search_path"]
            templar = self._templar.copy_with_new_env(available_variables=variables)
            if all(map(templar.evaluate_conditional, self._task.when)):
                yield templar

    def _read_fleet(self, scope: Scope, task_vars: dict[str, Any]) -> dict[str, Any]:
        """In one task, since one for each host would take longer than all the rest. One host stands for its cluster."""
        clusters, without_cluster = set(), []
        for templar in self._templars_of_the_batch(task_vars):
            variables = templar.available_variables
            name = str(variables["inventory_hostname"])
            given = [key for key in reading.FOR_THE_LEDGER if key in variables]
            way, faults = reading.resolve(given, partial(_value_of, templar))
            cluster = (way.nvidia_cluster_kubeconfig, way.nvidia_cluster_context)
            if way.in_cluster and cluster in clusters and not faults:
                continue
            values = way  # no slip in another setting may keep a pause from the ledger
            if scope.operation == STATUS:
                values, faults = reading.resolve(list(variables), partial(_value_of, templar))
            HostState(name, scope, values, faults).save()
            if values.in_cluster:
                clusters.add(cluster)
            else:
                without_cluster.append(name)
        return {"changed": False, "hosts_without_cluster": without_cluster}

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


def _first_state(scope: Scope, templar: Templar) -> HostState:
    variables = templar.available_variables
    values, faults = reading.resolve(list(variables), partial(_value_of, templar))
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
    return HostState(str(variables["inventory_hostname"]), scope, values, faults, notes=nvidia_role.notes(variables))


def _value_of(templar: Templar, name: str) -> object:
    try:
        value, default = templar.available_variables[name], DEFAULTS.get(name)
        # The role's defaults are variables too, and most of them are left as they are. To Python, True is 1.
        if default is not None and value == default and isinstance(value, bool) == isinstance(default, bool):
            return default
        return transform_to_native_types(templar.template(value), redact=False)
    except AnsibleError as error:
        raise BadValue(f"cannot be evaluated: {error}") from None


def _misspelt_tags(task_vars: Mapping[str, Any], own_tags: list[str]) -> list[str]:
    tags = {*task_vars["ansible_run_tags"], *task_vars["ansible_skip_tags"]} - {*ROLES, *own_tags}
    close = [(tag, role) for tag in sorted(tags) for role in get_close_matches(tag, ROLES, 1, 0.9)]
    # In a playbook of the user's, a word such as "driver" may well tag other tasks.
    if all(playbook.startswith("gpufleet.stack.") for playbook in context.CLIARGS.get("args", ())):
        close += [(tag, f"nvidia_{tag}") for tag in sorted(tags) if f"nvidia_{tag}" in ROLES]
    return [f"{tag} is not a tag; did you mean {role}?" for tag, role in close]
