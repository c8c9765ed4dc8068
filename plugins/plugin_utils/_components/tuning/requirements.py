"""Refuses tuning that the GPUs do not allow, or that the rest of the stack would undo or suffer from."""

from ....module_utils._components._nvidia_driver import PERSISTENCED
from ....module_utils._gpu import _tuning_limits
from ....module_utils._gpu._tuning import COMPUTE_MODE, DEFAULT, EXCLUSIVE, VOLATILE, GpuState, Values
from ..._model.blockers import Blocker
from ..._model.plan import Host, Plan
from ..._model.roles import DEVICE_PLUGIN, DRA, DRIVER
from ..._model.settings import Settings
from ..._model.steps import Reboot, SetUnit, UnloadDriver
from ..dra import feature_gates
from ..mig.steps import SetLayout

# With these the DRA driver sets the compute mode for each claim.
GATES_THAT_SET_THE_MODE = ("MPSSupport", "TimeSlicingSettings")
# With these it gives one GPU to several pods.
GATES_THAT_SHARE = ("ConsumableShares", "DynamicMIG")
REMOVE_THE_MODE = f"Remove nvidia_tuning_{COMPUTE_MODE} for this host."


def require_to_fit_the_stack(host: Host, result: Plan, numbers: list[int], values: Values) -> None:
    """Hold the values for the GPUs with these numbers against the other settings. That takes no driver."""
    settings = host.settings
    is_volatile = any(values.get(name, DEFAULT) != DEFAULT for name in VOLATILE)
    if is_volatile and settings.wants(DRIVER) and not settings.nvidia_driver_persistence_enabled:
        message = "without persistence mode, a GPU loses its tuning when it is idle"
        raise Blocker("bad_tuning", message, "Set nvidia_driver_persistence_enabled: true.")
    if COMPUTE_MODE in values and (owner := _who_sets_the_mode(settings)):
        raise Blocker("bad_tuning", f"{owner} sets the compute mode itself", REMOVE_THE_MODE)
    if values.get(COMPUTE_MODE) != EXCLUSIVE:
        return
    if sharing := _what_shares_gpus(settings):
        raise Blocker("bad_tuning", f"{sharing} shares a GPU, and {EXCLUSIVE} admits one process", REMOVE_THE_MODE)
    mig_modes = _new_mig_modes(host, result)
    if split := [str(number) for number in numbers if mig_modes.get(number)]:
        message = f"nvidia_mig_layout splits GPU {', '.join(split)}, and MIG has no compute mode {EXCLUSIVE}"
        raise Blocker("bad_tuning", message, "Name only whole GPUs in nvidia_tuning_gpus, or remove the compute mode.")


def require_allowed(host: Host, result: Plan, gpus: list[GpuState], wanted: dict[str, Values]) -> None:
    """Hold the values against the GPUs, as the earlier roles' steps will leave them."""
    mig_modes = _new_mig_modes(host, result)
    for number, gpu in enumerate(gpus):
        later = gpu.copy()
        later["in_mig_mode"] = mig_modes.get(number, gpu["in_mig_mode"])
        later["is_persistent"] = gpu["is_persistent"] or _starts_persistenced(host, result)
        try:
            _tuning_limits.require_allowed(number, later, wanted.get(gpu["address"], {}))
        except _tuning_limits.NotAllowed as error:
            raise Blocker("bad_tuning", error.message, error.fix) from None


def reloads_driver(host: Host, result: Plan) -> bool:
    return result.has(host.scope, UnloadDriver) or result.has(host.scope, Reboot)


def _starts_persistenced(host: Host, result: Plan) -> bool:
    units = result.steps_of(SetUnit, host.scope)
    live = host.survey["services"].get(PERSISTENCED)
    keeps_running = bool(live and live["active"]) and not reloads_driver(host, result)
    return not keeps_running and any(step.name == PERSISTENCED and step.state == "started" for step in units)


def _new_mig_modes(host: Host, result: Plan) -> dict[int, bool]:
    entries = (entry for step in result.steps_of(SetLayout, host.scope) for entry in step.layout)
    return {number: bool(entry["profiles"]) for entry in entries for number in entry["gpus"]}


def _who_sets_the_mode(settings: Settings) -> str:
    if settings.wants(DEVICE_PLUGIN) and settings.nvidia_device_plugin_sharing == "mps":
        return "the device plugin's MPS daemon"
    return _dra_with(settings, GATES_THAT_SET_THE_MODE)


def _what_shares_gpus(settings: Settings) -> str:
    if settings.wants(DEVICE_PLUGIN) and settings.nvidia_device_plugin_sharing == "time_slicing":
        return "the device plugin's time-slicing"
    return _dra_with(settings, GATES_THAT_SHARE)


def _dra_with(settings: Settings, gates: tuple[str, ...]) -> str:
    turned_on = [gate for gate in gates if feature_gates.of(settings).get(gate)]
    return f"the DRA driver with {turned_on[0]}" if turned_on and settings.wants(DRA) else ""
