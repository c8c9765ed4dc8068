"""Writes the report and prints the summary."""

import contextlib
import json
from pathlib import Path

from ...module_utils._system import _files
from .._model.blockers import Blocker
from .._model.settings import on_controller
from .._report import artifacts, history, junit, page, summary
from .._report.document import Report, is_ok
from .._rollout import liveness
from . import report_document, rollouts
from . import state as store
from .match_nodes import UNLISTED
from .state import HostState
from .task import RunStopped, Task, TaskResult

# Where a burn-in leaves its measurements.
MEASUREMENTS = "measurements"


def run(task: Task) -> TaskResult:
    states = task.states()
    rollouts.leave(states)
    report, path = write_files(task, finished=True)
    task.conclude(summary.render(report, path))
    for state in states:
        state.reported = True
        state.save()
    hosts = report["hosts"].items()
    is_slice = any(state.settings.nvidia_awx_job_slices > 1 for state in states)
    return {
        "not_ok": {name: host["status"] for name, host in hosts if not is_ok(report, host)},
        # What set_stats returns, without the cost of another task.
        "ansible_stats": {"data": artifacts.of(report, is_slice=is_slice), "per_host": False, "aggregate": True},
    }


def write_files(task: Task, *, finished: bool, stopped: Blocker | None = None) -> tuple[Report, Path]:
    # With `serial`, later batches have not started yet.
    states = [HostState.load(name) for name in task.all_hosts if HostState.exists(name)]
    unlisted = store.read(UNLISTED) if store.path(UNLISTED).exists() else None
    report = report_document.build(
        states,
        finished=finished,
        stopped=stopped,
        unlisted=unlisted,
        rollouts=rollouts.as_last_seen(),
        measurements=store.read(MEASUREMENTS) if store.path(MEASUREMENTS).exists() else [],
    )
    directory = on_controller(states[0].settings.nvidia_report_dir)
    files = {
        "report.json": json.dumps(report, indent=2) + "\n",
        "junit.xml": junit.render(report),
        "report.html": page.render(report),
    }
    own = history.directory_of(directory, report, liveness.playbook_process())
    with contextlib.suppress(RunStopped) if stopped else contextlib.nullcontext():  # the first cause stands
        for name, text in files.items():
            write(directory / name, text)
            write(own / name, text)
        history.prune(own)
    return report, directory / "report.json"


def write(path: Path, text: str) -> None:
    try:
        _files.write(path, text)
    except OSError as error:
        message = f"{path} cannot be written: {error.strerror}. Set nvidia_report_dir."
        raise RunStopped("bad_settings", message) from None
