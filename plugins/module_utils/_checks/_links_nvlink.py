"""Judges NVLinks. An inactive link is often by design, so a GPU is held against what it can be known to have."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .._gpu._nvlinks import GpuLinks
from ._link_history import History
from ._results import Finding, fault, warning

RETRAIN = "Drain and reboot the node, which trains the links again. If one stays down, have the hardware inspected."
RESEAT = "Drain the node, and reseat the NVLink bridges."
READ_SMI = "Run nvidia-smi nvlink -s."

# These sit on a board that wires them up. Any other GPU is a card, which may have no bridge.
MODULE = re.compile(r"SXM|HBM3$|\b(H20|H200|H800|G?B[0-9]00)$")
# These have some of their links switched off.
CUT_DOWN = re.compile(r"\b[AH]800")
# With more GPUs than this, a host has a whole board, and that uses every link.
HALF_A_BOARD = 4


def findings(gpus: list[GpuLinks], history: History, *, is_bare_metal: bool) -> Iterator[Finding]:
    gpu_count = max((gpu.number + 1 for gpu in gpus), default=0)
    understood = [gpu for gpu in gpus if not gpu.strange_line]
    for gpu in gpus:
        if gpu.strange_line:
            message = f"GPU {gpu.number}: the state of its NVLinks is not understood ({gpu.strange_line})"
            yield warning("link_unreadable", message, READ_SMI, gpus=[gpu.uuid])
            continue
        history.nvlinks[gpu.uuid] = max(gpu.up, history.nvlinks.get(gpu.uuid, 0))
        expected = history.nvlinks[gpu.uuid]
        # A virtual machine with part of a board lacks the links to the rest.
        if is_bare_metal or gpu_count > HALF_A_BOARD:
            expected = max(expected, _least_by_design(gpu, understood, gpu_count))
        if gpu.up < expected:
            yield _down(gpu, expected)


def _least_by_design(gpu: GpuLinks, gpus: list[GpuLinks], gpu_count: int) -> int:
    best_of_its_kind = max(other.up for other in gpus if other.product == gpu.product)
    if not MODULE.search(gpu.product):
        return best_of_its_kind if gpu.up else 0
    if gpu_count == 1:
        return 0
    if gpu_count > HALF_A_BOARD and not CUT_DOWN.search(gpu.product):
        return max(best_of_its_kind, gpu.up + len(gpu.down), 1)
    return max(best_of_its_kind, 1)


def _down(gpu: GpuLinks, expected: int) -> Finding:
    if gpu.up:
        inactive = f" (inactive: {', '.join(gpu.down)})" if gpu.down else ""
        message = f"GPU {gpu.number}: only {gpu.up} of {expected} NVLinks are up{inactive}"
    else:
        message = f"GPU {gpu.number}: all its NVLinks are down"
    if MODULE.search(gpu.product):
        return fault("nvlink_down", message, RETRAIN, remedy="reboot", gpus=[gpu.uuid])
    return fault("nvlink_down", message, RESEAT, gpus=[gpu.uuid])
