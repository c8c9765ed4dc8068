"""The health check: faults in the readings of nvidia-smi, and in the kernel's log."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from . import _checks, _smi

RESET = "Drain the node, then reset the GPU (nvidia-smi --gpu-reset) or reboot."
REPLACE = "Take the node out of service and have the GPU replaced."
COOLING = "Check the node's cooling and power supply."

UNSUPPORTED = ("N/A", "Requested functionality has been deprecated")


class Reading(NamedTuple):
    paths: tuple[str, ...]  # below <gpu>; the names differ between GPU generations and drivers
    healthy: str
    fault: str
    fix: str
    fatal: bool = True


def _clock_events(*names: str) -> tuple[str, ...]:
    return tuple(f"clocks_{era}_reasons/clocks_{era}_reason_{name}" for name in names for era in ("event", "throttle"))


_ECC_COUNTERS = ("dram_uncorrectable", "sram_uncorrectable", "sram_uncorrectable_parity", "sram_uncorrectable_secded")
READINGS = (
    Reading(
        tuple(f"ecc_errors/volatile/{name}" for name in (*_ECC_COUNTERS, "double_bit/total")),
        "0",
        "uncorrected ECC errors",
        RESET,
    ),
    Reading(("ecc_errors/aggregate/sram_threshold_exceeded",), "No", "too many SRAM errors", REPLACE),
    Reading(("remapped_rows/remapped_row_failure",), "No", "row remapping failed", REPLACE),
    Reading(("remapped_rows/remapped_row_pending",), "No", "a row remap is pending", RESET),
    Reading(("retired_pages/pending_retirement",), "No", "a page retirement is pending", RESET),
    Reading(("gpu_recovery_action",), "None", "a recovery action is pending", RESET),
    Reading(
        _clock_events("hw_slowdown", "hw_thermal_slowdown", "hw_power_brake_slowdown"),
        "Not Active",
        "hardware slowdown",
        COOLING,
    ),
    Reading(_clock_events("sw_thermal_slowdown"), "Not Active", "thermal throttling", COOLING, fatal=False),
)
# Every driver reports these for every GPU, if only as N/A. Without them, the output is broken.
REQUIRED = (("ecc_errors",), ("clocks_event_reasons", "clocks_throttle_reasons"))

FATAL_XIDS = frozenset({46, 48, 62, 64, 74, 79, 95, 110, 119, 120, 136, 140, 143, 155, 156, 158})
WARNING_XIDS = frozenset({63, 92, 94})
# These say on their own line whether they are fatal.
NVLINK_XIDS = range(144, 151)
XID_LINE = re.compile(r"NVRM: Xid \((?:PCI:)?([0-9a-fA-F:]+)[^)]*\): (\d+),(.*)")


class Finding(NamedTuple):
    message: str
    fix: str
    fatal: bool = True


def check(gpus: list[_smi.Gpu], kernel_log: str | None) -> _checks.Result:
    findings = [finding for gpu in gpus for finding in _readings(gpu)] + xids(kernel_log or "", gpus)
    if kernel_log is None:
        findings.append(Finding("the kernel log cannot be read, so Xids were not checked", "Run as root.", False))
    if not findings:
        return _checks.passed(f"no fault on {len(gpus)} GPU(s)")
    findings.sort(key=lambda finding: not finding.fatal)
    verdict = _checks.failed if findings[0].fatal else _checks.warned
    fixes = dict.fromkeys(finding.fix for finding in findings)
    return verdict("; ".join(finding.message for finding in findings), " ".join(fixes))


def xids(kernel_log: str, gpus: list[_smi.Gpu]) -> list[Finding]:
    names = {gpu.address.rpartition(".")[0]: f"GPU {gpu.number}" for gpu in gpus}
    findings = []
    for address, digits, rest in XID_LINE.findall(kernel_log):
        xid = int(digits)
        fatal = xid in FATAL_XIDS or (xid in NVLINK_XIDS and " Fatal" in rest)
        if fatal or xid in WARNING_XIDS:
            name = names.get(address.lower(), f"GPU at {address}")
            fix = "Drain and reboot the node." if fatal else "Watch this GPU for further errors."
            findings.append(Finding(f"{name}: Xid {xid} since this boot", fix, fatal))
    return list(dict.fromkeys(findings))


def _readings(gpu: _smi.Gpu) -> Iterator[Finding]:
    for names in REQUIRED:
        if all(gpu.element.find(name) is None for name in names):
            yield Finding(f"GPU {gpu.number}: nvidia-smi gives no {names[0]}", RESET)
    for reading in READINGS:
        present = (path for path in reading.paths if gpu.element.find(path) is not None)
        bad = [path for path in present if gpu.text(path) not in (reading.healthy, *UNSUPPORTED)]
        if bad:
            evidence = f"{bad[0].rpartition('/')[2]}: {gpu.text(bad[0]) or 'empty'}"
            yield Finding(f"GPU {gpu.number}: {reading.fault} ({evidence})", reading.fix, reading.fatal)
