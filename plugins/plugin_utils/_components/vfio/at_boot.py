"""The files that bind our devices to VFIO again at each boot."""

from ....module_utils._components._nvidia_vfio import BINDING_AT_BOOT, PROGRAM
from ....module_utils._gpu import _pci_binding, _vfio
from ....module_utils._system._systemd import unit_path
from ..._model.changes import HEADER, Files
from .. import boot_units

PATHS = (PROGRAM, unit_path(BINDING_AT_BOOT))


def files(python: str) -> Files:
    """It runs before every ordinary service, so that none can have a GPU open yet, or miss one."""
    unit = f"""\
[Unit]
Description=Bind GPUs to VFIO, which does not outlive a boot
DefaultDependencies=no
After=sysinit.target
Before=basic.target
ConditionPathExists={_vfio.RECORD}
RequiresMountsFor={_vfio.RECORD} {PROGRAM}

[Install]
WantedBy=basic.target

[Service]
Type=oneshot
TimeoutStartSec=300
{boot_units.python_line(python, PROGRAM, _vfio.RECORD)}
"""
    return {PROGRAM: boot_units.program(_pci_binding), unit_path(BINDING_AT_BOOT): HEADER + unit}
