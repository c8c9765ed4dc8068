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

HINTS = {
    "Key was rejected": "Secure Boot does not trust the key that signed it",
    "peermem': Invalid argument": "it works only if MLNX_OFED or DOCA was installed when the driver was built",
}


class InUse(HostError):
    def __init__(self, holders: list[_driver.Holder]) -> None:
        super().__init__(f"the driver is held by {', '.join(map(_driver.name_holder, holders))}")
        self.holders = holders


def missing_modules(extra: Sequence[str]) -> list[str]:
    return [module for module in (*LOAD_ORDER, *extra) if not _driver.is_loaded(module)]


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


def load(extra_modules: Sequence[str]) -> None:
    if _driver.is_loaded("nouveau") and run(["modprobe", "-r", "nouveau"], TIMEOUT).code != 0:
        raise HostError("nouveau is in use and holds the GPUs; reboot the host so that it stays unloaded")
    for module in missing_modules(extra_modules):
        done = run(["modprobe", module], TIMEOUT)
        if done.code != 0:
            hints = [hint for sign, hint in HINTS.items() if sign in done.stderr]
            raise HostError("; ".join([f"{module} does not load: {done.explain()}", *hints]))


def start(services: Sequence[str], were_running: Sequence[str]) -> tuple[list[str], list[str]]:
    """Start the services that a boot would. Returns those that started, and why the others did not.

    Images often enable Fabric Manager or IMEX on hosts where it cannot run, so that is no failure.
    """
    started, faults = [], []
    for name, unit in _systemd.units(services).items():
        if not unit["active"] and (unit["enabled"] or name in were_running):
            done = run(["systemctl", "start", name], TIMEOUT)
            if done.code == 0:
                started.append(name)
            else:
                faults.append(f"{name} did not start: {done.explain()}")
    return started, faults
