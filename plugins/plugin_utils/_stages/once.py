"""Runs a stage once for all hosts where `run_once` cannot: with it, the first host's `when` would decide for all."""

import fcntl
from collections.abc import Callable

from . import state as store
from .state import HostState
from .task import Result, Task


def for_all(task: Task, name: str, stage: Callable[[], Result]) -> Result:
    """The host that comes first runs the stage. The others wait, and get its result."""
    with store.path("lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if known := task.state().shared_results.get(name):
            return {**known, "changed": False}
        names = [state.name for state in task.states()]
        result = stage()
        for state in map(HostState.load, names):
            state.shared_results[name] = result
            state.reported = name == "report"
            state.save()
        return result
