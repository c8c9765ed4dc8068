"""What host checks and cluster checks have in common: their names, their order and their results."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypedDict

HOST_CHECKS = ("driver", "health", "fabric", "cuda", "next_boot", "toolkit", "dcgm_diag", "vfio", "vgpu")
# On a node that we cannot log in to, these host checks run in the test pod.
POD_CHECKS = ("driver", "health", "fabric", "cuda")
ALLOCATOR_CHECKS = ("dra", "device_plugin")
CLUSTER_CHECKS = (*ALLOCATOR_CHECKS, "workload", "metrics")
COSTLY_CHECKS = ("cuda", "dcgm_diag", "workload")

PREREQUISITES = {
    "health": ("driver",),
    "fabric": ("driver",),
    "cuda": ("driver", "fabric"),
    "toolkit": ("driver",),
    "dcgm_diag": ("driver", "fabric"),
    "dra": ("driver",),
    "device_plugin": ("driver",),
    "workload": ("driver", "fabric", "cuda", *ALLOCATOR_CHECKS),
    "metrics": ("driver", "dra"),
}
GOOD = ("pass", "warn")


class Result(TypedDict):
    status: str
    message: str
    fix: str


def passed(message: str) -> Result:
    return {"status": "pass", "message": message, "fix": ""}


def warned(message: str, fix: str) -> Result:
    return {"status": "warn", "message": message, "fix": fix}


def failed(message: str, fix: str) -> Result:
    return {"status": "fail", "message": message, "fix": fix}


def skipped(message: str, fix: str = "") -> Result:
    return {"status": "skip", "message": message, "fix": fix}


def recalled(status: str) -> Result:
    return {"status": status, "message": "proven earlier on this boot and stack", "fix": ""}


def blocked_by_prerequisite(name: str, results: Mapping[str, Result]) -> Result | None:
    for prerequisite in PREREQUISITES.get(name, ()):
        if prerequisite in results and results[prerequisite]["status"] == "fail":
            return skipped(f"the {prerequisite} check failed")
    return None


def updated_proof(earlier: Mapping[str, str], results: Mapping[str, Result]) -> dict[str, str]:
    """A pass is added and a failure takes it away. A skip does neither."""
    statuses = {**earlier, **{name: result["status"] for name, result in results.items() if result["status"] != "skip"}}
    return {name: status for name, status in statuses.items() if status in GOOD}


def summarize_failures(results: Mapping[str, Result]) -> str:
    failures = ((name, result) for name, result in results.items() if result["status"] == "fail")
    return " ".join(f"{name}: {result['message']}. {result['fix']}" for name, result in failures)
