"""NVIDIA's devices as VFIO sees them: their IOMMU groups, and who uses them."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TypedDict

from .._system._files import STATE_DIRECTORY, read
from .._system._process import HostError
from . import _driver, _pci

# The addresses of the devices that we have bound.
RECORD = f"{STATE_DIRECTORY}/nvidia_vfio.json"
# Where someone else may have named a driver for a device.
OVERRIDES = "/etc/driverctl.d"
PCI_BRIDGE_CLASS = "0x0604"


class Device(TypedDict):
    # gpu, nvswitch, function (another one of NVIDIA's, such as a GPU's sound), bridge, or foreign.
    kind: str
    driver: str
    # The driver that someone has told driverctl to give it at each boot; empty if none.
    driverctl_override: str
    # The other devices of its IOMMU group.
    group: list[str]
    virtual_functions: int


def devices() -> dict[str, Device]:
    """Return, by address, NVIDIA's devices and all that shares a group with one."""
    own = [*(gpu["address"] for gpu in _pci.gpus()), *_pci.nvswitches()]
    addresses = sorted({*own, *(other for address in own for other in _group_of(address))})
    return {address: _describe(address) for address in addresses}


def with_their_groups(chosen: Collection[str], found: Mapping[str, Device]) -> list[str]:
    """Return all that has to be bound. VFIO hands a group over only as a whole, but for its bridges."""
    for address in chosen:
        for other in (other for other in found[address]["group"] if other not in chosen):
            if found[other]["kind"] not in ("function", "bridge"):
                what = "a device of another maker" if found[other]["kind"] == "foreign" else "which is not chosen"
                raise HostError(f"{address} shares its IOMMU group with {other}, {what}")
    functions = (other for each in chosen for other in found[each]["group"] if found[other]["kind"] == "function")
    return sorted({*chosen, *functions})


def is_vfio(driver: str) -> bool:
    return "vfio" in driver


def is_nvidias(driver: str) -> bool:
    """The module nvidia has one driver for the GPUs, and one for the NVSwitches."""
    return driver in ("nvidia", "nvidia-nvswitch")


def recorded(text: str) -> list[str]:
    """Return the addresses in the text of the record. A damaged one names none."""
    try:
        return [str(address) for address in json.loads(text)["devices"]]
    except (ValueError, KeyError, TypeError):
        return []


def guests(addresses: Collection[str] | None = None) -> list[_driver.Holder]:
    """Return the processes, such as qemu, that use these devices or one of their vGPUs. By default: any of NVIDIA's."""
    if not any(name != "vfio" for name in (path.name for path in Path("/dev/vfio").glob("*"))):
        return []
    physical = [_pci.DEVICES / address for address in (devices() if addresses is None else addresses)]
    functions = [*physical, *(function for device in physical for function in device.glob("virtfn*"))]
    mediated = [kind.parent for function in functions for kind in function.glob("*/mdev_type")]
    nodes = {node for device in (*functions, *mediated) for node in _device_nodes(device)}
    return _driver.processes_with_open(nodes.__contains__)


def _device_nodes(device: Path) -> list[str]:
    """A guest opens its group or, with iommufd, the device itself."""
    group = (device / "iommu_group").resolve().name
    return [f"/dev/vfio/{group}", *(f"/dev/vfio/devices/{path.name}" for path in device.glob("vfio-dev/*"))]


def _group_of(address: str) -> list[str]:
    members = (_pci.DEVICES / address).glob("iommu_group/devices/*")
    return sorted(member.name for member in members if member.name != address)


def _describe(address: str) -> Device:
    device = _pci.DEVICES / address
    return {
        "kind": _kind(device),
        "driver": _pci.bound_driver(device),
        "driverctl_override": read(f"{OVERRIDES}/pci-{address}").strip(),
        "group": _group_of(address),
        "virtual_functions": int(read(device / "sriov_numvfs") or 0),
    }


def _kind(device: Path) -> str:
    pci_class = read(device / "class")
    if pci_class.startswith(PCI_BRIDGE_CLASS):
        return "bridge"
    if read(device / "vendor").strip() != _pci.NVIDIA:
        return "foreign"
    if pci_class.startswith(_pci.GPU_CLASSES):
        return "gpu"
    return "nvswitch" if pci_class.startswith(_pci.BRIDGE_CLASS) else "function"
