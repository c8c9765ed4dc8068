"""Holds tuning against what a GPU allows. Planning does so, and so does the host, where there was no driver to ask."""

from __future__ import annotations

from .._system._process import HostError
from ._tuning import (
    CLOCKS,
    DEFAULT,
    EXCLUSIVE,
    GPU_CLOCKS,
    MEMORY_CLOCKS,
    POWER_LIMIT,
    TITLES,
    UNITS,
    VOLATILE,
    GpuState,
    Values,
    describe,
)

# These list their clocks, and cannot lock them. Hopper locks its memory clock only across a reload of the driver.
CANNOT_LOCK = {
    GPU_CLOCKS: ("Kepler", "Maxwell", "Pascal"),
    MEMORY_CLOCKS: ("Kepler", "Maxwell", "Pascal", "Volta", "Turing", "Hopper"),
}


class NotAllowed(HostError):
    def __init__(self, message: str, fix: str) -> None:
        super().__init__(f"{message}. {fix}")
        self.message, self.fix = message, fix


def require_allowed(number: int, gpu: GpuState, values: Values) -> None:
    which = f"GPU {number} ({gpu['product']})"
    for name, value in values.items():
        if value == DEFAULT:
            continue
        setting = f"nvidia_tuning_{name}"
        leave_out = f"Remove {setting} for this host, or leave the GPU out of nvidia_tuning_gpus."
        if not _can_set(gpu, name):
            raise NotAllowed(f"the {TITLES[name]} of {which} cannot be set", leave_out)
        if name in UNITS and not _is_in_range(gpu, name, value):
            allowed = describe(name, ",".join(f"{limit:g}" for limit in gpu["ranges"][name]))
            message = f"{setting} is {describe(name, value)}, and {which} allows {allowed}"
            raise NotAllowed(message, f"Set {setting} within that range for this host.")
        if value == EXCLUSIVE and gpu["in_mig_mode"]:
            raise NotAllowed(f"{which} cannot have the compute mode {EXCLUSIVE} in MIG mode", leave_out)
        if name in VOLATILE and not gpu["is_persistent"]:
            message = f"persistence mode is off on {which}, so it would lose its {TITLES[name]} when it is idle"
            fix = "Have nvidia-persistenced run with persistence mode on, or run nvidia-smi -pm 1 at each boot."
            raise NotAllowed(message, fix)


def _can_set(gpu: GpuState, name: str) -> bool:
    if name in CLOCKS:
        return name in gpu["ranges"] and gpu["architecture"] not in CANNOT_LOCK[name]
    if name == POWER_LIMIT:
        return name in gpu["ranges"] and name in gpu["values"]
    return name in gpu["values"]


def _is_in_range(gpu: GpuState, name: str, value: str) -> bool:
    least, most = gpu["ranges"][name]
    # A lowest clock of 0 is the usual way to ask for no lower limit.
    return all(least <= float(number) <= most for number in value.split(",") if number != "0")
