"""What each error that NVIDIA's drivers log calls for: a GPU's Xids and recovery actions, and an NVSwitch's SXids."""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

# What it takes to put a fault right, in rising order.
Remedy = Literal["none", "restart_service", "reset_gpu", "reboot", "person"]


class Advice(NamedTuple):
    remedy: Remedy
    # With the remedy none, a fix makes it a warning.
    fix: str = ""

    @property
    def is_fatal(self) -> bool:
        return self.remedy != "none"


HARMLESS = Advice("none")
WATCH = Advice("none", "Watch this device for further errors.")
UNKNOWN = Advice("none", "Look the number up in NVIDIA's Xid catalogue or, for an SXid, in Fabric Manager's guide.")
REBOOT = Advice("reboot", "Drain and reboot the node, or run the playbook repair.")
# After a reset by hand the line is still in the kernel's log, and counts. `repair` notes its own.
RESET = Advice("reset_gpu", REBOOT.fix)

# The immediate actions of NVIDIA's Xid catalogue (October 2025). It has none for 163 and above, nor for unused numbers.
_CATALOGUE = (
    # To be ignored. 45 follows another Xid, which counts by itself, or a killed job; 162 says that a feature is back.
    (HARMLESS, (37, 38, 43, 44, 45, 66, 67, 93, 106, 107, 121, 137, 141, 152, 153, 157, 160, 161, 162)),
    # The application's own faults.
    (HARMLESS, (8, 11, 13, 25, 31, 32, 39, 40, 41, 60, 68, 69, 70, 71, 72, 75, 76, 77, 80, 82, 83, 84, 85, 86, 88, 89)),
    (HARMLESS, (*range(96, 106), *range(126, 136), 139)),
    # The GPU goes on working, but its memory is wearing.
    (WATCH, (63, 92, 94)),
    # 159 needs it only where UVM is used, as it is by CUDA.
    (RESET, (46, 48, 62, 64, 74, 95, 109, 110, 119, 120, 136, 140, 143, 155, 156, 158, 159)),
    (REBOOT, (79, 151)),
    (Advice("person", "Shut the node down, and check the GPU's power cables and its seating."), (54,)),
    (Advice("person", "Install a guest driver and a vGPU manager of versions that go together, and reboot."), (78,)),
    (Advice("person", "Take the node out of service, and send nvidia-bug-report.sh's log to its support."), (142,)),
)
XIDS = {number: advice for advice, numbers in _CATALOGUE for number in numbers}

NVLINK_XID = 74
# For each of its seven registers, the bits that the catalogue calls harmless. It explains them only for Hopper.
HARMLESS_BITS = (1 << 0 | 1 << 23 | 1 << 30, 0, 0, 0, 1 << 20 | 1 << 23 | 1 << 26 | 1 << 29, 0, 0)
NVLINK_5_XIDS = range(144, 151)

RECOVERY_XID = 154
RESET_NOW = Advice(
    "reset_gpu", "Drain the node, then reset the GPU (nvidia-smi --gpu-reset), or run the playbook repair."
)


class Recovery(NamedTuple):
    numbers: tuple[int, ...]  # in Xid 154, whose words differ between drivers
    words: str  # in the reading gpu_recovery_action; the first that matches counts
    advice: Advice


RECOVERIES = (
    Recovery((2, 7), "Reboot", REBOOT),
    Recovery((3,), "P2P", Advice("person", "Stop the jobs that use peer-to-peer transfers, then check again.")),
    Recovery((4,), "Drain", Advice("reset_gpu", "Let the running jobs finish, then reboot the node.")),
    Recovery((5,), "IMEX", Advice("restart_service", "Restart the node's IMEX domain, then check again.")),
    Recovery((1, 6), "Reset", RESET),
)

# Those that Fabric Manager's guide calls fatal to the whole fabric, whatever their line says.
SXIDS = {
    **dict.fromkeys((10003, 12020, 22003, 22011, *range(23001, 23018)), REBOOT),
    10006: Advice("person", "The switch has overheated and shut down. Check the node's cooling, then reboot."),
}


def of_xid(number: int, text: str, architecture: str) -> Advice:
    """`text` is what follows the number and the process on the Xid's line."""
    if number in NVLINK_5_XIDS:
        # Where one that is not fatal needs a recovery, an Xid 154 says so.
        if " Fatal" in text:
            return RESET
        return HARMLESS if " Nonfatal" in text else WATCH
    if number == NVLINK_XID and architecture == "Hopper" and _has_only_harmless_bits(text):
        return WATCH
    return XIDS.get(number, UNKNOWN)


def of_sxid(number: int, text: str) -> Advice:
    if number in SXIDS:
        return SXIDS[number]
    if text.startswith("Fatal"):
        return REBOOT
    # The last two continue an earlier line.
    return HARMLESS if text.startswith(("Non-fatal", "Correctable", "Severity", "Data {")) else UNKNOWN


def of_logged_recovery(action: int) -> Advice:
    if not action:
        return HARMLESS
    return next((recovery.advice for recovery in RECOVERIES if action in recovery.numbers), REBOOT)


def of_read_recovery(action: str) -> Advice:
    advice = next((recovery.advice for recovery in RECOVERIES if recovery.words in action), REBOOT)
    return RESET_NOW if advice is RESET else advice


def _has_only_harmless_bits(text: str) -> bool:
    registers = [int(digits, 16) for digits in re.findall(r"0x([0-9a-fA-F]+)[,)]", text)]
    if len(registers) != len(HARMLESS_BITS) or not any(registers):
        return False
    return not any(register & ~harmless for register, harmless in zip(registers, HARMLESS_BITS))
