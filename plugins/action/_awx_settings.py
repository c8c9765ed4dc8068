"""Hands the awx playbook its settings, converted and checked. It contacts nothing."""

import os
import re
from collections.abc import Iterator
from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils._stages.preflight import check_settings
from ..plugin_utils._stages.state import HostState
from ..plugin_utils._stages.task import RunStopped

PREFIX = "nvidia_awx_"


class ActionModule(ActionBase):  # type: ignore[misc]
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        task_vars = task_vars or {}
        state = HostState.load(str(task_vars["inventory_hostname"]))
        values = state.settings.values.items()
        awx = {name.removeprefix(PREFIX): value for name, value in values if name.startswith(PREFIX)}
        state.setting_faults += _faults(awx)
        try:
            check_settings([state])
        except RunStopped as stop:
            return {"failed": True, "msg": str(stop)}
        credentials = [awx[f"{kind}_credential"] for kind in ("machine", "cluster", "vault")]
        # A kubeconfig that the inventory names would win over the token, and no job has that file.
        no_kubeconfig = {"nvidia_cluster_kubeconfig": ""} if awx["cluster_credential"] else {}
        return {
            "changed": False,
            **awx,
            "credentials": list(filter(None, credentials)),
            "extra_vars": {f"{PREFIX}job_slices": awx["job_slices"], **no_kubeconfig},
        }


def _faults(awx: dict[str, Any]) -> Iterator[str]:
    if not os.environ.get("CONTROLLER_HOST"):  # the modules would send the login to 127.0.0.1
        yield "the environment variable CONTROLLER_HOST must name your AWX, with CONTROLLER_OAUTH_TOKEN for the login"
    if not awx["inventory"]:
        yield f"{PREFIX}inventory must name an inventory in AWX"
    if not awx["scm_url"]:
        yield f"{PREFIX}scm_url must name the project's git repository"
    if re.match(r"https?://[^/]*@|\w+://[^/]*:[^/]*@", awx["scm_url"], re.I):
        yield f"{PREFIX}scm_url holds a login, which logs would show; use {PREFIX}scm_credential"
    if awx["job_slices"] < 1:
        yield f"{PREFIX}job_slices must be 1 or more"
