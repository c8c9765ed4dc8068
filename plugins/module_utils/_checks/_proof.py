"""The record of which checks have passed on this boot and stack."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from typing import Any, TypedDict

from .._gpu import _driver, _pci
from .._system import _files
from ._results import CheckResult

PATH = f"{_files.STATE_DIRECTORY}/proof.json"
FORMAT = 1


class Proof(TypedDict):
    format: int
    stack: str
    # The most GPUs that the host was proven with, those that it has set aside for virtual machines included.
    # It outlives the stack.
    gpu_count: int
    checks: dict[str, str]
    # By check, why it has not passed on this stack. And the GPUs or MIG instances on which `cuda` has, by UUID.
    lacking: dict[str, str]
    devices: list[str]
    time: str
    # A digest of the stack without the boot, and the checks that have passed on that in earlier boots.
    software: str
    passed_before: list[str]
    # The GPUs as they were when `driver` last passed, so that one that has gone can still be named.
    gpus: list[dict[str, Any]]


def current(driver_root: str) -> Proof:
    """Return the stored proof, without its checks if the host has rebooted or changed since."""
    records = _files.read_all([_files.RECORDS])
    boot_id = _files.read("/proc/sys/kernel/random/boot_id")
    versions = _driver.loaded_version(), _driver.library_version(driver_root)

    def proof_of(gpus: list[_pci.PciGpu]) -> Proof:
        identities = [{"address": gpu["address"], "device_id": gpu["device_id"]} for gpu in gpus]
        software = (*versions, identities, records)
        return parse(_files.read(PATH), digest(boot_id, *software), digest(*software))

    # A proof of all the GPUs also holds for those that are left when some go to virtual machines.
    on_bus = _pci.gpus()
    in_use, for_guests = _pci.in_use(on_bus), _pci.for_guests(on_bus)
    of_all = proof_of([gpu for gpu in on_bus if gpu in in_use or gpu in for_guests])
    return of_all if of_all["checks"] or of_all["passed_before"] else proof_of(in_use)


def unmet_count(found: int, on_bus: list[_pci.PciGpu], wanted: int, proven: int) -> int:
    """Say how many GPUs the driver should have, if it has found fewer; otherwise 0.

    `wanted` is the user's number, or 0.
    """
    expected = wanted or proven
    # GPUs that went to virtual machines are not lost, as long as all that were proven are still there.
    all_accounted_for = expected <= proven <= found + len(_pci.for_guests(on_bus))
    return 0 if found >= expected or all_accounted_for else expected


def blank(stack: str = "", software: str = "") -> Proof:
    return {
        "format": FORMAT,
        "stack": stack,
        "gpu_count": 0,
        "checks": {},
        "lacking": {},
        "devices": [],
        "time": "",
        "software": software,
        "passed_before": [],
        "gpus": [],
    }


def parse(text: str, stack: str, software: str = "") -> Proof:
    """Return what the stored proof says about this stack."""
    try:
        return _about(json.loads(text), blank(stack, software))
    except (ValueError, KeyError, TypeError, AttributeError):
        return blank(stack, software)


def _about(stored: dict[str, Any], proof: Proof) -> Proof:
    """Release 0.2.0 has stored only the first four keys."""
    proof["gpu_count"], proof["time"] = int(stored["gpu_count"]), str(stored.get("time", ""))
    proof["gpus"] = [dict(gpu) for gpu in stored.get("gpus", []) if gpu["uuid"] and gpu["address"]]
    if stored["stack"] == proof["stack"]:
        proof["checks"], proof["lacking"] = dict(stored["checks"]), dict(stored.get("lacking", {}))
        proof["devices"] = list(map(str, stored.get("devices", [])))
    if stored["stack"] and proof["software"] and stored.get("software") == proof["software"]:
        proof["passed_before"] = sorted({*stored.get("passed_before", []), *stored["checks"]} - proof["checks"].keys())
    return proof


def identity(gpu: Mapping[str, Any]) -> dict[str, Any]:
    """Return what a GPU's summary says that does not change with its use."""
    return {key: gpu.get(key, "") for key in ("uuid", "address", "product", "serial", "vbios")}


def still_passed_before(proof: Proof, results: Mapping[str, CheckResult]) -> list[str]:
    """What a check finds now replaces what it has found in an earlier boot. A skip finds nothing."""
    return [name for name in proof["passed_before"] if name not in results or results[name]["status"] == "skip"]


def voided(text: str) -> str:
    """Return the stored proof with a stack that nothing has, so that none of its checks counts any more."""
    try:
        return json.dumps({**json.loads(text), "stack": ""}, sort_keys=True)
    except (ValueError, TypeError):
        return text


def serialize(proof: Proof) -> str:
    kept = {key: value for key, value in proof.items() if value or key in ("stack", "gpu_count", "checks")}
    return json.dumps(kept, sort_keys=True)


def store(proof: Proof) -> None:
    if _files.read(PATH) != serialize(proof):
        _files.write(PATH, serialize(proof))


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]
