"""Lays out the stand-ins for NVIDIA's two repositories and for the distributions' archives."""

import hashlib
import platform
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lab import debs, layout, rpms
from lab.catalog import drivers, others
from lab.packages import signing_key
from lab.shell import cached, say
from lab.spec import SYSTEMS

INPUTS = (
    "catalog/*.py",
    "debs.py",
    "packages.py",
    "rpms.py",
    "repositories.py",
    "node/__init__.py",
    "node/libcuda.c",
    "node/metrics.py",
)


def directory() -> Path:
    digest = hashlib.sha256(f"{platform.release()} {SYSTEMS}".encode())
    for path in sorted(path for pattern in INPUTS for path in layout.SOURCE.glob(pattern)):
        digest.update(path.read_bytes())
    return cached(layout.CACHE / "repositories" / digest.hexdigest()[:12], _build)


def _build(root: Path) -> None:
    say("building the stand-in repositories (once)")
    with ThreadPoolExecutor() as pool:
        jobs = [pool.submit(part, root) for part in (_cuda, _toolkit, _archives)]
    for job in jobs:
        job.result()


def _cuda(root: Path) -> None:
    def place(distro: str) -> Path:
        return root / "cuda" / distro / "x86_64"

    with signing_key(root / "cuda/key.asc") as key:
        debs.flat_repository(place("debian13"), [*drivers.for_debian(), *others.dcgm()], key)
        debs.flat_repository(place("ubuntu2404"), [*drivers.for_ubuntu(), *others.dcgm()], key)
        rpms.repository(place("rhel10"), [*drivers.for_rpm(), *others.dcgm()], key)
    for original, copy in (
        ("debian13", "debian12"),
        ("ubuntu2404", "ubuntu2204"),
        ("rhel10", "rhel9"),
        ("rhel10", "amzn2023"),
    ):
        shutil.copytree(place(original), place(copy))
    for distro in ("rhel9", "amzn2023"):
        rpms.add_streams(place(distro), "nvidia-driver", drivers.streams())
    # Where NVIDIA keeps its key. This one has another fingerprint, so it is accepted only if it is named.
    shutil.copy(root / "cuda/key.asc", place("debian13") / "8793F200.pub")


def _toolkit(root: Path) -> None:
    with signing_key(root / "toolkit/key.asc") as key:
        debs.flat_repository(root / "toolkit/deb/amd64", others.toolkit(), key)
        rpms.repository(root / "toolkit/rpm/x86_64", others.toolkit(), key, sign_metadata=True)


def _archives(root: Path) -> None:
    with signing_key(root / "archive/key.asc") as key:
        for system in (system for system in SYSTEMS.values() if system.codename):
            components = {"main": others.deb_archive()}
            if system.id == "ubuntu":
                components["restricted"] = drivers.ubuntu_archive()
            debs.archive_suite(root / "archive", system.codename, components, key)
        rpms.repository(root / "archive/rpm", others.rpm_archive(), key)
        rpms.repository(root / "epel/9/Everything/x86_64", [others.DKMS], key)
    shutil.copytree(root / "epel/9", root / "epel/10")
    for major in (9, 10):
        shutil.copy(root / "archive/key.asc", root / f"epel/RPM-GPG-KEY-EPEL-{major}")
