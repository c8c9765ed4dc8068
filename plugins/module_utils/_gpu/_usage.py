"""Which GPUs and MIG instances belong to a job: those that one has open, and those that one was given."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from .._system._files import read
from . import _smi

PROCESSES = Path("/proc")


def in_use(gpus: list[_smi.Gpu], allocated: Collection[str], unnamed: int) -> set[str]:
    """Return their UUIDs. Jobs have the `allocated` ones, and `unnamed` more of which nobody says which they are."""
    devices = [(gpu, device) for gpu in gpus for device in gpu.instances or [gpu]]
    opened = {device.uuid for _, device in devices if device.is_busy}
    if unnamed > len(opened) or _has_a_slurm_job():
        return {device.uuid for _, device in devices}  # any that looks idle may be the job's
    # A MIG instance that is made on demand is allocated under the UUID of its GPU.
    return opened | {device.uuid for gpu, device in devices if device.uuid in allocated or gpu.uuid in allocated}


def _has_a_slurm_job() -> bool:
    """Slurm runs each step of a job under a slurmstepd. With cgroup v2 one more, `infinity`, is always there."""
    steps = (process for process in PROCESSES.glob("[0-9]*") if read(process / "comm").strip() == "slurmstepd")
    return any("infinity" not in read(process / "cmdline") for process in steps)
