"""Lets the hosts of a run share one look at the cluster, where each would otherwise take its own."""

import fcntl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from . import state as store

Seen = TypeVar("Seen")


def lately(key: str, seconds: float, look: Callable[[], Seen]) -> Seen:
    """Return what `look` has returned to any host within that time, or call it now."""
    with lock(key):
        if not store.path(key).exists() or time.time() - store.path(key).stat().st_mtime > seconds:
            store.write(key, look())
        seen: Seen = store.read(key)
    return seen


@contextmanager
def lock(name: str) -> Iterator[None]:
    """Among the workers of this run."""
    with store.path(f"{name}.lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
