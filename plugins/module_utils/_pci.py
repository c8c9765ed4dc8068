"""NVIDIA's devices on the PCI bus, read from sysfs so that no driver is needed."""

from __future__ import annotations

from pathlib import Path
from typing import TypedDict

from ._files import read

DEVICES = Path("/sys/bus/pci/devices")
NVIDIA = "0x10de"
MELLANOX = "0x15b3"
GPU_CLASSES = ("0x0300", "0x0302")
BRIDGE_CLASS = "0x0680"
NVSWITCH_IDS = (*range(0x1AE8, 0x1B00), *range(0x22A0, 0x22B0))


class PciGpu(TypedDict):
    address: str
    device_id: str


def gpus() -> list[PciGpu]:
    """Without the virtual functions of a vGPU host."""
    return [
        {"address": address, "device_id": device_id}
        for address, device_id in _devices(GPU_CLASSES)
        if not (DEVICES / address / "physfn").exists()
    ]


def switch_board() -> str:
    """`nvswitch`, `nvlink5`, or empty if the host has no switches of its own for Fabric Manager to run."""
    if any(int(device_id, 16) in NVSWITCH_IDS for _, device_id in _devices((BRIDGE_CLASS,))):
        return "nvswitch"
    # NVLink 5 switches are no PCI devices; they are managed through ConnectX bridges, whose product data says so.
    bridges = (device for device in _all_devices() if read(device / "vendor").strip() == MELLANOX)
    return "nvlink5" if any("SW_MNG" in read(device / "vpd") for device in bridges) else ""


def _devices(classes: tuple[str, ...]) -> list[tuple[str, str]]:
    return [
        (device.name, read(device / "device").strip().removeprefix("0x"))
        for device in _all_devices()
        if read(device / "vendor").strip() == NVIDIA and read(device / "class").startswith(classes)
    ]


def _all_devices() -> list[Path]:
    return sorted(DEVICES.glob("*"))
