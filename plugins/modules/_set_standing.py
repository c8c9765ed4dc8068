#!/usr/bin/python
# Copyright (c) 2026 The gpufleet.stack authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _set_standing
short_description: Private - tell the host whether the controller has it closed
version_added: 0.3.0
description:
  - Internal to the collection. The watch goes by this, so the module waits for a round that is going on.
author: The gpufleet.stack authors (!UNKNOWN)
options:
  guard:
    description: Whether the guard has the node closed, or is changing it. By default that stays as it is.
    type: str
    choices: ["", closed, changing]
  quarantine:
    description: Why the user's drain tasks have closed it; empty if they have not. By default that stays as it is.
    type: str
  resume:
    description: Whether to end a Slurm drain of the watch's.
    type: bool
    default: false
"""

EXAMPLES = r"""
# Use a playbook of the collection instead.
"""

import os
from contextlib import nullcontext

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._components._footprints import SLURMD
from ..module_utils._system import _systemd
from ..module_utils._system._process import HostError, run
from ..module_utils._watch import _lock, _slurm, _standing
from ..module_utils._watch._names import COMMAND, SERVICE, TIMER


def converge(guard: str | None, quarantine: str | None, *, resume: bool) -> None:
    units = _systemd.units([SLURMD, TIMER])
    # Without a watch, the lock's file would be left behind.
    with _lock.held(_lock.MODULES_WAIT) if os.path.exists(COMMAND) else nullcontext():
        before = _standing.read()
        if resume and SLURMD in units:
            _slurm.Slurm(is_the_guards=False).open()
        _standing.write(
            guard=before["guard"] if guard is None else guard,
            quarantine=before["quarantine"] if quarantine is None else quarantine,
        )
    if guard == "" and TIMER in units and units[TIMER]["active"]:
        run(["systemctl", "start", "--no-block", SERVICE])  # what it has last told is from before the change


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "guard": {"type": "str", "choices": ["", _standing.CLOSED, _standing.CHANGING]},
            "quarantine": {"type": "str"},
            "resume": {"type": "bool", "default": False},
        }
    )
    os.umask(0o022)
    try:
        converge(module.params["guard"], module.params["quarantine"], resume=module.params["resume"])
    except (HostError, OSError) as error:
        module.fail_json(msg=str(error))
    module.exit_json(changed=False)


if __name__ == "__main__":
    main()
