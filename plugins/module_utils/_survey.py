"""All that planning needs to know about a host. It never calls into the driver, so a sick GPU cannot hang it."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TypedDict

from . import _apt, _cdi, _driver, _files, _pci, _proof, _runtimes, _systemd, _versions
from ._files import read
from ._resolution import matches

PACKAGE_PATTERNS = ("*nvidia*", "libcuda*", "libnv*", "cuda-drivers*", "dkms", "linux-headers-*", "linux-image-*")
UNITS = (*_driver.SERVICES, "nvidia-cdi-refresh.service")


class OperatingSystem(TypedDict):
    id: str
    version: str
    codename: str


class Driver(TypedDict):
    loaded_version: str
    library_version: str
    modules: dict[str, _driver.ModuleFile | None]
    runfile: bool
    nouveau: bool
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
    gpus: list[_pci.PciGpu]
    driver: Driver
    packages: dict[str, str]
    package_sources: list[_apt.Source]
    services: dict[str, _systemd.Unit]
    runtimes: list[_runtimes.Runtime]
    cdi_problems: list[str]
    files: dict[str, str]
    proof: _proof.Proof


def collect(driver_root: str, with_runtime_config: bool) -> Survey:
    system = os.uname()
    next_kernel = _newest_kernel() or system.release
    return {
        "os": _operating_system(),
        "architecture": system.machine,
        "hostname": system.nodename,
        "machine_id": read("/etc/machine-id").strip(),
        "system_uuid": read("/sys/class/dmi/id/product_uuid").strip(),
        "is_root": os.geteuid() == 0,
        "kernel": system.release,
        "next_kernel": next_kernel,
        "gpus": _pci.gpus(),
        "driver": {
            "loaded_version": _driver.loaded_version(),
            "library_version": _driver.library_version(driver_root),
            "modules": {kernel: _driver.module_file(kernel) for kernel in {system.release, next_kernel}},
            "runfile": _driver.has_runfile_install(),
            "nouveau": _driver.is_loaded("nouveau"),
            "holders": _driver.holders(),
        },
        "packages": {name: version for name, version in _apt.installed().items() if matches(name, PACKAGE_PATTERNS)},
        "package_sources": _apt.sources(),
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
    }


def _newest_kernel() -> str:
    releases = (path.name.removeprefix("vmlinuz-") for path in Path("/boot").glob("vmlinuz-*"))
    return max((name for name in releases if Path("/lib/modules", name).is_dir()), key=_versions.numbers, default="")
