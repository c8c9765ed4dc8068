"""The record of which checks have passed on this boot and stack."""

from __future__ import annotations

import hashlib
import json
from typing import TypedDict

from . import _driver, _files, _pci

PATH = f"{_files.STATE_DIRECTORY}/proof.json"
FORMAT = 1


class Proof(TypedDict):
    format: int
    stack: str
    # The most GPUs that the host was proven with. It outlives the stack.
    gpu_count: int
    checks: dict[str, str]


def current(driver_root: str) -> Proof:
    """The stored proof, without its checks if the host has rebooted or changed since."""
    prefix = f"{_files.STATE_DIRECTORY}/nvidia_"
    records = {path: text for path, text in _files.managed_files().items() if path.startswith(prefix)}
    boot_id = _files.read("/proc/sys/kernel/random/boot_id")
    stack = digest(boot_id, _driver.loaded_version(), _driver.library_version(driver_root), _pci.gpus(), records)
    return parse(_files.read(PATH), stack)


def parse(text: str, stack: str) -> Proof:
    try:
        stored = json.loads(text)
        checks, gpu_count = dict(stored["checks"]) if stored["stack"] == stack else {}, int(stored["gpu_count"])
    except (ValueError, KeyError, TypeError):
        checks, gpu_count = {}, 0
    return {"format": FORMAT, "stack": stack, "gpu_count": gpu_count, "checks": checks}


def serialize(proof: Proof) -> str:
    return json.dumps(proof, sort_keys=True)


def store(proof: Proof) -> None:
    if _files.read(PATH) != serialize(proof):
        _files.write(PATH, serialize(proof))


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]
