"""Tuning: its footprint on a host. The driver's checks show that the GPUs still work with it."""

from __future__ import annotations

from .._system import _systemd
from .._system._files import STATE_DIRECTORY
from ._declaration import Declaration, Footprint

TUNING_AT_BOOT = "gpufleet-nvidia-tuning.service"
# Not named as the other records, which are part of the stack: taking over what the GPUs have already voids no proof.
TUNING_RECORD = f"{STATE_DIRECTORY}/tuning.json"

TUNING = Declaration(
    "nvidia_tuning",
    title="GPU tuning",
    runs_on="host",
    needs_gpus=True,
    setup_jobs=(TUNING_AT_BOOT,),
    footprint=Footprint(files=(_systemd.unit_path(TUNING_AT_BOOT), TUNING_RECORD), units=(TUNING_AT_BOOT,)),
)
