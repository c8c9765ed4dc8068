"""The verdicts on a GPU that keeps returning to repair, and on a node that has failed its burn-in.

Both pass idle checks, so `health` fails them by the record.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator

from .._gpu import _smi
from .._system._files import STATE_DIRECTORY, read
from ._results import Finding, fault

REPAIRS_RECORD = f"{STATE_DIRECTORY}/repairs.json"
# In place of a UUID: for faults that name no GPU, and for the verdict of a burn-in.
WHOLE_NODE, BY_BURN_IN = "node", "burn-in"
FIX = "Have it replaced, or run site or repair once with nvidia_repair_release: true."
WITHOUT_A_RECORD = "it was lost under load, or has lost its record since"
BURN_IN_FIX = "Have it mended, and run burn_in again. Or run site once with nvidia_repair_release: true."


def in_record(text: str) -> list[str]:
    try:
        condemned = [str(each) for each in json.loads(text)["condemned"]]
    except (ValueError, KeyError, TypeError):
        return []
    return [*condemned, BY_BURN_IN] if _why_burn_in_failed(text) else condemned


def findings(gpus: list[_smi.Gpu], from_controller: Collection[str]) -> Iterator[Finding]:
    """The controller knows the verdicts too, since a host may get a new disk."""
    record = read(REPAIRS_RECORD)
    condemned = {*in_record(record), *from_controller}
    for gpu in (gpu for gpu in gpus if gpu.uuid in condemned):
        yield fault("condemned", f"GPU {gpu.number}: it keeps failing after its repairs", FIX, gpus=[gpu.uuid])
    if WHOLE_NODE in condemned:
        yield fault("condemned", "the node keeps failing after its repairs", FIX)
    if BY_BURN_IN in condemned:
        for gpu_uuid, why in (_why_burn_in_failed(record) or {WHOLE_NODE: WITHOUT_A_RECORD}).items():
            named = [] if gpu_uuid == WHOLE_NODE else [gpu_uuid]
            yield fault("burn_in_failed", f"it has failed its burn-in ({why})", BURN_IN_FIX, gpus=named)


def _why_burn_in_failed(record: str) -> dict[str, str]:
    try:
        return {str(gpu): str(why) for gpu, why in json.loads(record)["failed_burn_in"].items()}
    except (ValueError, KeyError, TypeError, AttributeError):
        return {}
