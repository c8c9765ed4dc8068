"""Background services. They all live in one cgroup, so stopping the lab ends them and nothing else."""

import subprocess
from pathlib import Path

from lab import layout
from lab.shell import LabError, wait_for


def start(name: str, *argv: str | Path) -> None:
    group = _cgroup() / name
    group.mkdir(parents=True, exist_ok=True)
    layout.LOGS.mkdir(parents=True, exist_ok=True)
    with (layout.LOGS / f"{name}.log").open("ab") as log:
        subprocess.run(
            # The shell joins the cgroup first, so that no child can be born outside it.
            ["sh", "-c", 'echo $$ > "$0" && exec setsid --fork "$@"', group / "cgroup.procs", *argv],
            cwd=layout.CHECKOUT,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            check=True,
        )


def stop(name: str = "") -> None:
    """End one service or, with no name, all of them."""
    group = _cgroup() / name
    if not group.exists():
        return
    (group / "cgroup.kill").write_text("1")
    wait_for("the lab's processes to end", lambda: "populated 0" in (group / "cgroup.events").read_text())
    for events in sorted(group.rglob("cgroup.events"), key=lambda path: -len(path.parts)):
        events.parent.rmdir()


def _cgroup() -> Path:
    for line in Path("/proc/self/mounts").read_text().splitlines():
        _, mount_point, kind, *_ = line.split()
        if kind == "cgroup2":
            return Path(mount_point, "gpufleet-lab")
    raise LabError("the lab needs a mounted cgroup2 file system")
