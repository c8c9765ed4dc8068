#!/usr/bin/python
# Copyright (c) 2026 The gpufleet.stack authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _stage
short_description: Private - run one stage of survey, plan, apply and prove
version_added: 0.1.0
description:
  - Internal to the collection.
author: The gpufleet.stack authors (!UNKNOWN)
options:
  name:
    description: The stage.
    type: str
    required: true
  inventory_hosts:
    description: For the stage C(match_nodes), the hosts of the play's pattern, whatever the limit.
    type: list
    elements: str
  waiting_for:
    description: For the stage C(advance), the jobs that the user's drain tasks have found.
    type: list
    elements: str
  slides:
    description: For the stage C(slot), whether the play lets a host wait while others go on.
    type: bool
  is_last_wave:
    description: For the stage C(slot), whether all other hosts have had their turn.
    type: bool
  task:
    description: For the stage C(failure), the name of the task that failed.
    type: str
  result:
    description: For the stage C(failure), the result of that task.
    type: dict
"""

EXAMPLES = r"""
# Use a playbook or role of the collection instead.
"""
