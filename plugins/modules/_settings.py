#!/usr/bin/python
# Copyright (c) 2026 The gpufleet.stack authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _settings
short_description: Private - read and check a host's settings
version_added: 0.1.0
description:
  - Internal to the collection.
author: The gpufleet.stack authors (!UNKNOWN)
options:
  run:
    description: The playbook that is running, or the role that is used alone.
    type: str
    required: true
"""

EXAMPLES = r"""
# Use a playbook or role of the collection instead.
"""
