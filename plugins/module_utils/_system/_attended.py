"""Runs a long program that holds GPUs, and ends it as soon as nobody waits for its result."""

from __future__ import annotations

import contextlib
import ctypes
import os
import select
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from typing import Callable

from ._process import Completed, start

FIRST_PAUSE, LONGEST_PAUSE = 0.5, 5
# dcgmi needs a while to stop the tests, which run in the host engine.
GRACE_SECONDS = 30
PR_SET_PDEATHSIG = 1
STDOUT = 1


def run(argv: Sequence[str], timeout: float, env: Mapping[str, str], meanwhile: Callable[[], None]) -> Completed:
    """Like _process.run. It calls `meanwhile` every few seconds."""
    try:
        process = start(argv, env, before=_end_with_the_parent)
    except OSError as error:
        return Completed(127, "", f"{argv[0]}: {error.strerror}")
    deadline, pause = time.monotonic() + timeout, FIRST_PAUSE
    try:
        while time.monotonic() < deadline and not has_caller_left():
            with contextlib.suppress(subprocess.TimeoutExpired):
                stdout, stderr = process.communicate(timeout=pause)
                return Completed(process.returncode, stdout, stderr)
            meanwhile()
            pause = min(2 * pause, LONGEST_PAUSE)
    finally:
        _end(process)
    return Completed(None, "", "")


def has_caller_left() -> bool:
    """Whether nobody reads our output any more. Without a terminal, that is the one sign that ssh has ended."""
    poll = select.poll()
    poll.register(STDOUT, select.POLLERR | select.POLLHUP)
    return bool(poll.poll(0))


def _end_with_the_parent() -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGTERM))


def _end(process: subprocess.Popen[str]) -> None:
    if process.poll() is not None:
        return
    os.killpg(process.pid, signal.SIGTERM)
    try:
        process.wait(GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
