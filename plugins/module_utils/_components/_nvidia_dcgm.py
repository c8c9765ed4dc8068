"""DCGM's engine: its footprint on a host, and its diagnostic."""

from __future__ import annotations

from .._checks._inspection import Inspection
from .._checks._results import CheckResult, in_use
from ._declaration import Check, Declaration, Footprint, ImageTags

ENGINE_UNIT = "nvidia-dcgm.service"
# By level. The diagnostic has no limit of its own.
DIAGNOSTIC_SECONDS = {1: 300, 2: 1200, 3: 3600, 4: 14400}


def check_dcgm_diag(host: Inspection) -> CheckResult:
    from .._checks import _dcgm_diag  # a host compiles what it imports on every call, and few calls run this check

    if host.devices_in_use:
        return in_use("a job is running")
    return _dcgm_diag.check(host, DIAGNOSTIC_SECONDS[host.dcgm_diag_level])


DCGM = Declaration(
    "nvidia_dcgm",
    title="DCGM engine",
    runs_on="either",
    image=ImageTags(newest="4.7.0-ubuntu24.04", baseline="4.6.0-1-ubuntu24.04"),
    daemons=(ENGINE_UNIT,),
    footprint=Footprint(packages=("datacenter-gpu-manager*",), units=(ENGINE_UNIT,)),
    checks=(
        # It tests the GPUs, with an engine that may be someone else's.
        Check(
            "dcgm_diag",
            roles=("nvidia_driver",),
            on_host=check_dcgm_diag,
            needs=("driver", "fabric"),
            on_request=True,
            costly=True,
        ),
    ),
)
