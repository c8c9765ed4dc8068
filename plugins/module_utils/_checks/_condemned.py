"""The verdict on a GPU that keeps returning to repair. It passes idle checks, so `health` fails it by the record."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator

from .._gpu import _smi
from .._system._files import STATE_DIRECTORY, read
from ._results import Finding, fault

REPAIRS_RECORD = f"{STATE_DIRECTORY}/repairs.json"
# In place of a UUID, for faults that name no GPU.
WHOLE_NODE = "node"
FIX = "Have it replaced, or run site or repair once with nvidia_repair_release: true."


def in_record(text: str) -> list[str]:
    try:
        return [str(each) for each in json.loads(text)["condemned"]]
    except (ValueError, KeyError, TypeError):
        return []


def findings(gpus: list[_smi.Gpu], from_controller: Collection[str]) -> Iterator[Finding]:
    """The controller knows the verdict too, since a host may get a new disk."""
    condemned = {*in_record(read(REPAIRS_RECORD)), *from_controller}
    for gpu in (gpu for gpu in gpus if gpu.uuid in condemned):
        yield fault("condemned", f"GPU {gpu.number}: it keeps failing after its repairs", FIX, gpus=[gpu.uuid])
    if WHOLE_NODE in condemned:
        yield fault("condemned", "the node keeps failing after its repairs", FIX)
