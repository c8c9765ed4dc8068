"""Power limits, clock limits, compute mode and ECC mode, as the driver and the GPU keep them.

What lasts how long is from the NVML API reference, "Device Commands": ECC mode takes effect at the next boot and stays,
and the rest goes with the module, or with the last client unless persistence mode is on.
"""

import json
from pathlib import Path
from typing import NamedTuple

from lab.node import machine
from lab.node.machine import Gpu
from lab.node.mig import MEMORY


class Limits(NamedTuple):
    # In watts. The most is also the default.
    power: tuple[int, int]
    # In MHz.
    gpu_clocks: tuple[int, int]
    memory_clocks: tuple[int, ...]


# By PCI device ID. The T4, the B200, the GB200 and the A100 (with 40 GB there) are from the recordings in
# NVIDIA/k8s-test-infra. The H100 is from one in utkuozdemir/nvidia_gpu_exporter, but for its lowest clock. The V100 and
# the L40S are from no recording.
LIMITS = {
    0x1DB5: Limits((150, 300), (135, 1530), (877,)),
    0x1EB8: Limits((60, 70), (300, 1590), (5001, 405)),
    0x20B2: Limits((100, 400), (210, 1410), (1215,)),
    0x26B9: Limits((100, 350), (210, 2520), (9001, 405)),
    0x2330: Limits((200, 700), (345, 1980), (2619,)),
    0x2901: Limits((200, 1000), (120, 1965), (3996, 3402)),
    0x2941: Limits((200, 1200), (120, 2062), (3996,)),
}


def limits(gpu: Gpu) -> Limits:
    return LIMITS[gpu.model.device_id]


def settings(gpu: Gpu) -> dict[str, str]:
    """What has been set, by nvidia-smi's option. Tests read the file, since nvidia-smi shows no clock limits."""
    return dict(json.loads(_path(gpu).read_text())) if _path(gpu).exists() else {}


def store(gpu: Gpu, option: str, value: str | None) -> None:
    persistence = MEMORY / "persistence"
    if persistence.exists() and persistence.read_text() == "Enabled":
        changed = settings(gpu) | {option: value}
        _path(gpu).write_text(json.dumps({name: each for name, each in changed.items() if each is not None}))


def forget(gpu: Gpu) -> None:
    _path(gpu).unlink(missing_ok=True)


def has_ecc(gpu: Gpu, when: str) -> bool:
    """`when` is `current` or `pending`."""
    return not _ecc_off(gpu, when).exists()


def set_ecc(gpu: Gpu, when: str, on: bool) -> None:
    if on:
        _ecc_off(gpu, when).unlink(missing_ok=True)
    else:
        _ecc_off(gpu, when).touch()


def boot(gpu: Gpu) -> None:
    if machine.fault("ecc-stuck") != gpu.minor:
        set_ecc(gpu, "current", has_ecc(gpu, "pending"))


def _path(gpu: Gpu) -> Path:
    return MEMORY / f"tuning-{gpu.minor}"


def _ecc_off(gpu: Gpu, when: str) -> Path:
    return machine.HOME / f"ecc-off-{when}-{gpu.minor}"
