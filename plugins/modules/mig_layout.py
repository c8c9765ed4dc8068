#!/usr/bin/python
# Copyright (c) 2026 The gpufleet.stack authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: mig_layout
short_description: Bring a host's GPUs to a MIG layout
version_added: 0.2.0
description:
  - Checks the layout against each GPU's profiles and capacity, and leaves a GPU that already matches alone.
  - It stops DCGM around the change, and refreshes the CDI spec afterwards. It never takes a GPU from a job.
  - Instances do not outlive a reboot. The role C(nvidia_mig) adds the unit that brings them back.
author: The gpufleet.stack authors (!UNKNOWN)
extends_documentation_fragment:
  - gpufleet.stack._attributes
  - gpufleet.stack._options.driver_root
attributes:
  diff_mode:
    support: full
options:
  layout:
    description:
      - A mapping from profile to count for every GPU, or a list of entries with C(gpus) and C(profiles).
      - An entry with no profiles turns MIG off. A GPU that is in no entry is left as it is.
    type: raw
    required: true
  services:
    description: More systemd units that hold the GPUs and may be stopped around the change, beside DCGM's.
    type: list
    elements: str
    default: []
"""

EXAMPLES = r"""
- name: Split two GPUs, and keep the others whole
  gpufleet.stack.mig_layout:
    layout:
      - gpus: [0, 1]
        profiles: {3g.40gb: 1, 2g.20gb: 2}
      - gpus: all
        profiles: {}
"""

RETURN = r"""
gpus:
  description: The numbers of the GPUs that did not match.
  returned: success
  type: list
  elements: int
reboot_required:
  description: The mode is pending, as on an A100 in a virtual machine. Reboot, and run the task again.
  returned: when that is why it fails
  type: bool
holders:
  description: The jobs on those GPUs, with C(pid), C(name), C(unit) and C(pod_uid).
  returned: when they prevent the change
  type: list
  elements: dict
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._components import _registry
from ..module_utils._components._nvidia_tuning import TUNING_AT_BOOT
from ..module_utils._gpu import _driver, _driver_loading, _mig, _mig_layouts
from ..module_utils._runtimes import _cdi
from ..module_utils._system import _systemd
from ..module_utils._system._process import HostError

TIMEOUT = 120


def converge(module: AnsibleModule) -> None:
    root, entries = module.params["driver_root"], _mig_layouts.parse(module.params["layout"])
    if not _driver.loaded_version():
        raise HostError("the nvidia kernel module is not loaded")
    gpus = _mig.read(root, TIMEOUT)
    layout = _mig_layouts.by_gpu(entries, len(gpus))
    wanted = {number: counts for number, counts in layout.items() if not _mig.matches(gpus[number], counts)}
    for number, counts in wanted.items():
        _mig.arrangement(number, gpus[number], counts)
    if wanted:
        _mig.refuse_if_held(list(wanted), root, TIMEOUT)
    if wanted and not module.check_mode:
        services = [*_registry.MONITORS, *map(_systemd.unit_name, module.params["services"])]
        stopped = _driver_loading.stop(services)
        try:
            _mig.change(wanted, gpus, root)
        finally:
            # A change of mode may reset a GPU, and its tuning with it.
            jobs = _driver_loading.enabled([TUNING_AT_BOOT, _cdi.REFRESH_UNIT])
            for fault in _driver_loading.start([*jobs, *stopped]):
                module.warn(fault)
    before = {f"GPU {number}": gpus[number]["instances"] for number in wanted}
    diff = {"before": before, "after": {f"GPU {number}": counts for number, counts in wanted.items()}}
    module.exit_json(changed=bool(wanted), gpus=list(wanted), diff=diff)


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "layout": {"type": "raw", "required": True},
            "services": {"type": "list", "elements": "str", "default": []},
            "driver_root": {"type": "path", "default": "/"},
        },
        supports_check_mode=True,
    )
    try:
        converge(module)
    except _mig.ModeStaysPending as error:
        module.fail_json(msg=str(error), changed=True, reboot_required=True)
    except _driver_loading.InUse as error:
        module.fail_json(msg=str(error), holders=error.holders)
    except _mig_layouts.LayoutError as error:
        module.fail_json(msg=str(error) if str(error).startswith("GPU") else f"layout {error}")
    except HostError as error:
        module.fail_json(msg=str(error))


if __name__ == "__main__":
    main()
