"""Plans MIG: the layout now, and the unit that brings it back at each boot."""

import json
import re
from collections.abc import Iterable
from dataclasses import replace

from ....module_utils._components._nvidia_mig import MIG_AT_BOOT
from ....module_utils._gpu import _mig, _mig_layouts
from ....module_utils._gpu._mig_layouts import Counts, LayoutError
from ....module_utils._system import _systemd
from ....module_utils._system._files import STATE_DIRECTORY
from ..._model import changes, hardware
from ..._model.blockers import Blocker, LacksDriver
from ..._model.plan import Host, Plan
from ..._model.roles import MIG
from ..._model.steps import Disruption, Step, TaskStep
from .. import boot_units
from .steps import SetLayout, SetLayoutAfterReboot

UNIT_PATH = _systemd.unit_path(MIG_AT_BOOT)
# The GPUs whose mode we are turning on, until the unit names them. A mode that stays pending ends the run before that.
CLAIM_PATH = f"{STATE_DIRECTORY}/nvidia_mig_pending.json"
UNIT = boot_units.head("Create the MIG instances, which outlive neither a boot nor a reload of the driver")


def plan(host: Host, result: Plan) -> list[Step]:
    gpus = _gpus(host)
    # A GPU that no entry names is left alone, unless it was we who split it.
    ours = set(re.findall(r"-i (\S+) -mig 1", host.survey["files"].get(UNIT_PATH, ""))) | _claimed(host)
    layout: dict[int, Counts] = {number: {} for number, gpu in enumerate(gpus) if gpu["address"] in ours}
    try:
        layout |= _wanted(host, len(gpus))
        instances = {number: _mig.arrangement(number, gpus[number], counts) for number, counts in layout.items()}
    except LayoutError as error:
        raise Blocker("bad_mig_layout", str(error), "Change nvidia_mig_layout for this host.") from None
    if not result.driver_version and host.settings.wants(MIG):
        fix = "Run the nvidia_driver role first."
        result.set_aside[MIG] = LacksDriver("no_driver", "MIG needs a loaded driver", fix)
        return []
    at_boot = _at_boot(host, {gpus[number]["address"]: names for number, names in instances.items() if names})
    differing = {number: counts for number, counts in layout.items() if not _mig.matches(gpus[number], counts)}
    return _change(host, gpus, differing, at_boot) if differing and result.driver_version else at_boot


def _at_boot(host: Host, instances: dict[str, list[str]]) -> list[Step]:
    """Plan the unit. It is put back only along with the layout, so these steps have no undo of their own."""
    steps: list[Step] = []
    if unit := _unit(host, instances):
        steps += changes.write_for_good(host, MIG, {UNIT_PATH: unit})
        steps += changes.service(host, MIG, MIG_AT_BOOT, None, steps)
    else:
        steps += changes.disabled_services(host, MIG, [MIG_AT_BOOT])
        steps += changes.clean_up(host, MIG, {UNIT_PATH: None})
    return [*steps, *changes.clean_up(host, MIG, {CLAIM_PATH: None})]


def _claimed(host: Host) -> set[str]:
    return set(re.findall(r'"([\da-f]+:[\da-f:.]+)"', host.survey["files"].get(CLAIM_PATH, "")))


def _undo(host: Host, gpus: list[_mig.GpuState], numbers: Iterable[int]) -> tuple[TaskStep, ...]:
    if not isinstance(host.survey["mig"], list):
        return ()  # no driver has told what the layout was
    earlier = {number: gpus[number]["gpu_instances"] for number in numbers}
    files = (changes.restore(host, MIG, path) for path in (UNIT_PATH, CLAIM_PATH))
    return _step(SetLayout, host, "restore the layout", earlier), *files


def _wanted(host: Host, gpu_count: int) -> dict[int, Counts]:
    try:
        return _mig_layouts.by_gpu(host.settings.nvidia_mig_layout, gpu_count) if host.settings.wants(MIG) else {}
    except LayoutError as error:
        raise LayoutError(f"nvidia_mig_layout {error}") from None


def _gpus(host: Host) -> list[_mig.GpuState]:
    """Return the GPUs as the driver describes them or, until it is there and works, as their PCI IDs suggest."""
    state, driver = host.survey["mig"], host.survey["driver"]
    if isinstance(state, list):
        return state
    if state and driver["loaded_version"] == driver["library_version"]:
        raise Blocker("mig_unreadable", f"the MIG state cannot be read: {state}", "Run validate, and repair the host.")
    return [
        {
            "address": gpu["address"],
            "capable": not hardware.lacks_mig(gpu["device_id"]),
            "enabled": False,
            "pending": False,
            "instances": {},
            "gpu_instances": {},
            "uuids": [],
            "profiles": _mig_layouts.KNOWN_PROFILES.get(gpu["device_id"], {}),
        }
        for gpu in hardware.gpus_in_use(host.survey, host.settings)
    ]


def _change(host: Host, gpus: list[_mig.GpuState], layout: dict[int, Counts], at_boot: list[Step]) -> list[Step]:
    numbers_by_layout: dict[str, list[str]] = {}
    for number, counts in layout.items():
        numbers_by_layout.setdefault(_mig_layouts.describe(counts), []).append(str(number))
    summary = "; ".join(f"give GPU {', '.join(numbers)} {what}" for what, numbers in numbers_by_layout.items())
    cost = Disruption.RELOAD if host.survey["driver"]["loaded_version"] else Disruption.NONE
    is_pending = any(_is_pending(gpus[number], bool(counts)) for number, counts in layout.items())
    step = _step(SetLayoutAfterReboot if is_pending else SetLayout, host, summary, layout)
    step = replace(step, disruption=cost, undo=_undo(host, gpus, layout))
    if is_pending:
        has_module = any(host.survey["driver"]["modules"].values())
        return [*at_boot, changes.reboot(MIG, "the MIG mode is pending", check_module=has_module), step]
    if new := {gpus[number]["address"] for number, counts in layout.items() if counts and not gpus[number]["enabled"]}:
        claim = json.dumps({"format": 1, "gpus": sorted(new | _claimed(host))}) + "\n"
        step = replace(step, files_first=[{"path": CLAIM_PATH, "content": claim}])
        if CLAIM_PATH not in host.survey["files"]:
            at_boot = [*at_boot, changes.delete(MIG, CLAIM_PATH)]
    return [step, *at_boot]


def _is_pending(gpu: _mig.GpuState, mode: bool) -> bool:
    return gpu["pending"] == mode and gpu["enabled"] != mode


def _step(kind: type[SetLayout], host: Host, summary: str, layout: dict[int, Counts]) -> SetLayout:
    return kind(
        role=MIG,
        summary=summary,
        layout=[{"gpus": [number], "profiles": counts} for number, counts in layout.items()],
        files_first=[],
        services=host.settings.users_gpu_units,
        driver_root=host.settings.nvidia_driver_root,
    )


def _unit(host: Host, instances: dict[str, list[str]]) -> str | None:
    commands = [
        arguments
        for address, names in instances.items()
        for arguments in (_mig.mode_arguments(address, enabled=True), _mig.create_arguments(address, names))
    ]
    lines = boot_units.smi_lines(host.settings, commands)
    return changes.HEADER + UNIT + lines if lines else None
