"""The report, as it is written to report.json. docs/report.md describes its keys."""

from typing import Any

FORMAT = 1

Report = dict[str, Any]


def is_ok(report: Report, host: Report) -> bool:
    """Whether the run succeeds with this host."""
    return host["status"] not in report["fail_on"]
