#!/usr/bin/python
# Copyright (c) 2026 The gpufleet.stack authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _awx_settings
short_description: Private - check the settings of the awx playbook
version_added: 0.2.0
description:
  - Internal to the collection.
author: The gpufleet.stack authors (!UNKNOWN)
"""

EXAMPLES = r"""
# Use a playbook or role of the collection instead.
"""
