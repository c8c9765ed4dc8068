#!/usr/bin/python
# Copyright (c) 2026 The gpufleet.stack authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: cluster_objects
short_description: Apply a component's Kubernetes objects
version_added: 0.1.0
description:
  - Compares the objects with the cluster by server-side dry run, and applies those that differ, in the given order.
  - Each gets the collection's ownership labels. If one exists without them, the task fails before anything is applied.
  - An object that differs in a field that cannot be changed is deleted and made again, unless it holds others.
author: The gpufleet.stack authors (!UNKNOWN)
extends_documentation_fragment:
  - gpufleet.stack._attributes
  - gpufleet.stack._options.cluster
attributes:
  diff_mode:
    support: full
options:
  component:
    description: The value of the label C(gpufleet.stack/component). Choose one that no role of the collection uses.
    type: str
    required: true
  definitions:
    description: The objects.
    type: list
    elements: dict
    required: true
  namespace:
    description: The namespace of the installation, and of the objects that name none.
    type: str
    default: nvidia-gpu
  prune:
    description:
      - Also delete the component's objects that are not among O(definitions).
      - It looks at the kinds in O(definitions) and at those that the collection's roles use.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Offer a class for GPUs with much memory
  gpufleet.stack.cluster_objects:
    component: site-classes
    definitions: "{{ lookup('ansible.builtin.file', 'classes.yml') | from_yaml_all }}"
  run_once: true
"""

RETURN = r"""
objects:
  description: The objects that differed.
  returned: success
  type: list
  elements: str
  sample: [DeviceClass large-gpu]
pruned:
  description: The objects that were deleted.
  returned: success
  type: list
  elements: str
"""
