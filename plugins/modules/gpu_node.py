#!/usr/bin/python
# Copyright (c) 2026 The gpufleet.stack authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_node
short_description: Change a Node's labels, taints and cordon
version_added: 0.1.0
description:
  - Sends one patch with only what differs, and retries it if the Node changed meanwhile.
    Other owners' labels and taints stay.
author: The gpufleet.stack authors (!UNKNOWN)
extends_documentation_fragment:
  - gpufleet.stack._attributes
  - gpufleet.stack._options.cluster
attributes:
  diff_mode:
    support: none
options:
  name:
    description: The Node.
    type: str
    required: true
  labels:
    description: Labels to set. A null value removes the label.
    type: dict
    default: {}
  add_taints:
    description: Taints to set, each as C(key[=value]:effect).
    type: list
    elements: str
    default: []
  remove_taints:
    description: Taints to remove. They match by key and effect.
    type: list
    elements: str
    default: []
  cordoned:
    description: Whether the Node is unschedulable, whoever made it so. Without it, that is left alone.
    type: bool
"""

EXAMPLES = r"""
- name: Keep jobs off the node until validate has proven it
  gpufleet.stack.gpu_node:
    name: "{{ inventory_hostname }}"
    add_taints: ["gpufleet.stack/unproven=true:NoSchedule"]
"""

RETURN = r"""
patch:
  description: The merge patch; empty if nothing differed.
  returned: success
  type: dict
"""
