"""What a stage gets from the action plugin that runs it."""

import re
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from .._kube import connection
from .._kube.api import POLICY_FIX, Api, ClusterError
from .._kube.objects import ForeignObject
from .._model.blockers import Blocker
from .._model.settings import Settings
from .._rollout.stores import BadLedger
from .state import SUMMARY, HostState, write

TaskResult = dict[str, Any]

RETRY = "Remove the cause and run again."
PERMISSIONS = "Grant that permission; docs/rbac.yml has all that a run needs, also to plan."


class RunStopped(Exception):
    """A fault that is not one host's: the run ends, and nothing has been changed."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.blocker = Blocker(reason, message)


class Link(Protocol):
    """The way to the host."""

    def run(self, module: str, arguments: TaskResult, waits: float = 0) -> TaskResult:
        """Run one of our modules. It may take nvidia_node_timeout beyond its `waits`.

        Raises a Blocker if the host cannot be reached, or does not answer in that time.
        """

    def watch(self) -> TaskResult:
        """See to it that Ansible's own tasks notice a dead connection. Returns the arguments of ssh for them."""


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
    link: Link
    say: Callable[[str], None]
    # Why Ansible cannot load a file of the user's tasks; empty if it can.
    fault_of_task_file: Callable[[str], str]

    def conclude(self, summary: str) -> None:
        """Say what the run has come to. The callback `progress` repeats it if anything is printed afterwards."""
        self.say(summary)
        write(SUMMARY, summary)

    def state(self) -> HostState:
        return HostState.load(self.host)

    def states(self) -> list[HostState]:
        """A `when` on a role leaves hosts of the batch out. They have no state, or that of an earlier role."""
        states = (HostState.load(name) for name in self.batch if HostState.exists(name))
        return [state for state in states if not state.reported]


def stopped_by(error: ClusterError) -> RunStopped:
    message = f"{error} Nothing was changed."
    if isinstance(error, BadLedger):
        return RunStopped("bad_ledger", message)
    if isinstance(error, ForeignObject):
        return RunStopped("foreign_object", message)
    if 400 <= error.status < 500:
        return RunStopped("cluster_refused", f"{message} {_advice(error)}".rstrip())
    return RunStopped("cluster_unreachable", message)


def failure(reason: str, error: ClusterError) -> Blocker:
    """Return the blocker for a cluster call that fails once the run has begun to change things."""
    reason = "bad_ledger" if isinstance(error, BadLedger) else reason
    return Blocker(reason, str(error).rstrip("."), _advice(error) or RETRY, "failed")


def _advice(error: ClusterError) -> str:
    if error.is_by_policy:
        return POLICY_FIX
    return PERMISSIONS if error.status == 403 else ""


def internal_error(error: Exception) -> Blocker:
    place = traceback.extract_tb(error.__traceback__)[-1]
    message = f"the collection has failed with {type(error).__name__} at {Path(place.filename).name}:{place.lineno}"
    return Blocker("internal_error", f"{message}: {error}", "Please report this as a bug.", "failed")


@contextmanager
def stopping_only(state: HostState) -> Iterator[None]:
    """Let whatever goes wrong inside stop this host, and no other. The cluster's failures are everyone's."""
    try:
        yield
    except Blocker as blocker:
        state.stop(blocker)
    except (ClusterError, RunStopped):
        raise
    except Exception as error:
        state.stop(internal_error(error))


def connect(settings: Settings, *, first_contact: bool = False) -> Api:
    kubeconfig, context = settings.nvidia_cluster_kubeconfig, settings.nvidia_cluster_context
    return connection.connect(kubeconfig, context, first_contact=first_contact)


def failed_item(result: TaskResult) -> TaskResult:
    """Return a failed task's result or, for a loop, that of its first failure. A user's task may put anything there."""
    items = result.get("results")
    if not isinstance(items, list):
        return result
    return next((item for item in items if isinstance(item, dict) and item.get("failed")), result)


def module_failure(result: TaskResult) -> str:
    """Return the cause in a failed task's result, short enough for the summary."""
    result = failed_item(result)
    # apt's message is mostly its command line; the cause is in its output.
    message = re.sub(r"'/usr/bin/apt-get .*?' failed: ", "", _text(result.get("msg")), flags=re.S)
    causes = re.findall(r"^.*\n?dpkg: error processing .*\n.*", _text(result.get("stdout")), re.M)[:1]
    stderr = result.get("stderr") if "cmd" in result else result.get("module_stderr")
    text = " ".join(_text([message, causes, result.get("failures"), stderr]).split())
    return text if len(text) <= 600 else f"{text[:100]} ... {text[-480:]}"


def _text(value: object) -> str:
    if isinstance(value, list):
        return " ".join(map(_text, value))
    return "" if value is None else str(value)
