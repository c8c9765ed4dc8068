#!/usr/bin/python
# Copyright (c) 2026 The gpufleet.stack authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _apply_remedy
short_description: Private - restart NVIDIA's services, or reset GPUs
version_added: 0.3.0
description:
  - Internal to the collection. It does neither while a job holds the driver.
author: The gpufleet.stack authors (!UNKNOWN)
extends_documentation_fragment:
  - gpufleet.stack._options.driver_root
options:
  remedy:
    description: What to do.
    type: str
    choices: [restart_service, reset_gpu]
    required: true
  gpus:
    description: The UUIDs of the GPUs to reset. With none, or where their fabric demands it, all are reset.
    type: list
    elements: str
    default: []
  services:
    description: More systemd units that hold the GPUs and may be stopped, beside ours.
    type: list
    elements: str
    default: []
  timeout:
    description: The seconds after which a reading of the GPUs is given up.
    type: int
    default: 60
"""

EXAMPLES = r"""
# Use the playbook repair instead.
"""

import os
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._components._nvidia_driver import DRIVER
from ..module_utils._components._registry import DAEMONS, SETUP_JOBS
from ..module_utils._gpu import _driver_loading, _resetting
from ..module_utils._system import _systemd
from ..module_utils._system._process import HostError


def apply(params: dict[str, Any]) -> list[str]:
    """Return why some units did not come back. Those that a boot would start are started too: one may have died."""
    services = [*DAEMONS, *params["services"]]
    _driver_loading.refuse_if_held(services)
    wanted = [name for name, unit in _systemd.units(services).items() if unit["active"]]
    try:
        if params["remedy"] == "restart_service":
            _driver_loading.stop(services)
        else:
            wanted += _driver_loading.enabled(SETUP_JOBS)
            _resetting.reset(params["gpus"], services, params["driver_root"], params["timeout"])
    finally:
        _, faults = _driver_loading.restore(services, wanted, first=DRIVER.daemons, setup_jobs=SETUP_JOBS)
    return faults


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "remedy": {"type": "str", "choices": ["restart_service", "reset_gpu"], "required": True},
            "gpus": {"type": "list", "elements": "str", "default": []},
            "services": {"type": "list", "elements": "str", "default": []},
            "timeout": {"type": "int", "default": 60},
            "driver_root": {"type": "path", "default": "/"},
        }
    )
    os.umask(0o022)
    try:
        faults = apply(module.params)
    except _driver_loading.InUse as error:
        module.fail_json(msg=str(error), holders=error.holders)
    except HostError as error:
        module.fail_json(msg=str(error))
    module.exit_json(changed=True, faults=faults)


if __name__ == "__main__":
    main()
