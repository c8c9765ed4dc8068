"""What the units share that run at boot, before the GPUs get any work."""

from pathlib import Path
from types import ModuleType

from ...module_utils._components._footprints import SLURMD
from ...module_utils._components._registry import MONITORS
from ...module_utils._runtimes._cdi import REFRESH_UNIT
from .._model.changes import HEADER
from .._model.settings import Settings

KUBELETS = (
    *("kubelet.service", "k3s.service", "k3s-agent.service", "rke2-server.service", "rke2-agent.service"),
    "snap.microk8s.daemon-kubelite.service",
)
# What brings jobs to the node, and all that finds GPUs only when it starts.
SCHEDULERS = (*KUBELETS, SLURMD)
CONSUMERS = (REFRESH_UNIT, *MONITORS, *KUBELETS, "docker.service", SLURMD)


def head(description: str, *after: str) -> str:
    """Return the text of such a unit, up to its commands."""
    earlier = ("systemd-modules-load.service", "nvidia-persistenced.service", "nvidia-fabricmanager.service", *after)
    return f"""\
[Unit]
Description={description}
After={" ".join(earlier)}
Before={" ".join(CONSUMERS)}

[Install]
WantedBy=multi-user.target

[Service]
Type=oneshot
TimeoutStartSec=900
# A GPU that fails does not hold up the others.
"""


def smi_lines(settings: Settings, commands: list[list[str]]) -> str:
    """Return a line for each call of nvidia-smi. systemd goes on after one that fails."""
    root = settings.nvidia_driver_root.rstrip("/")
    smi = f'"{root}/bin/nvidia-smi"'.replace("%", "%%") if root else "nvidia-smi"
    return "".join(f"ExecStart=-{smi} {' '.join(arguments)}\n" for arguments in commands)


def program(module: ModuleType) -> str:
    """Return the copy of a module that a unit runs. The module may import only the standard library."""
    return HEADER + Path(str(module.__file__)).read_text(encoding="utf-8")


def python_line(python: str, *arguments: str) -> str:
    """Return the line that runs such a program. -IS keeps the host's other Python packages out of it."""
    return f'ExecStart="{python.replace("%", "%%")}" -IS {" ".join(arguments)}'
