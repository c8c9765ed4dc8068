"""Every check by name, with its traits. Those that run on a host declare theirs beside their functions."""

from collections.abc import Mapping

from ..module_utils import _host_checks
from ..module_utils._checks import Result, Traits
from ._names import ALLOCATORS, DEVICE_PLUGIN, DRA

ALLOCATOR_CHECKS = ("dra", "device_plugin")
_ONLY_IN_CLUSTER = {
    "dra": Traits(needs=("driver",), roles=(DRA,), follows=DRA, in_cluster=True),
    "device_plugin": Traits(needs=("driver",), roles=(DEVICE_PLUGIN,), follows=DEVICE_PLUGIN, in_cluster=True),
    "workload": Traits(
        needs=("driver", "fabric", "cuda", *ALLOCATOR_CHECKS), roles=ALLOCATORS, costly=True, in_cluster=True
    ),
}
_TRAITS = _ONLY_IN_CLUSTER | {name: check.traits for name, check in _host_checks.CHECKS.items()}

HOST_CHECKS = tuple(name for name, traits in _TRAITS.items() if not traits.in_cluster)
CLUSTER_CHECKS = tuple(name for name, traits in _TRAITS.items() if traits.in_cluster)
POD_CHECKS = tuple(name for name, traits in _TRAITS.items() if traits.in_pod)
COSTLY_CHECKS = tuple(name for name, traits in _TRAITS.items() if traits.costly)
# In the order in which they run and are reported.
CHECKS = {name: _TRAITS[name] for name in (*HOST_CHECKS, *CLUSTER_CHECKS)}


def blocked_by_prerequisite(name: str, results: Mapping[str, Result]) -> Result | None:
    # A stored proof may name a check of another release.
    return CHECKS[name].blocked(results) if name in CHECKS else None
