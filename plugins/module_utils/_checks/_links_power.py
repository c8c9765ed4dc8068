"""Judges the GPUs' power limits against their defaults, or against what our tuning has set."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

from .._gpu import _smi
from .._system import _files
from ._results import Finding, fault, warning

FIND_THE_CAUSE = (
    "Find what has set it: nvidia-smi -pl, or a power cap in the BMC. To keep it, set nvidia_tuning_power_limit."
)
RUN_SITE = "Run site, which sets it again. If it stays low, look for a power cap in the BMC."
# A smaller difference is rounding.
LEAST_WATTS = 1


def findings(gpus: list[_smi.Gpu], tuning_record: str) -> Iterator[Finding]:
    try:
        ours = _our_limits(tuning_record)
    except (ValueError, KeyError, TypeError, AttributeError):
        message = f"{tuning_record} cannot be read, so the power limits were not checked"
        yield warning("link_unreadable", message, "Run plan, which says what is wrong with it.")
        return
    for gpu in gpus:
        # The limit in force. Older drivers have another name for it.
        limit = _watts(gpu, "current_power_limit") or _watts(gpu, "enforced_power_limit")
        expected = ours.get(gpu.address, _watts(gpu, "default_power_limit"))
        if limit and limit <= expected - LEAST_WATTS:
            whose, fix = ("our", RUN_SITE) if gpu.address in ours else ("its default", FIND_THE_CAUSE)
            message = f"GPU {gpu.number}: the power limit is {limit:g} W, below {whose} {expected:g} W"
            yield fault("power_limit_lowered", message, fix, gpus=[gpu.uuid])


def _our_limits(path: str) -> dict[str, float]:
    """Return, by address, the limits that we have set. In the middle of a change any limit may be ours, which is 0."""
    text = _files.read(path)
    if not text:
        return {}
    record = json.loads(text)
    limits = {address: values["power_limit"] for address, values in record["gpus"].items() if "power_limit" in values}
    if not record["is_finished"]:
        return dict.fromkeys(limits, 0)
    return {address: float(limit) for address, limit in limits.items() if limit != "default"}


def _watts(gpu: _smi.Gpu, name: str) -> float:
    """Return 0 for N/A."""
    text = gpu.text(f"gpu_power_readings/{name}") or gpu.text(f"power_readings/{name}")
    match = re.fullmatch(r"([0-9]{1,6}(\.[0-9]+)?) W", text)
    return float(match[1]) if match else 0
