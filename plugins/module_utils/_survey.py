"""All that planning needs to know about a host. It never calls into the driver, so a sick GPU cannot hang it."""

from __future__ import annotations

import glob
import os
import re
from typing import TypedDict

from . import _apt, _boot, _cdi, _dnf, _driver, _files, _pci, _proof, _runtimes, _systemd
from ._files import read
from ._packages import Source, matches

PACKAGE_PATTERNS = (
    *("*nvidia*", "libcuda*", "libnv*", "cuda-drivers*", "nvlsm", "*-versionlock"),
    *("dkms", "linux-headers-*", "linux-image-*", "kernel*"),
)
OTHER_MODULES = ("nouveau", "mlx5_core", "ib_umad", *_driver.ADD_ON_MODULES)
UNITS = (*_driver.SERVICES, "nvidia-cdi-refresh.service", "nvidia-cdi-refresh.path")


class OperatingSystem(TypedDict):
    id: str
    version: str
    codename: str
    package_manager: str


class Driver(TypedDict):
    loaded_version: str
    library_version: str
    modules: dict[str, _driver.ModuleFile | None]
    built_by_dkms: bool
    runfile: bool
    other_modules: list[str]
    nouveau_in_use: bool
    holders: list[_driver.Holder]


class Survey(TypedDict):
    os: OperatingSystem
    architecture: str
    hostname: str
    machine_id: str
    system_uuid: str
    is_root: bool
    kernel: str
    next_kernel: str
    initramfs_command: list[str]
    initramfs_stale: bool
    secure_boot: _boot.SecureBoot
    gpus: list[_pci.PciGpu]
    switch_board: str
    driver: Driver
    packages: dict[str, str]
    package_sources: list[Source]
    packages_interrupted: bool
    services: dict[str, _systemd.Unit]
    runtimes: list[_runtimes.Runtime]
    cdi_problems: list[str]
    files: dict[str, str]
    proof: _proof.Proof


def collect(driver_root: str, with_runtime_config: bool) -> Survey:
    system = os.uname()
    next_kernel = _boot.next_kernel() or system.release
    operating_system = _operating_system()
    manager = _dnf if operating_system["package_manager"] == "dnf" else _apt
    return {
        "os": operating_system,
        "architecture": system.machine,
        "hostname": system.nodename,
        "machine_id": read("/etc/machine-id").strip(),
        "system_uuid": read("/sys/class/dmi/id/product_uuid").strip(),
        "is_root": os.geteuid() == 0,
        "kernel": system.release,
        "next_kernel": next_kernel,
        "initramfs_command": _boot.initramfs_command(),
        "initramfs_stale": _boot.initramfs_predates(glob.glob("/etc/modprobe.d/gpufleet-*.conf")),
        "secure_boot": _boot.secure_boot(),
        "gpus": _pci.gpus(),
        "switch_board": _pci.switch_board(),
        "driver": {
            "loaded_version": _driver.loaded_version(),
            "library_version": _driver.library_version(driver_root),
            "modules": {kernel: _driver.module_file(kernel) for kernel in {system.release, next_kernel}},
            "built_by_dkms": bool(glob.glob(f"/var/lib/dkms/nvidia*/{_driver.loaded_version()}/{system.release}")),
            "runfile": _driver.has_runfile_install(),
            "other_modules": [name for name in OTHER_MODULES if _driver.is_loaded(name)],
            "nouveau_in_use": read("/sys/module/nouveau/refcnt").strip() not in ("", "0"),
            "holders": _driver.holders(),
        },
        "packages": {name: version for name, version in manager.installed().items() if matches(name, PACKAGE_PATTERNS)},
        "package_sources": manager.sources(),
        "packages_interrupted": manager.is_interrupted(),
        "services": _systemd.units(UNITS),
        "runtimes": _runtimes.find(with_runtime_config),
        "cdi_problems": _cdi.problems(),
        "files": _files.managed_files(),
        "proof": _proof.current(driver_root),
    }


def _operating_system() -> OperatingSystem:
    fields = dict(re.findall(r"^(\w+)=[\"']?([^\"'\n]*)", read("/etc/os-release"), re.M))
    return {
        "id": fields.get("ID", "linux"),
        "version": fields.get("VERSION_ID", ""),
        "codename": fields.get("VERSION_CODENAME", ""),
        "package_manager": "dnf" if re.search(r"rhel|fedora", f"{fields.get('ID')} {fields.get('ID_LIKE')}") else "apt",
    }
