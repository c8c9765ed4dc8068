"""Plans the driver: its packages and files in order, and whether the modules must be loaded or reloaded."""

from ...module_utils import _proof
from ...module_utils._driver import SETUP_JOBS
from ...module_utils._versions import branch
from .._names import CLUSTER_ROLES, DRIVER
from . import changes, driver_packages, driver_setup, hardware, packages, records, secure_boot, wishes
from .model import Disruption, Host, Obstacle, Plan, Step

REMOVE_RUNFILE = Step(DRIVER, "prepare", "remove the runfile install", arguments=["nvidia-uninstall", "--silent"])


def plan(host: Host, result: Plan) -> None:
    wish = driver_packages.wish(host)
    if host.settings.removes_driver:
        _plan_removal(host, result, wish)
        return
    driver = host.survey["driver"]
    loaded = driver["loaded_version"]
    installation = packages.plan(host, result, wish, Disruption.RELOAD if loaded else Disruption.NONE)
    record, steps, replaced = installation.record, installation.steps, installation.replaces
    hardware.refuse_if_too_old(hardware.of(host), record.version)
    files = driver_setup.files(host, branch(record.version))
    steps += changes.files(host, DRIVER, files)
    new_options = driver_setup.options_change(host, files)
    if new_options and loaded and not records.stored(host, DRIVER):
        new_options = False  # adopting disturbs nothing
        result.notes.append("the module options take effect at the next reload or reboot")
    reload = bool(loaded) and (loaded != record.version or replaced or new_options or driver["runfile"])

    if driver["runfile"]:
        steps.insert(0, REMOVE_RUNFILE)
    steps += _build(host, record, replaced) + _initramfs(host, steps, "file")
    if host.settings.bakes_image:
        if reload:
            fix = "Set nvidia_driver_activate: true, or unload the driver first."
            raise Obstacle("driver_loaded", f"driver {loaded} is loaded, and would not match what is installed", fix)
    else:
        # What cannot be unloaded is replaced on disk, and leaves with a reboot.
        unload = [_unload(host)] if reload and not driver["pinned_by"] else []
        steps = unload + steps + _load(host, record, whole=reload or not loaded)
    if record.choices["modules"] == "dkms" and any(step.action == "build" or step.details.get("to") for step in steps):
        secure_boot.require_enrolled_key(host)
    result.steps += steps + driver_setup.services(host, steps)
    if not driver["runfile"] and (undo := packages.rollback(host, wish, steps)):
        undo += [step for step in steps if step.action in ("finish", "unload") or (step.action == "reboot" and reload)]
        result.rollbacks[DRIVER] = [*undo, _load_again(host)] if reload else undo
    if DRIVER in host.scope.selected and not host.settings.bakes_image:
        result.driver_version = record.version


def _plan_removal(host: Host, result: Plan, wish: wishes.Wish) -> None:
    driver = host.survey["driver"]
    runfile = driver["runfile"] and host.settings["nvidia_driver_adopt"]
    if not wish.current and not runfile:
        if driver["loaded_version"] or driver["library_version"]:
            result.notes.append("the host's driver stays, since we did not install it; adopt it to remove it")
        return
    steps = [_unload(host)] if driver["loaded_version"] else []
    if host.node and any(map(host.node.runs, CLUSTER_ROLES)):
        steps.append(Step(DRIVER, "remove_pods", "take our pods off the Node", Disruption.RELOAD))
    steps += driver_setup.disable_services(host)
    if runfile:
        steps.append(REMOVE_RUNFILE)
    steps += packages.plan_removal(host, wish, driver_setup.own_files(host), Disruption.NONE)
    steps.append(changes.delete(DRIVER, _proof.PATH))
    result.steps += steps + _initramfs(host, steps, "cleanup")
    if DRIVER in host.scope.selected:
        result.driver_version = ""


def _unload(host: Host) -> Step:
    summary = f"unload the driver {host.survey['driver']['loaded_version']}"
    return Step(DRIVER, "unload", summary, Disruption.RELOAD, driver_setup.own_units(host))


def _build(host: Host, record: records.Record, replaced: bool) -> list[Step]:
    if not replaced and not driver_packages.unbuilt(host, record.version):
        return []
    kernels = driver_packages.kernels(host)
    summary = f"make sure of the module for the kernel {' and '.join(kernels)}"
    return [Step(DRIVER, "build", summary, arguments={"version": record.version, "kernels": kernels})]


def _initramfs(host: Host, steps: list[Step], action: str) -> list[Step]:
    """It holds a copy of modprobe.d, and may load nouveau before the root file system is there."""
    command = host.survey["initramfs_command"]
    stale = any(step.action == action and step.arguments["path"].startswith("/etc/modprobe.d/") for step in steps)
    nouveau = "nouveau" in host.survey["driver"]["other_modules"] and not host.settings.bakes_image
    stale = stale or (action == "file" and (nouveau or host.survey["initramfs_stale"]))
    return [Step(DRIVER, "finish", "rebuild the initramfs", arguments=command)] if command and stale else []


def _load_again(host: Host) -> Step:
    """Nothing may fail on the way back, so the extra modules are restored, not required."""
    driver, arguments = host.survey["driver"], driver_setup.load_arguments(host)
    arguments["modules"] = []
    if driver["pinned_by"]:
        arguments["restore"] = []
    return Step(DRIVER, "load", f"load the driver {driver['loaded_version']}", arguments=arguments)


def _load(host: Host, record: records.Record, *, whole: bool) -> list[Step]:
    driver, arguments = host.survey["driver"], driver_setup.load_arguments(host)
    if not whole:
        # The MIG instances are still there.
        arguments["restore"] = [name for name in arguments["restore"] if name not in SETUP_JOBS]
        missing = [module for module in arguments["modules"] if module not in driver["other_modules"]]
        return [Step(DRIVER, "load", f"load {', '.join(missing)}", arguments=arguments)] if missing else []
    load = Step(DRIVER, "load", f"load the driver {record.version}", arguments=arguments)
    holding = ["nouveau"] if driver["nouveau_in_use"] else driver["pinned_by"]
    if not holding:
        return [load]
    arguments["restore"] = []  # the boot has seen to that
    return [changes.reboot(DRIVER, f"{', '.join(holding)} is in use and cannot be unloaded", check_module=True), load]
