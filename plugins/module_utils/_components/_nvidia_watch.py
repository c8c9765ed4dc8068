"""The watch: its footprint on a host. It runs the other components' checks, and has none of its own."""

from __future__ import annotations

from .._system import _systemd
from .._watch._names import AT_BOOT, COMMAND, CONFIG, DIGEST, SERVICE, TIMER
from ._declaration import Declaration, Footprint

UNITS = (SERVICE, TIMER, AT_BOOT)

WATCH = Declaration(
    "nvidia_watch",
    title="watch",
    runs_on="host",
    needs_gpus=True,
    footprint=Footprint(files=(COMMAND, CONFIG, DIGEST, *map(_systemd.unit_path, UNITS)), units=UNITS),
)
