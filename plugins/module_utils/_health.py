"""The health check: faults in the readings of nvidia-smi, and in the kernel's log."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from . import _checks, _smi

RESET = "Drain the node, then reset the GPU (nvidia-smi --gpu-reset) or reboot."
REPLACE = "Take the node out of service and have the GPU replaced."
COOLING = "Check the node's cooling and power supply."
REBOOT = "Drain and reboot the node."
WATCH = "Watch this GPU for further errors."
READ_SMI = "Run nvidia-smi -q. If the reading is absent there too, drain and reboot the node."
READ_LOG = "Look for Xids in the journal (journalctl -k -b)."
RESEAT = "On bare metal, check the slot and reseat the card. In a cloud this can be normal: healthy T4s show 8x of 16x."

UNSUPPORTED = "N/A"
DEPRECATED = "Requested functionality has been deprecated"
# How a fault is spelled. Any other text, such as "Unknown Error", says nothing about what was to be read.
FAULTY = re.compile(r"[0-9]+|Yes|Active|.*(Reset|Reboot|Drain|Recover).*")


class Reading(NamedTuple):
    paths: tuple[str, ...]  # below <gpu>; the names differ between GPU generations and drivers
    healthy: str
    fault: str
    fix: str
    fatal: bool = True


class Required(NamedTuple):
    paths: tuple[str, ...]  # any one will do
    fatal: bool = True


def _below(section: str, *names: str) -> tuple[str, ...]:
    return tuple(f"{section}/{name}" for name in names)


def _clock_events(*names: str) -> tuple[str, ...]:
    return tuple(f"clocks_{era}_reasons/clocks_{era}_reason_{name}" for name in names for era in ("event", "throttle"))


_VOLATILE = "ecc_errors/volatile"
_ECC_COUNTERS = ("dram_uncorrectable", "sram_uncorrectable", "sram_uncorrectable_parity", "sram_uncorrectable_secded")
_SLOWDOWNS = ("hw_slowdown", "hw_thermal_slowdown", "hw_power_brake_slowdown")
_RESET_STATUS = _below("gpu_reset_status", "reset_required", "drain_and_reset_recommended")
_REPAIRS = _below("ecc_errors", "channel_repair_pending", "tpc_repair_pending")
LINK_WIDTHS = _below("pci/pci_gpu_link_info/link_widths", "current_link_width", "max_link_width")

READINGS = (
    Reading(_below(_VOLATILE, *_ECC_COUNTERS, "double_bit/total"), "0", "uncorrected ECC errors", RESET),
    Reading(("ecc_errors/aggregate/sram_threshold_exceeded",), "No", "too many SRAM errors", REPLACE),
    Reading(("ecc_errors/unrepairable_memory",), "No", "memory is beyond repair", REPLACE),
    Reading(_REPAIRS, "No", "a hardware repair is pending", RESET),
    Reading(("remapped_rows/remapped_row_failure",), "No", "row remapping failed", REPLACE),
    Reading(("remapped_rows/remapped_row_pending",), "No", "a row remap is pending", RESET),
    Reading(("retired_pages/pending_retirement",), "No", "a page retirement is pending", RESET),
    Reading(("gpu_recovery_action",), "None", "a recovery action is pending", RESET),
    Reading(_RESET_STATUS, "No", "a reset is pending", RESET),
    Reading(_clock_events(*_SLOWDOWNS), "Not Active", "hardware slowdown", COOLING),
    Reading(_clock_events("sw_thermal_slowdown"), "Not Active", "thermal throttling", COOLING, fatal=False),
)
# Every GPU reports these, if only as N/A, which may stand for a whole section. Without them, the output is broken.
REQUIRED = (
    Required(_below(_VOLATILE, "dram_uncorrectable", "double_bit/total")),
    Required(_below(_VOLATILE, "sram_uncorrectable_parity", "sram_uncorrectable", "double_bit/total")),
    Required(_below(_VOLATILE, "sram_uncorrectable_secded", "sram_uncorrectable", "double_bit/total")),
    Required(_below("ecc_errors/aggregate", "sram_threshold_exceeded", "sram_uncorrectable", "double_bit/total")),
    Required(("remapped_rows/remapped_row_failure",)),
    Required(("remapped_rows/remapped_row_pending",)),
    Required(("retired_pages/pending_retirement",)),
    *(Required(_clock_events(name)) for name in _SLOWDOWNS),
    # An absence is no worse than the fault would be.
    Required(_clock_events("sw_thermal_slowdown"), fatal=False),
    *(Required((path,), fatal=False) for path in LINK_WIDTHS),
    # Old drivers have neither.
    Required(("gpu_recovery_action", *_RESET_STATUS), fatal=False),
)

FATAL_XIDS = frozenset({46, 48, 62, 64, 74, 79, 95, 110, 119, 120, 136, 140, 143, 155, 156, 158})
WARNING_XIDS = frozenset({63, 92, 94})
# These say on their own line whether they are fatal.
NVLINK_XIDS = range(144, 151)
XID_LINE = re.compile(r"NVRM: Xid \((?:PCI:)?([0-9a-fA-F:]+)[^)]*\): ([0-9]{1,4}),(.*)")

RECOVERY_XID = 154
# By number, because drivers word the same action differently. The fix for any other is REBOOT.
RECOVERY_ACTION = re.compile(r" to 0x([0-9a-fA-F]+) \(([^)]+)\)")
RECOVERY_FIXES = {
    3: "Stop the jobs that use peer-to-peer transfers, then check again.",
    4: "Let the running jobs finish, then reboot the node.",
    5: "Restart the node's IMEX domain, then check again.",
}

LOG_LINE = re.compile(r"^\[[^\]\n]*[0-9]{4}\] |NVRM: ", re.MULTILINE)


class Finding(NamedTuple):
    message: str
    fix: str
    fatal: bool = True


def check(gpus: list[_smi.Gpu], kernel_log: str | None, *, in_pod: bool = False) -> _checks.Result:
    findings = [finding for gpu in gpus for look in (_readings, _absences, _link) for finding in look(gpu)]
    findings += [] if in_pod else [*xids(kernel_log or "", gpus), *_log_gaps(kernel_log)]
    if not findings:
        return _checks.passed(f"no fault on {len(gpus)} GPU(s){'; a pod cannot read Xids' * in_pod}")
    findings.sort(key=lambda finding: not finding.fatal)
    verdict = _checks.failed if findings[0].fatal else _checks.warned
    fixes = dict.fromkeys(finding.fix for finding in findings)
    return verdict("; ".join(finding.message for finding in findings), " ".join(fixes))


def xids(kernel_log: str, gpus: list[_smi.Gpu]) -> list[Finding]:
    names = {gpu.address.rpartition(".")[0]: f"GPU {gpu.number}" for gpu in gpus}
    findings: list[Finding | None] = []
    # Each Xid 154 replaces the GPU's earlier one.
    recoveries: dict[str, Finding | None] = {}
    for line in (line for line in kernel_log.splitlines() if "NVRM: Xid" in line):
        match = XID_LINE.search(line)
        if not match:
            findings.append(Finding("an Xid in the kernel log is unreadable", READ_LOG, False))
            continue
        address, xid, rest = match[1], int(match[2]), match[3]
        name = names.get(address.lower(), f"GPU at {address}")
        if xid == RECOVERY_XID:
            recoveries[name] = _recovery(name, rest)
        else:
            findings.append(_xid(name, xid, rest))
    return [finding for finding in dict.fromkeys([*findings, *recoveries.values()]) if finding]


def _xid(name: str, xid: int, rest: str) -> Finding | None:
    message = f"{name}: Xid {xid} since this boot"
    if xid in FATAL_XIDS or (xid in NVLINK_XIDS and " Fatal" in rest):
        return Finding(message, REBOOT)
    if xid in WARNING_XIDS or (xid in NVLINK_XIDS and " Nonfatal" not in rest):
        return Finding(message, WATCH, False)
    return None


def _recovery(name: str, rest: str) -> Finding | None:
    action = RECOVERY_ACTION.search(rest)
    if not action:
        return Finding(f"{name}: Xid {RECOVERY_XID} names no readable recovery action", READ_LOG, False)
    number = int(action[1], 16)
    message = f"{name}: Xid {RECOVERY_XID} asks for a recovery ({action[2]})"
    return Finding(message, RECOVERY_FIXES.get(number, REBOOT)) if number else None


def _log_gaps(kernel_log: str | None) -> Iterator[Finding]:
    if kernel_log is None:
        yield Finding("the kernel log cannot be read, so Xids were not checked", "Run as root.", False)
    elif not LOG_LINE.search(kernel_log):
        yield Finding("the kernel log is empty or garbled, so Xids were not checked", READ_LOG, False)
    elif not kernel_log.endswith("\n"):
        yield Finding("the kernel log is cut short, so Xids may have been missed", READ_LOG, False)


def _readings(gpu: _smi.Gpu) -> Iterator[Finding]:
    for reading in READINGS:
        values = {path.rpartition("/")[2]: _value(gpu, path) for path in reading.paths}
        bad = {name: value for name, value in values.items() if value not in (None, UNSUPPORTED, reading.healthy)}
        faults = {name: value for name, value in bad.items() if FAULTY.fullmatch(value or "")}
        if bad:
            name, value = next(iter((faults or bad).items()))
            cause, fix = (reading.fault, reading.fix) if faults else ("a reading failed", READ_SMI)
            yield Finding(f"GPU {gpu.number}: {cause} ({name}: {value or 'empty'})", fix, reading.fatal)


def _absences(gpu: _smi.Gpu) -> Iterator[Finding]:
    absent = [required for required in REQUIRED if all(_value(gpu, path) is None for path in required.paths)]
    if absent:
        names = dict.fromkeys(_first_gap(gpu, required.paths[0]) for required in absent)
        fatal = any(required.fatal for required in absent)
        yield Finding(f"GPU {gpu.number}: nvidia-smi gives no {', '.join(names)}", READ_SMI, fatal)


def _link(gpu: _smi.Gpu) -> Iterator[Finding]:
    texts = [_value(gpu, path) for path in LINK_WIDTHS]
    if None in texts or UNSUPPORTED in texts:
        return
    current, widest = (re.fullmatch(r"([0-9]{1,3})x", text or "") for text in texts)
    evidence = " of ".join(text or "empty" for text in texts)
    if not current or not widest:
        yield Finding(f"GPU {gpu.number}: a reading failed (link_widths: {evidence})", READ_SMI, False)
    elif int(current[1]) < int(widest[1]):
        yield Finding(f"GPU {gpu.number}: the PCIe link is narrow ({evidence})", RESEAT, False)


def _value(gpu: _smi.Gpu, path: str) -> str | None:
    """The text at a path; N/A if a section above it is N/A as a whole; None if the driver does not give it."""
    if gpu.element.find(path) is not None:
        return None if gpu.text(path) == DEPRECATED else gpu.text(path)
    return UNSUPPORTED if any(gpu.text(section) == UNSUPPORTED for section in _descent(path)) else None


def _first_gap(gpu: _smi.Gpu, path: str) -> str:
    return next((step for step in _descent(path) if gpu.element.find(step) is None), path)


def _descent(path: str) -> list[str]:
    names = path.split("/")
    return ["/".join(names[: depth + 1]) for depth in range(len(names))]
