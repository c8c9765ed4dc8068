"""Keeps a file on the host for each check that holds, for other software to wait on."""

import shlex

from .._catalog import CHECKS, blocked_by_prerequisite
from .._planning.model import Obstacle
from . import gates
from .task import Result, Task, module_failure


def run(task: Task) -> Result:
    state = task.state()
    root = state.settings["nvidia_driver_root"]
    texts = {"driver": f"IS_HOST_DRIVER={str(root == '/').lower()}\nNVIDIA_DRIVER_ROOT={shlex.quote(root)}\n"}
    holds = {name for name in state.proven if not blocked_by_prerequisite(name, state.checks)}
    files = {f"{name}-ready": texts.get(name, "") if name in holds else None for name in state.checks}
    if gates.could_not_be_checked(state) or (state.scope.uninstalls and not state.halt):
        files = {f"{name}-ready": None for name in CHECKS}
    try:
        result = task.run_module(
            "_status_files", {"directory": state.settings["nvidia_validation_status_dir"], "files": files}
        )
        if result.get("failed"):
            raise Obstacle(
                "step_failed", module_failure(result), "Set nvidia_validation_status_dir, or use root.", "failed"
            )
    except Obstacle as obstacle:
        state.halt = state.halt or obstacle
        state.save()
    return {}
