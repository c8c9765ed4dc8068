"""NVIDIA's devices on the PCI bus, read from sysfs so that no driver is needed."""

from __future__ import annotations

from pathlib import Path
from typing import TypedDict

from ._files import read

NVIDIA = "0x10de"
GPU_CLASSES = ("0x0300", "0x0302")


class PciGpu(TypedDict):
    address: str
    device_id: str


def gpus() -> list[PciGpu]:
    return [
        {"address": device.name, "device_id": read(device / "device").strip().removeprefix("0x")}
        for device in sorted(Path("/sys/bus/pci/devices").glob("*"))
        if read(device / "vendor").strip() == NVIDIA and read(device / "class").startswith(GPU_CLASSES)
    ]
