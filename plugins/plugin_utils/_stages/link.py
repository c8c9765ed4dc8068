"""The way from a stage to its host. A host that is out of reach, or hangs, becomes data like any other trouble."""

import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.action import ActionBase
from ansible.utils.vars import transform_to_native_types

from .._model.blockers import Blocker
from .state import HostState
from .task import TaskResult

# ssh gives up when this many of its probes in a row get no answer.
PROBES = 3


class _TimeIsUp(BaseException):
    """No Exception, since Ansible would catch that and try again."""


class AnsibleLink:
    def __init__(self, action: ActionBase, task_vars: dict[str, Any]) -> None:
        self._action, self._task_vars = action, task_vars
        # Passed on, so that later tasks need not discover the interpreter again.
        self.facts: TaskResult = {}

    def run(self, module: str, arguments: TaskResult, waits: float = 0) -> TaskResult:
        if self._is_ssh:
            self._action._connection.set_option("ssh_extra_args", self._ssh_arguments)
        try:
            with _deadline(self._timeout + waits):
                result = self._action._execute_module(f"gpufleet.stack.{module}", arguments, task_vars=self._task_vars)
        except _TimeIsUp:
            _end_own_children()
            message = f"the host has not answered the module {module} within nvidia_node_timeout ({self._timeout} s)"
            fix = "Look for a process that hangs there, as on a dead mount or a FIFO. Or raise nvidia_node_timeout."
            raise Blocker("timed_out", message, fix, "unreachable") from None
        except AnsibleConnectionFailure as error:
            fix = "Check the host's address, SSH service and credentials."
            raise Blocker("unreachable", " ".join(str(error).split()), fix, "unreachable") from None
        except AnsibleError as error:
            return {"failed": True, "msg": str(error)}
        self.facts |= {key: value for key, value in result.get("ansible_facts", {}).items() if "interpreter" in key}
        result.pop("exception", None)
        return dict(transform_to_native_types(result))

    def watch(self) -> TaskResult:
        if self._is_ssh:
            # Only the process that opens a shared connection probes it, and someone else's may be open.
            with contextlib.suppress(AnsibleError):
                self._action._connection.reset()
        return {"ssh_arguments": self._ssh_arguments}

    @property
    def _is_ssh(self) -> bool:
        return bool(self._action._connection.transport == "ssh")

    @cached_property
    def _timeout(self) -> int:
        return int(HostState.load(str(self._task_vars["inventory_hostname"])).settings.nvidia_node_timeout)

    @cached_property
    def _ssh_arguments(self) -> str:
        """The user's own come first, and so win. Another kind of connection may read them too, and gets no more."""
        connection = self._action._connection
        own = str(connection.get_option("ssh_extra_args") or "") if connection.has_option("ssh_extra_args") else ""
        interval = max(self._timeout // (PROBES + 1), 1)
        return f"{own} -o ServerAliveInterval={interval} -o ServerAliveCountMax={PROBES}" if self._is_ssh else own


@contextlib.contextmanager
def ending_with_the_playbook() -> Iterator[None]:
    """End this worker and its ssh if the playbook is killed, so that the host knows to stop what it runs for us."""
    playbook, is_over = multiprocessing.parent_process(), threading.Event()

    def watch() -> None:
        while playbook and not is_over.wait(1):
            if playbook.pid != os.getppid() and os.getpgrp() == os.getpid():
                os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        is_over.set()


@contextlib.contextmanager
def _deadline(seconds: float) -> Iterator[None]:
    def interrupt(*_: object) -> None:
        raise _TimeIsUp

    # Ansible has set an alarm of its own if the user's play has a `timeout`.
    handler = signal.signal(signal.SIGALRM, interrupt)
    pending = signal.alarm(round(seconds))
    try:
        yield
    finally:
        signal.alarm(pending)
        signal.signal(signal.SIGALRM, handler)


def _end_own_children() -> None:
    """The ssh that still waits for the answer would outlive the run. Ansible gives each worker a process group."""
    if os.getpgrp() == os.getpid():
        handler = signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.killpg(0, signal.SIGTERM)
        signal.signal(signal.SIGTERM, handler)
