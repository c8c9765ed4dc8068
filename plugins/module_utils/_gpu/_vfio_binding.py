"""Gives devices to VFIO and takes them back. The record of them is also what the next boot goes by."""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Sequence

from .._system import _files
from .._system._process import HostError
from . import _driver, _driver_loading, _pci, _pci_binding, _vfio


def converge(chosen: Collection[str], services: Sequence[str]) -> bool:
    """Bind the `chosen` devices with their groups, and give back the others of ours. Return whether any has moved.

    To unbind a device that is in use would hang in the kernel. So the driver is unloaded first, which the kernel
    refuses while anything holds it. `services` are the units that may be stopped for that.
    """
    found, ours = _vfio.devices(), _vfio.recorded(_files.read(_vfio.RECORD))
    _require_groups(chosen)
    wanted = _vfio.with_their_groups(chosen, found)
    arriving = [address for address in wanted if not _vfio.is_vfio(found[address]["driver"])]
    leaving = [address for address in ours if address not in wanted]
    _refuse_if_used([found[address]["driver"] for address in arriving], leaving, services)

    _record([*wanted, *leaving])
    if any(_vfio.is_nvidias(found[address]["driver"]) for address in arriving):
        _unload_the_driver(arriving, services)
    for address in arriving:
        _pci_binding.bind(address)
    for address in leaving:
        _give_back(address)
    _record(wanted)
    return bool(arriving or leaving)


def has_work_for_the_driver() -> bool:
    """Whether the host has a module, and a GPU that is not for guests."""
    return bool(_pci.in_use(_pci.gpus()) and _driver.module_file(os.uname().release))


def _require_groups(chosen: Collection[str]) -> None:
    for address in chosen:
        if not (_pci.DEVICES / address / "iommu_group").exists():
            raise HostError(f"{address} is in no IOMMU group, so the IOMMU is off; look at the firmware's settings")


def _refuse_if_used(drivers: list[str], leaving: list[str], services: Sequence[str]) -> None:
    # Any guest may send over the host's NVSwitches.
    if guests := _vfio.guests(None if "nvidia-nvswitch" in drivers else leaving):
        raise _driver_loading.InUse(guests)
    if any(map(_vfio.is_nvidias, drivers)):
        _driver_loading.refuse_if_held(services)
    if "nouveau" in drivers and _driver.is_in_use("nouveau"):
        raise HostError("nouveau is in use and holds the GPUs; reboot the host so that it stays unloaded")


def _unload_the_driver(arriving: list[str], services: Sequence[str]) -> None:
    """Any call of nvidia-smi loads it again. The overrides keep it from these devices then."""
    for address in arriving:
        _pci_binding.reserve(address, _pci_binding.best_driver(address))
    try:
        _driver_loading.unload(services, ())
    except HostError:
        for address in arriving:
            _pci_binding.reserve(address, "")
        raise


def _give_back(address: str) -> None:
    """If it was driverctl that first gave it to VFIO, that must not do so again at the next boot."""
    device, override = _pci.DEVICES / address, f"{_vfio.OVERRIDES}/pci-{address}"
    if _vfio.is_vfio(_files.read(override)):
        _files.put(override, None)
    if not device.exists():
        return
    driver = _pci.bound_driver(device)
    if driver and not _vfio.is_vfio(driver):  # a run was killed between its reservation and its binding
        _pci_binding.reserve(address, "")
        return
    _pci_binding.move(address, "")
    if _vfio.is_vfio(driver := _pci.bound_driver(device)):
        raise HostError(f"{driver} has taken {address} again by its ID; remove any option ids=, and reboot")


def _record(addresses: list[str]) -> None:
    _files.put(_vfio.RECORD, json.dumps({"format": 1, "devices": sorted(addresses)}) + "\n" if addresses else None)
