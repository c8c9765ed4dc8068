"""Loads and unloads the kernel modules in order, together with NVIDIA's daemons."""

from __future__ import annotations

from collections.abc import Sequence

from . import _driver, _systemd
from ._process import HostError, check, run

LOAD_ORDER = ("nvidia", "nvidia_uvm", "nvidia_modeset")
UNLOAD_ORDER = (
    "nvidia_drm",
    "nvidia_modeset",
    "nvidia_uvm",
    "nvidia_peermem",
    "nvidia_fs",
    "nvidia_vgpu_vfio",
    "gdrdrv",
    "nvidia",
)
# Initialising eight GPUs takes minutes on some systems.
TIMEOUT = 600


class InUse(HostError):
    def __init__(self, holders: list[_driver.Holder]) -> None:
        super().__init__(f"the driver is held by {', '.join(map(_driver.name_holder, holders))}")
        self.holders = holders


def missing_modules() -> list[str]:
    return [module for module in LOAD_ORDER if not _driver.is_loaded(module)]


def refuse_if_held(services: Sequence[str]) -> None:
    holders = [holder for holder in _driver.holders() if holder["unit"] not in services]
    if holders:
        raise InUse(holders)


def unload(services: Sequence[str]) -> list[str]:
    """Returns the services that it stopped. If a module will not go, everything is put back."""
    refuse_if_held(services)
    active = [name for name, unit in _systemd.units(services).items() if unit["active"]]
    loaded = [module for module in UNLOAD_ORDER if _driver.is_loaded(module)]
    try:
        for service in reversed(active):
            check(["systemctl", "stop", service], TIMEOUT)
        for module in loaded:
            # modprobe takes unused dependencies along.
            if _driver.is_loaded(module):
                check(["modprobe", "-r", module], TIMEOUT)
    except HostError:
        for module in reversed(loaded):
            run(["modprobe", module], TIMEOUT)
        for service in active:
            run(["systemctl", "start", service], TIMEOUT)
        refuse_if_held(services)
        raise
    return active


def load(services: Sequence[str], also_start: Sequence[str]) -> None:
    """Load the modules, then start the services that a boot would start."""
    if _driver.is_loaded("nouveau") and run(["modprobe", "-r", "nouveau"], TIMEOUT).code != 0:
        raise HostError("nouveau is in use and holds the GPUs; reboot the host so that it stays unloaded")
    for module in missing_modules():
        check(["modprobe", module], TIMEOUT)
    for name, unit in _systemd.units(services).items():
        if not unit["active"] and (unit["enabled"] or name in also_start):
            check(["systemctl", "start", name], TIMEOUT)
