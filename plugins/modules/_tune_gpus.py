#!/usr/bin/python
# Copyright (c) 2026 The gpufleet.stack authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _tune_gpus
short_description: Private - set the power limit, clock limits, compute mode and ECC mode of GPUs
version_added: 0.3.0
description:
  - Internal to the collection. It holds all values against what the GPUs allow before it sets the first.
author: The gpufleet.stack authors (!UNKNOWN)
extends_documentation_fragment:
  - gpufleet.stack._options.driver_root
options:
  gpus:
    description: By PCI address, the settings of each GPU. What is not named is left alone.
    type: dict
    required: true
  if_ecc_differs:
    description:
      - What to do where another ECC mode is in effect than the one in O(gpus).
      - V(request) makes the mode pending, and returns C(reboot_required).
      - V(defer) leaves the mode alone, and fails with C(reboot_required).
      - V(fail) is for after the reboot.
    type: str
    choices: [request, defer, fail]
    required: true
  needs_idle_gpus:
    description: Whether to change nothing while a job runs on a GPU that would change.
    type: bool
    required: true
  services:
    description: The systemd units whose processes are no jobs.
    type: list
    elements: str
    default: []
"""

EXAMPLES = r"""
# Use the role nvidia_tuning instead.
"""

from collections.abc import Collection

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._gpu import _driver, _driver_loading, _mig, _tuning, _tuning_limits
from ..module_utils._gpu._tuning import ECC_MODE, TIMEOUT
from ..module_utils._system._process import HostError


def converge(module: AnsibleModule) -> None:
    root, if_ecc_differs = module.params["driver_root"], module.params["if_ecc_differs"]
    if not _driver.loaded_version():
        raise HostError("the nvidia kernel module is not loaded")
    gpus = _tuning.read(root, TIMEOUT)
    if missing := module.params["gpus"].keys() - {gpu["address"] for gpu in gpus}:
        raise HostError(f"the driver does not see the GPU at {', '.join(sorted(missing))}")

    wanted: dict[int, _tuning.Values] = {}
    with_other_ecc = []
    for number, gpu in enumerate(gpus):
        values = module.params["gpus"].get(gpu["address"], {})
        differing = {name: value for name, value in values.items() if not _tuning.has(gpu, name, value)}
        _tuning_limits.require_allowed(number, gpu, differing)
        if ECC_MODE in values and values[ECC_MODE] != gpu["ecc_in_effect"]:
            with_other_ecc.append(str(number))
            if if_ecc_differs != "request":
                differing.pop(ECC_MODE, None)
        if differing:
            wanted[number] = differing

    if wanted and module.params["needs_idle_gpus"]:
        refuse_if_busy(list(wanted), module.params["services"], root)
    if wanted:
        _tuning.change(wanted, gpus, root)
    which = f"the ECC mode of GPU {', '.join(with_other_ecc)}"
    if with_other_ecc and if_ecc_differs == "defer":
        module.fail_json(msg=f"{which} changes only with a reboot", changed=bool(wanted), reboot_required=True)
    if with_other_ecc and if_ecc_differs == "fail":
        raise HostError(f"{which} has not changed with the reboot; a virtual machine may have to be powered off")
    module.exit_json(changed=bool(wanted), reboot_required=bool(with_other_ecc))


def refuse_if_busy(numbers: list[int], services: Collection[str], driver_root: str) -> None:
    try:
        _mig.refuse_if_held(numbers, driver_root, TIMEOUT)
    except _driver_loading.InUse as error:
        if jobs := [holder for holder in error.holders if holder["unit"] not in services]:
            raise _driver_loading.InUse(jobs) from None


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "gpus": {"type": "dict", "required": True},
            "if_ecc_differs": {"type": "str", "choices": ["request", "defer", "fail"], "required": True},
            "needs_idle_gpus": {"type": "bool", "required": True},
            "services": {"type": "list", "elements": "str", "default": []},
            "driver_root": {"type": "path", "default": "/"},
        }
    )
    try:
        converge(module)
    except _driver_loading.InUse as error:
        module.fail_json(msg=str(error), holders=error.holders)
    except HostError as error:
        module.fail_json(msg=str(error))


if __name__ == "__main__":
    main()
