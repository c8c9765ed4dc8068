"""Compares what dcgm-exporter serves with the host's GPUs, for the metrics check on a host and in a cluster."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ._smi import Summary

# A GPU's UUID, and the ID of a GPU instance on it; empty for the whole GPU.
Series = set[tuple[str, str]]


def parse(page: str) -> Series:
    label_sets = (dict(re.findall(r'(\w+)="([^"]*)"', row)) for row in re.findall(r"^DCGM_\w+\{(.*)\}", page, re.M))
    return {(labels["UUID"], labels.get("GPU_I_ID", "")) for labels in label_sets if "UUID" in labels}


def gap(series: Series, gpus: Sequence[Summary]) -> str:
    """What has no series; empty if nothing."""
    missing = []
    for number, gpu in enumerate(gpus):
        instances = enumerate(gpu.get("instances", []))
        wanted = {f"{number}/{index}": each["gpu_instance_id"] for index, each in instances} or {str(number): ""}
        missing += [name for name, instance in wanted.items() if (gpu["uuid"], instance) not in series]
    return f"GPU {', '.join(missing)}" if missing else "" if series else "any GPU"


def success(series: Series) -> str:
    return f"the exporter serves series for all {len({uuid for uuid, _ in series})} GPU(s)"


def local_address(listens_on: str) -> tuple[str, int]:
    host, _, port = listens_on.rpartition(":")
    return {"": "localhost", "0.0.0.0": "127.0.0.1", "[::]": "::1"}.get(host, host.strip("[]")), int(port)
