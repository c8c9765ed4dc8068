"""The checks by kind. Each is declared by its component, in module_utils/_components."""

from collections.abc import Mapping
from typing import Any

from ...module_utils._checks._results import CheckResult
from ...module_utils._components._registry import CHECKS
from .roles import ALLOCATORS
from .settings import Settings

HOST_CHECKS = tuple(name for name, check in CHECKS.items() if not check.in_cluster)
CLUSTER_CHECKS = tuple(name for name, check in CHECKS.items() if check.in_cluster)
POD_CHECKS = tuple(name for name, check in CHECKS.items() if check.in_pod)
COSTLY_CHECKS = tuple(name for name, check in CHECKS.items() if check.costly)
ALLOCATOR_CHECKS = tuple(name for name, check in CHECKS.items() if check.follows in ALLOCATORS)
# A Node that fails only these still gets our pods.
NOT_NEEDED_BY_JOBS = tuple(name for name, check in CHECKS.items() if not check.jobs_depend_on_it)
BEFORE_A_CHANGE = tuple(name for name, check in CHECKS.items() if check.before_change)


def options(settings: Settings) -> dict[str, Any]:
    """Return the options of gpu_validate that describe the host."""
    return {
        "gpu_count": settings.nvidia_node_gpu_count,
        "driver_root": settings.nvidia_driver_root,
        "exporter_address": settings.nvidia_dcgm_exporter_address,
        "dcgm_diag_level": settings.nvidia_validation_dcgm_diag_level,
        "timeout": settings.nvidia_validation_command_timeout,
        "settings": {name: settings.values[name] for check in CHECKS.values() for name in check.settings},
    }


def blocked_by_prerequisite(name: str, results: Mapping[str, CheckResult]) -> CheckResult | None:
    # A stored proof may name a check of another release.
    return CHECKS[name].blocked(results) if name in CHECKS else None
