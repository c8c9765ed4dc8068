#!/usr/bin/python
# Copyright (c) 2026 The gpufleet.stack authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _nccl_pair
short_description: Private - take part in an all-reduce with other nodes
version_added: 0.3.0
description:
  - Internal to the collection. The process that it starts ends by itself, at its deadline.
author: The gpufleet.stack authors (!UNKNOWN)
options:
  step:
    description: Whether to start the process, to wait for its result, or to end it.
    type: str
    choices: [start, finish, stop]
    required: true
  nodes:
    description: How many nodes take part.
    type: int
    default: 2
  place:
    description: This node's place among them, from V(0).
    type: int
    default: 0
  unique_id:
    description: What the start on the first node has returned. It is empty on that one.
    type: str
    default: ""
  variables:
    description: NCCL's environment.
    type: dict
    default: {}
  driver_root:
    description: The directory under which the driver is installed.
    type: path
    default: /
  timeout:
    description: Seconds that the process may take.
    type: int
    default: 300
  command_timeout:
    description: Seconds that C(nvidia-smi) may take, and the first node until it has its ID.
    type: int
    default: 60
"""

EXAMPLES = r"""
# Use the playbook burn_in instead.
"""

import os
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._checks import _nccl, _nccl_pair, _results
from ..module_utils._gpu import _smi
from ..module_utils._system._process import HostError


def start(options: dict[str, Any]) -> dict[str, object]:
    """Return the result too, if the process has come no further."""
    timeout, place = options["timeout"], options["place"]
    if refusal := _nccl.refusal_of(_smi.read(options["driver_root"], options["command_timeout"])):
        return {"check": refusal}
    command = _nccl.command(timeout, nodes=options["nodes"], place=place, unique_id=options["unique_id"])
    _nccl_pair.start(command, options["driver_root"], options["variables"])
    if place:
        return {}
    unique_id = _nccl_pair.unique_id(options["command_timeout"])
    return {"unique_id": unique_id} if unique_id else finish(options, wait=0)


def finish(options: dict[str, Any], wait: int) -> dict[str, object]:
    done = _nccl_pair.finish(wait)
    result = _nccl_pair.over_the_wrong_network(done.stdout, options["variables"])
    return {"check": _results.timed(result or _nccl.verdict(done, options["timeout"], is_alone=False))}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "step": {"type": "str", "choices": ["start", "finish", "stop"], "required": True},
            "nodes": {"type": "int", "default": 2},
            "place": {"type": "int", "default": 0},
            "unique_id": {"type": "str", "default": ""},
            "variables": {"type": "dict", "default": {}},
            "driver_root": {"type": "path", "default": "/"},
            "timeout": {"type": "int", "default": 300},
            "command_timeout": {"type": "int", "default": 60},
        }
    )
    options, answer = module.params, {}
    os.umask(0o022)
    try:
        if options["step"] == "start":
            answer = start(options)
        elif options["step"] == "finish":
            answer = finish(options, wait=options["timeout"])
        else:
            _nccl_pair.stop()
    except (HostError, OSError) as error:
        module.fail_json(msg=str(error))
    module.exit_json(changed=False, **answer)


if __name__ == "__main__":
    main()
