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

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._components._registry import DAEMONS, SETUP_JOBS
from ..module_utils._gpu import _driver_loading, _resetting
from ..module_utils._system._process import HostError


def restart(services: list[str]) -> list[str]:
    """Start those too that a boot would have: one may have died."""
    _driver_loading.refuse_if_held(services)
    wanted = {*_driver_loading.enabled(DAEMONS), *_driver_loading.stop(services)}
    return _driver_loading.start([unit for unit in services if unit in wanted])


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
    params, services = module.params, [*DAEMONS, *module.params["services"]]
    try:
        if params["remedy"] == "restart_service":
            faults = restart(services)
        else:
            faults = _resetting.reset(params["gpus"], services, SETUP_JOBS, params["driver_root"], params["timeout"])
    except _driver_loading.InUse as error:
        module.fail_json(msg=str(error), holders=error.holders)
    except HostError as error:
        module.fail_json(msg=str(error))
    module.exit_json(changed=True, faults=faults)


if __name__ == "__main__":
    main()
