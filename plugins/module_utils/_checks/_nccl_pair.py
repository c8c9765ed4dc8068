"""A node's part in an all-reduce with other nodes.

It outlives the call that starts it: Ansible may reach the other nodes only afterwards, when it has a fork for them.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import signal
import time
from collections.abc import Mapping
from pathlib import Path

from .._gpu import _rdma
from .._system import _attended, _files, _process
from .._system._process import Completed, HostError
from . import _nccl, _results

# The process holds a lock on its output for as long as it lives.
OUTPUT = Path(_files.RUN_DIRECTORY, "nccl.log")
PROCESS_ID = Path(_files.RUN_DIRECTORY, "nccl.pid")
PAUSE, SECONDS_TO_DIE = 0.1, 10
DEFAULT_VARIABLES = {
    # Left to itself, NCCL chooses by the number of nodes, and a group of three could not be compared with a pair.
    "NCCL_ALGO": "Ring",
    # So that it says which network it uses.
    "NCCL_DEBUG": "INFO",
    "NCCL_DEBUG_SUBSYS": "INIT",
}
WITHOUT_RDMA = (
    "Install libibverbs and its providers (rdma-core) on the host. "
    "Or, to test TCP, set NCCL_NET: Socket in nvidia_validation_nccl_env."
)


def start(command: list[str], driver_root: str, variables: Mapping[str, str]) -> None:
    stop()
    if _is_running():
        raise HostError("an earlier all-reduce is stuck in the driver, and cannot be ended")
    OUTPUT.parent.mkdir(mode=0o755, exist_ok=True)
    with OUTPUT.open("w") as output:
        fcntl.flock(output, fcntl.LOCK_EX)
        environment = _nccl.environment(driver_root, {**DEFAULT_VARIABLES, **variables})
        process = _process.start(command, environment, cwd="/", output=output.fileno())
    _files.write(PROCESS_ID, str(process.pid))


def unique_id(timeout: int) -> str:
    """Wait for the ID that the other nodes need. It is empty if the process has failed before."""
    _wait(timeout, for_word="id")
    return _nccl.said(_files.read(OUTPUT), "id")


def finish(timeout: int) -> Completed:
    """Wait for the process, and leave nothing of it. Nobody knows its exit code, so a crash looks like a hang."""
    try:
        _wait(timeout, for_word="failed")
        return Completed(None, _files.read(OUTPUT), "")
    finally:
        stop()


def over_the_wrong_network(output: str, variables: Mapping[str, str]) -> _results.CheckResult | None:
    """NCCL falls back to TCP without a word. All pairs would then pass, with their InfiniBand or RoCE untested."""
    is_chosen = "NCCL_NET" in variables or "NCCL_IB_DISABLE" in variables
    if is_chosen or "Using network Socket" not in output or not any(port.is_up for port in _rdma.ports()):
        return None
    return _results.failed(_nccl.UNUSABLE, "NCCL has used TCP, although the node has RDMA ports", WITHOUT_RDMA)


def stop() -> None:
    process_id = _files.read(PROCESS_ID)
    if process_id and _is_running():
        with contextlib.suppress(ProcessLookupError):
            os.killpg(int(process_id), signal.SIGKILL)
        _wait(SECONDS_TO_DIE)
    if not _is_running():
        PROCESS_ID.unlink(missing_ok=True)
        OUTPUT.unlink(missing_ok=True)


def _wait(seconds: float, for_word: str = "") -> None:
    deadline = time.monotonic() + seconds
    while _is_running() and time.monotonic() < deadline and not _attended.has_caller_left():
        if for_word and _nccl.said(_files.read(OUTPUT), for_word):
            return
        time.sleep(PAUSE)


def _is_running() -> bool:
    try:
        with OUTPUT.open() as output:
            fcntl.flock(output, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False
