"""Plans tuning: what the GPUs get now, the unit that brings it back, and the record of what is ours."""

from dataclasses import replace

from ....module_utils._components._nvidia_tuning import TUNING, TUNING_RECORD
from ....module_utils._gpu import _tuning
from ....module_utils._gpu._tuning import CLOCKS, DEFAULT, ECC_MODE, GPU_CLOCKS, VOLATILE, GpuState, Values
from ..._model import changes, hardware
from ..._model.blockers import Blocker, LacksDriver
from ..._model.plan import Host, Plan
from ..._model.steps import Disruption, FileStep, Step, TaskStep
from . import record, requirements, unit
from .record import Record
from .steps import Tune, TuneAfterReboot, WriteFirst, WriteLast

ROLE = TUNING.role
# In MHz. The driver rounds a limit to a clock that the GPU has, and those are up to this far apart.
CLOCK_STEP = 15

# By address.
ByGpu = dict[str, Values]


def plan(host: Host, result: Plan) -> list[Step]:
    addresses = _addresses(host)
    earlier = record.stored(host, addresses)
    wanted = _wanted(host, result, addresses)
    # What we have set and is no longer wanted goes back to its default.
    merged = {address: earlier.defaults(address) | wanted.get(address, {}) for address in addresses}
    target = {address: values for address, values in merged.items() if values}
    if not target:
        return _files(host, Record())

    gpus = host.survey["tuning"]
    if isinstance(gpus, list):
        requirements.require_allowed(host, result, gpus, wanted)
        return _plan_for_known_gpus(host, result, gpus, earlier, wanted, target)
    is_unreadable = gpus and host.survey["driver"]["loaded_version"]
    if is_unreadable and not requirements.reloads_driver(host, result) and not host.settings.removes_driver:
        message = f"the GPUs' tuning cannot be read: {gpus}"
        raise Blocker("tuning_unreadable", message, "Run validate, and repair the host.")
    if not wanted:
        if earlier.ecc_before:
            result.notes.append("the ECC mode stays as it is, since no working driver could put it back")
        return _files(host, Record())
    if not result.driver_version:
        fix = "Run the nvidia_driver role first."
        result.set_aside[ROLE] = LacksDriver("no_driver", "tuning needs a loaded driver", fix)
        return []
    result.notes.append("the tuning is held against what the GPUs allow only once the driver is loaded")
    return _plan_for_unknown_gpus(host, earlier, wanted, target)


def _addresses(host: Host) -> list[str]:
    return [gpu["address"] for gpu in hardware.gpus_in_use(host.survey, host.settings)]


def _wanted(host: Host, result: Plan, addresses: list[str]) -> ByGpu:
    settings = host.settings
    values = {name: value for name in _tuning.NAMES if (value := settings.values[f"{ROLE}_{name}"])}
    if not values or not settings.wants(ROLE):
        return {}
    numbers = list(range(len(addresses))) if settings.nvidia_tuning_gpus == "all" else settings.nvidia_tuning_gpus
    if numbers and max(numbers) >= len(addresses):
        message = f"nvidia_tuning_gpus names GPU {max(numbers)}, and the host has GPUs 0 to {len(addresses) - 1}"
        raise Blocker("bad_tuning", message, "Change nvidia_tuning_gpus for this host.")
    requirements.require_to_fit_the_stack(host, result, numbers, values)
    return {addresses[number]: values for number in numbers}


def _plan_for_known_gpus(
    host: Host, result: Plan, gpus: list[GpuState], earlier: Record, wanted: ByGpu, target: ByGpu
) -> list[Step]:
    tuned = {gpu["address"]: gpu for gpu in gpus if gpu["address"] in target}
    final = _record_of(wanted, {address: gpu["ecc_in_effect"] for address, gpu in tuned.items()} | earlier.ecc_before)
    files = _files(host, final)
    differing = {address: _differing(gpu, target[address], earlier) for address, gpu in tuned.items()}
    if not any(differing.values()):
        if final.gpus and requirements.reloads_driver(host, result):
            # The unit has set it again by then, but hides its failures.
            return [_tune(Tune, host, "make sure of the tuning on the new driver", final.gpus), *files]
        return files

    needs_reboot = any(_has_other_ecc(gpu, target[address]) for address, gpu in tuned.items())
    before = {address: _before(gpu, target[address], earlier) for address, gpu in tuned.items()}
    undo: list[TaskStep] = [
        _tune(Tune, host, "restore the tuning", before),
        *unit.undo(host, unit.steps(host, final.gpus)),
        *(_reboot(host, before) if needs_reboot else []),
        changes.restore(host, ROLE, TUNING_RECORD, WriteLast),
    ]
    if host.settings.removes_driver:
        undo = []  # there may be no driver to take it, and its record would outlive an uninstall
    tune = _tune(Tune, host, _summary(host, differing), target)
    return [
        *_records_around(host, earlier.while_changing(target, final.ecc_before), final),
        replace(tune, disruption=Disruption.RELOAD, needs_idle_gpus=True, undo=tuple(undo)),
        *unit.steps(host, final.gpus),
        *(_reboot(host, target) if needs_reboot else []),
    ]


def _plan_for_unknown_gpus(host: Host, earlier: Record, wanted: ByGpu, target: ByGpu) -> list[Step]:
    """No driver has told what the GPUs have. So there is no undo, and another ECC mode is left to the next run."""
    # The change comes to its end only if the wanted ECC mode is in effect already.
    found = {address: values[ECC_MODE] for address, values in wanted.items() if ECC_MODE in values}
    final = _record_of(wanted, found | earlier.ecc_before)
    return [
        *_records_around(host, earlier.while_changing(target, {}), final),
        replace(_tune(Tune, host, _summary(host, target), target), if_ecc_differs="defer"),
        *unit.steps(host, final.gpus),
    ]


def _differing(gpu: GpuState, values: Values, earlier: Record) -> Values:
    def is_met(name: str, value: str) -> bool:
        if name in CLOCKS:
            is_recorded = earlier.is_finished and earlier.gpus.get(gpu["address"], {}).get(name) == value
            return is_recorded and not (name == GPU_CLOCKS and _runs_above(gpu, value))
        if name == ECC_MODE and _has_other_ecc(gpu, values):
            return False
        return _tuning.has(gpu, name, value)

    return {name: value for name, value in values.items() if not is_met(name, value)}


def _runs_above(gpu: GpuState, clocks: str) -> bool:
    """This is the only sign that the limits are gone. A GPU that is idle or hot runs below them anyway."""
    return clocks != DEFAULT and gpu["gpu_clock"] > int(clocks.split(",")[1]) + CLOCK_STEP


def _has_other_ecc(gpu: GpuState, values: Values) -> bool:
    return ECC_MODE in values and values[ECC_MODE] != gpu["ecc_in_effect"]


def _before(gpu: GpuState, values: Values, earlier: Record) -> Values:
    """Return what the GPU has now of the settings in `values`."""
    recorded = earlier.gpus.get(gpu["address"], {})
    now = gpu["values"] | {name: recorded.get(name, DEFAULT) for name in CLOCKS}
    if _has_other_ecc(gpu, values):
        now[ECC_MODE] = gpu["ecc_in_effect"]
    return {name: now[name] for name in values if now.get(name)}


def _record_of(wanted: ByGpu, ecc_before: dict[str, str]) -> Record:
    volatile = {address: {name: each[name] for name in VOLATILE if name in each} for address, each in wanted.items()}
    return Record(
        gpus={address: values for address, values in volatile.items() if values},
        ecc_before={address: ecc_before[address] for address, values in wanted.items() if ECC_MODE in values},
    )


def _files(host: Host, final: Record) -> list[Step]:
    """Plan the unit and the record, where no GPU has to change."""
    steps = unit.steps(host, final.gpus)
    if final.text() != host.survey["files"].get(TUNING_RECORD):
        steps.append(_write_record(WriteLast, host, final))
    return steps


def _records_around(host: Host, meanwhile: Record, final: Record) -> list[Step]:
    first = replace(_write_record(WriteFirst, host, meanwhile), summary=f"note the change in {TUNING_RECORD}", diff="")
    return [first, _write_record(WriteLast, host, final)]


def _write_record(kind: type[FileStep], host: Host, new: Record) -> FileStep:
    text = new.text()
    return kind(
        role=ROLE,
        summary=f"{'write' if text else 'delete'} {TUNING_RECORD}",
        diff=changes.diff(TUNING_RECORD, host.survey["files"].get(TUNING_RECORD, ""), text or "", context=3),
        path=TUNING_RECORD,
        content=text,
    )


def _reboot(host: Host, gpus: ByGpu) -> list[TaskStep]:
    has_module = any(host.survey["driver"]["modules"].values())
    confirm = _tune(TuneAfterReboot, host, "make sure of the tuning after the reboot", gpus)
    return [
        changes.reboot(ROLE, "the ECC mode changes", check_module=has_module),
        replace(confirm, if_ecc_differs="fail"),
    ]


def _tune(kind: type[Tune], host: Host, summary: str, gpus: ByGpu) -> Tune:
    return kind(
        role=ROLE,
        summary=summary,
        gpus=gpus,
        if_ecc_differs="request",
        services=host.settings.users_gpu_units,
        driver_root=host.settings.nvidia_driver_root,
    )


def _summary(host: Host, gpus: ByGpu) -> str:
    numbers_by_text: dict[str, list[str]] = {}
    for number, address in enumerate(_addresses(host)):
        values = gpus.get(address, {})
        parts = [
            f"{title} {_tuning.describe(name, values[name])}"
            for name, title in _tuning.TITLES.items()
            if name in values
        ]
        if parts:
            numbers_by_text.setdefault(", ".join(parts), []).append(str(number))
    return "; ".join(f"give GPU {', '.join(numbers)} the {text}" for text, numbers in numbers_by_text.items())
