"""One round of the watch at a time. The controller takes the same lock to tell the watch something."""

from __future__ import annotations

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from .._system._files import RUN_DIRECTORY

PATH = f"{RUN_DIRECTORY}/check.lock"
# How long a module waits for it. A round that hangs on a sick GPU must not keep the node from its repair.
MODULES_WAIT = 120


@contextmanager
def held(seconds: float) -> Iterator[bool]:
    """Wait for the lock for that long, and yield whether it has come."""
    os.makedirs(RUN_DIRECTORY, mode=0o755, exist_ok=True)
    # Only root can open it, or any user could keep the watch from running.
    descriptor = os.open(PATH, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        deadline = time.monotonic() + seconds
        while not (has_it := _try(descriptor)) and time.monotonic() < deadline:
            time.sleep(0.2)
        yield has_it
    finally:
        os.close(descriptor)


def _try(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
