"""What a stage gets from the action plugin that runs it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .._cluster import connection
from .._cluster.api import Api, ClusterError
from .._cluster.objects import ForeignObject
from .._planning.model import Obstacle
from .._settings.settings import Settings
from .state import HostState

Result = dict[str, Any]

RETRY = "Remove the cause and run again."
PERMISSIONS = "Grant that permission; docs/rbac.yml has all that a run needs, also to plan."


class RunStopped(Exception):
    """A fault that is not one host's: the run ends, and nothing has been changed."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.obstacle = Obstacle(reason, message)


@dataclass(frozen=True)
class Task:
    host: str
    # The hosts that are still in this batch, and all that the play started with.
    batch: list[str]
    all_hosts: list[str]
    # Those that are neither failed nor unreachable.
    live_hosts: list[str]
    forks: int
    arguments: dict[str, Any]
    diff: bool
    # Runs one of our modules on the host. Raises an Obstacle if the host cannot be reached.
    run_module: Callable[[str, dict[str, Any]], Result]
    say: Callable[[str], None]

    def state(self) -> HostState:
        return HostState.load(self.host)

    def states(self) -> list[HostState]:
        """A `when` on a role leaves hosts of the batch out. They have no state, or that of an earlier role."""
        states = (HostState.load(name) for name in self.batch if HostState.exists(name))
        return [state for state in states if not state.reported]


def stopped_by(error: ClusterError) -> RunStopped:
    message = f"{error} Nothing was changed."
    if isinstance(error, ForeignObject):
        return RunStopped("foreign_object", message)
    if 400 <= error.status < 500:
        advice = f" {PERMISSIONS}" if error.status == 403 else ""
        return RunStopped("cluster_refused", message + advice)
    return RunStopped("cluster_unreachable", message)


def failure(reason: str, error: ClusterError) -> Obstacle:
    """For a cluster call that fails once the run has begun to change things."""
    return Obstacle(reason, str(error).rstrip("."), PERMISSIONS if error.status == 403 else RETRY, "failed")


def connect(settings: Settings, *, first_contact: bool = False) -> Api:
    kubeconfig, context = settings["nvidia_cluster_kubeconfig"], settings["nvidia_cluster_context"]
    return connection.connect(kubeconfig, context, first_contact=first_contact)


def module_failure(result: Result) -> str:
    """The cause in a failed task's result, short enough for the summary."""
    failed_item = next((item for item in result.get("results", []) if item.get("failed")), None)
    result = failed_item or result
    # apt's message is mostly its command line; the cause is in its output.
    message = re.sub(r"'/usr/bin/apt-get .*?' failed: ", "", result.get("msg", ""), flags=re.S)
    causes = re.findall(r"^.*\n?dpkg: error processing .*\n.*", result.get("stdout", ""), re.M)[:1]
    stderr = result.get("stderr", "") if "cmd" in result else result.get("module_stderr", "")
    parts = [message, *causes, *result.get("failures", []), stderr]
    text = " ".join(" ".join(parts).split())
    return text if len(text) <= 600 else f"{text[:100]} ... {text[-480:]}"
