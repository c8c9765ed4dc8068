"""Installs a runtime's configuration so that the runtime ends up running, on the new file or the old."""

from __future__ import annotations

import os
import re
import tempfile
import time

from . import _files, _runtimes
from ._process import HostError, run

# containerd keeps running, and systemd calls it started, when its CRI plugin has failed.
STARTUP_ERROR = re.compile(r"(?:failed to load plugin.*?\.cri\b.*?error=|^containerd: )(.*)", re.M)


def validate(runtime: _runtimes.Runtime, content: str) -> None:
    # Beside the real file, because imports may be relative.
    directory = os.path.dirname(runtime["config_path"])
    with tempfile.NamedTemporaryFile(dir=directory if os.path.isdir(directory) else None, prefix=".gpufleet-") as draft:
        draft.write(content.encode("utf-8", "surrogateescape"))
        draft.flush()
        done = run([runtime["program"], "--config", draft.name, "config", "dump"])
    if done.code != 0:
        raise HostError(f"{runtime['name']} refuses the new configuration, so nothing was changed: {done.explain()}")


def install(runtime: _runtimes.Runtime, content: str, timeout: int) -> None:
    path, earlier = runtime["config_path"], runtime["config"]
    _files.write(path, content)
    try:
        faults = _runtimes.lacks(_restart(runtime, timeout))
        if faults:
            raise HostError(f"after the restart it {' and '.join(faults)}; a file that it imports may override ours")
    except HostError as error:
        _files.put(path, earlier)
        run(["systemctl", "reset-failed", runtime["unit"]])
        try:
            _restart(runtime, timeout)
        except HostError as second:
            raise HostError(f"{runtime['name']}: {error}. {path} was restored, but {second}") from None
        raise HostError(f"{runtime['name']}: {error}. {path} was restored, and it runs as before") from None


def _restart(runtime: _runtimes.Runtime, timeout: int) -> _runtimes.Loaded:
    start = time.time()
    restarted = run(["systemctl", "restart", runtime["unit"]], timeout)
    # CRI answers only once it has recovered the running containers.
    while (state := _runtimes.loaded(runtime["socket"])) is None:
        log = run(["journalctl", "--unit", runtime["unit"], "--since", f"@{start:.6f}", "--output", "cat"]).stdout
        logged = STARTUP_ERROR.search(log)
        if logged or restarted.code != 0:
            raise HostError(f"it did not start: {logged.group(1) if logged else restarted.explain()}")
        if time.time() > start + timeout:
            raise HostError(f"it did not answer on its CRI socket within {timeout} s")
        time.sleep(0.3)
    return state
