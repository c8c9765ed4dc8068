"""Which findings close a node. A bug in a check must not empty a fleet, so they are listed one by one."""

from __future__ import annotations

from collections.abc import Mapping

from .._checks._results import CheckResult, ReportedFinding
from .._gpu import _xids

UNMISTAKABLE = frozenset(
    {
        *("driver_not_loaded", "gpus_missing", "fell_off_the_bus", "condemned", "burn_in_failed"),
        *("ecc_errors", "remap_failed", "memory_unrepairable", "recovery_pending"),
        # Not those that an application may cause too, such as 109, nor those whose registers need decoding.
        *(f"xid_{number}" for number in (48, 62, 64, 79, 95, 119, 120, 140, 143, _xids.RECOVERY_XID)),
        *(f"sxid_{number}" for number in _xids.SXIDS),
    }
)
# These say that a reading could not be had or understood, and so nothing about the GPU.
NOT_UNDERSTOOD = frozenset({"gpu_unreadable", "reading_absent", "reading_failed"})


def failures(checks: Mapping[str, CheckResult]) -> list[ReportedFinding]:
    return [finding for check in checks.values() for finding in check["findings"] if finding["severity"] == "fail"]


def that_close(checks: Mapping[str, CheckResult], *, has_driver_files: bool) -> list[ReportedFinding]:
    """Without `has_driver_files`, the driver has been removed or is someone else's to bring, and is not missed."""
    codes = UNMISTAKABLE if has_driver_files else UNMISTAKABLE - {"driver_not_loaded"}
    return [each for each in failures(checks) if each["code"] in codes and each["remedy"] != "restart_service"]


def in_words(findings: list[ReportedFinding]) -> str:
    return "; ".join(dict.fromkeys(finding["message"] for finding in findings))
