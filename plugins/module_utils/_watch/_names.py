"""The names that the watch shares with the controller."""

from __future__ import annotations

COMMAND = "/usr/local/sbin/gpufleet-check"
CONFIG = "/etc/gpufleet-check.json"
# It holds a copy of module_utils as the package PACKAGE, and the digest of that.
CODE = "/usr/local/lib/gpufleet-check"
PACKAGE = "gpufleet_check"
DIGEST = f"{CODE}/digest"

SERVICE, TIMER, AT_BOOT = "gpufleet-check.service", "gpufleet-check.timer", "gpufleet-check-boot.service"

MANAGER = "gpufleet"
CONDITION = "GPUProblem"
COMPONENT_LABEL = "gpufleet.stack/component"
# The guard's note on a Node that it has closed, and the watch's.
CLOSED_ANNOTATION = "gpufleet.stack/closed"
FAULT_ANNOTATION = "gpufleet.stack/fault"
