"""The files that bring the manager, the virtual functions and the vGPUs back at each boot."""

import json

from ....module_utils._components._nvidia_vgpu import MANAGER_AT_BOOT, PROGRAM, VGPUS_AT_BOOT
from ....module_utils._gpu import _vgpus
from ....module_utils._gpu._vgpu_manager import DAEMON, LAYOUT, MODULES, READS_TYPES
from ....module_utils._system._systemd import unit_path
from ..._model.changes import HEADER, Files
from .. import boot_units
from .steps import Layout

PATHS = (LAYOUT, PROGRAM, MANAGER_AT_BOOT, unit_path(VGPUS_AT_BOOT))
# They start guests, or a device plugin, which looks for vGPUs only once.
CONSUMERS = (*boot_units.KUBELETS, "libvirtd.service", "virtqemud.service", "libvirt-guests.service")


def files(layout: Layout, python: str) -> Files:
    unit = f"""\
[Unit]
Description=Create the vGPUs, which do not outlive a boot
Wants={READS_TYPES} {DAEMON}
After=systemd-modules-load.service {READS_TYPES} {DAEMON}
Before={" ".join(CONSUMERS)}

[Install]
WantedBy=multi-user.target

[Service]
Type=oneshot
TimeoutStartSec=900
{boot_units.python_line(python, PROGRAM, LAYOUT)}
"""
    return {
        LAYOUT: json.dumps({"format": 1, "gpus": layout}, indent=1, sort_keys=True) + "\n",
        PROGRAM: boot_units.program(_vgpus),
        MANAGER_AT_BOOT: HEADER + "".join(f"{module}\n" for module in MODULES),
        unit_path(VGPUS_AT_BOOT): HEADER + unit,
    }
