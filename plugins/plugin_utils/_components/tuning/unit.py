"""The unit that sets the tuning again at boot and after a reload, and the steps that bring it."""

from dataclasses import replace

from ....module_utils._components._nvidia_mig import MIG_AT_BOOT
from ....module_utils._components._nvidia_tuning import TUNING, TUNING_AT_BOOT
from ....module_utils._gpu import _tuning
from ....module_utils._system import _systemd
from ..._model import changes
from ..._model.plan import Host
from ..._model.steps import SetUnit, Step, StopUnitFirst, TaskStep
from .. import boot_units
from .steps import WriteFirst

ROLE = TUNING.role
PATH = _systemd.unit_path(TUNING_AT_BOOT)
HEAD = boot_units.head("Tune the GPUs, whose limits outlive neither a boot nor a reload of the driver", MIG_AT_BOOT)


def steps(host: Host, gpus: dict[str, _tuning.Values]) -> list[Step]:
    """Plan the unit for these volatile settings, or its removal if they are all defaults."""
    commands = [
        _tuning.arguments(address, name, value)
        for address, values in gpus.items()
        for name, value in values.items()
        if value != _tuning.DEFAULT
    ]
    if not commands:
        return [*changes.disabled_services(host, ROLE, [TUNING_AT_BOOT]), *changes.clean_up(host, ROLE, {PATH: None})]
    text = changes.HEADER + HEAD + boot_units.smi_lines(host.settings, commands)
    written = changes.write_for_good(host, ROLE, {PATH: text})
    return [*written, *changes.service(host, ROLE, TUNING_AT_BOOT, None, written)]


def undo(host: Host, planned: list[Step]) -> list[TaskStep]:
    """Return the steps that take the `planned` ones back, whether those have run or not."""
    if not planned:
        return []
    if PATH in host.survey["files"]:
        enable = SetUnit(role=ROLE, summary=f"enable {TUNING_AT_BOOT}", name=TUNING_AT_BOOT, enabled=True)
        return [changes.restore(host, ROLE, PATH), replace(enable, daemon_reload=True)]
    return [
        # systemd cannot disable a unit that has no file, and the change may have ended before it wrote one.
        WriteFirst(role=ROLE, summary=f"write {PATH}", path=PATH, content=f"{changes.HEADER}{HEAD}ExecStart=true\n"),
        StopUnitFirst(role=ROLE, summary=f"disable {TUNING_AT_BOOT}", name=TUNING_AT_BOOT, enabled=False),
        changes.delete(ROLE, PATH),
    ]
