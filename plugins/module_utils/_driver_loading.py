"""Loads and unloads the kernel modules in order, together with NVIDIA's daemons."""

from __future__ import annotations

from collections.abc import Sequence

from . import _driver, _systemd
from ._process import HostError, check, run

LOAD_ORDER = ("nvidia", "nvidia_uvm", "nvidia_modeset")
UNLOAD_ORDER = (*_driver.ADD_ON_MODULES, *reversed(LOAD_ORDER))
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
    """Returns the add-on modules and services that it took away. If a module will not go, all is put back."""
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
    return [module for module in loaded if module in _driver.ADD_ON_MODULES] + active


def load(extra_modules: Sequence[str]) -> None:
    if _driver.is_loaded("nouveau") and run(["modprobe", "-r", "nouveau"], TIMEOUT).code != 0:
        raise HostError("nouveau is in use and holds the GPUs; reboot the host so that it stays unloaded")
    for module in missing_modules(extra_modules):
        done = run(["modprobe", module], TIMEOUT)
        if done.code != 0:
            hints = [hint for sign, hint in HINTS.items() if sign in done.stderr]
            raise HostError("; ".join([f"{module} does not load: {done.explain()}", *hints]))


def restore(services: Sequence[str], earlier: Sequence[str]) -> tuple[bool, list[str]]:
    """Bring back the modules and services in `earlier`, and start the services that a boot would.

    Returns whether anything came up, and why the rest did not. That is no failure: an add-on module may need a rebuild
    that is not ours to do, and images often enable Fabric Manager or IMEX on hosts where it cannot run.
    """
    commands = [["modprobe", name] for name in earlier if "." not in name and not _driver.is_loaded(name)]
    for name, unit in _systemd.units(services).items():
        if not unit["active"] and not unit["masked"] and (unit["enabled"] or name in earlier):
            commands.append(["systemctl", "start", name])
    results = [(command[-1], run(command, TIMEOUT)) for command in commands]
    faults = [f"{name} did not come back: {done.explain()}" for name, done in results if done.code != 0]
    return len(faults) < len(results), faults
