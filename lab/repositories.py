"""Lays out the stand-ins for NVIDIA's two repositories and for the distributions' archives."""

import hashlib
import platform
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from lab import debs, layout, rpms
from lab.catalog import archives, dcgm, drivers, gds, keyring, nccl, suse, toolkit
from lab.packages import Key, Package, signing_key
from lab.shell import cached, run, say
from lab.spec import SYSTEMS

# Where NVIDIA keeps its keys. The lab's has another fingerprint, so it is accepted only if it is named.
KEY_FILES = {
    "debian12": "3bf863cc.pub",
    "debian13": "8793F200.pub",
    "ubuntu2204": "3bf863cc.pub",
    "ubuntu2404": "3bf863cc.pub",
    "ubuntu2604": "60DF8A40.pub",
    "rhel9": "D42D0685.pub",
    "rhel10": "CDF6BA43.pub",
    "amzn2023": "D42D0685.pub",
    "sles15": "D42D0685.pub",
    "opensuse15": "D42D0685.pub",
    "suse16": "3A8B5622.pub",
}
INPUTS = (
    "catalog/*.py",
    "debs.py",
    "packages.py",
    "rpms.py",
    "repositories.py",
    "node/__init__.py",
    "node/*.c",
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
        run("gpg", "--output", root / "cuda/key.gpg", "--export", env=key)
        for distro, packages in _deb_packages().items():
            packages.append(keyring.package(distro, (root / "cuda/key.gpg").read_bytes()))
            debs.flat_repository(place(distro), packages, key)
        rpms.repository(
            place("rhel10"),
            [
                *drivers.for_rpm(),
                *dcgm.engine(),
                dcgm.exporter(),
                *nccl.for_rpm(),
                *gds.packages(),
                *toolkit.packages(),
            ],
            key,
        )
        _cuda_for_suse(place, key)
    for distro in ("rhel9", "amzn2023"):
        shutil.copytree(place("rhel10"), place(distro))
        rpms.add_streams(place(distro), "nvidia-driver", drivers.streams())
    for distro, name in KEY_FILES.items():
        shutil.copy(root / "cuda/key.asc", place(distro) / name)


def _cuda_for_suse(place: Callable[[str], Path], key: Key) -> None:
    """Only the driver itself has other packages than on Enterprise Linux. The rest is not built twice."""
    shared = [path for path in place("rhel10").rglob("*.rpm") if not path.name.startswith(suse.ONLY_ON_ENTERPRISE)]
    rpms.repository(place("sles15"), suse.of_nvidia(), key, signed="both", ready=shared)
    shutil.copytree(place("sles15"), place("opensuse15"))
    later = [path for path in place("sles15").rglob("*.rpm") if "-580." not in path.name]
    rpms.repository(place("suse16"), [], key, signed="both", ready=later)


def _deb_packages() -> dict[str, list[Package]]:
    everywhere = [*dcgm.engine(), *gds.packages(), *toolkit.packages()]
    on_ubuntu = [*everywhere, dcgm.exporter(), *nccl.for_deb(), replace(archives.DEB_DKMS, version="1:3.2.2-1ubuntu1")]
    return {
        # Whether the exporter and NCCL are packaged for every system is unknown, so one goes without.
        "debian12": [*drivers.for_debian(drivers.VERSIONS, drivers.FROM_CONTRIB), *everywhere],
        "debian13": [*drivers.for_debian(drivers.LATER_VERSIONS), *everywhere, dcgm.exporter(), *nccl.for_deb()],
        "ubuntu2204": [*drivers.for_ubuntu(drivers.VERSIONS), *on_ubuntu],
        "ubuntu2404": [*drivers.for_ubuntu(drivers.VERSIONS), *on_ubuntu],
        "ubuntu2604": [*drivers.for_ubuntu(drivers.LATER_VERSIONS), *on_ubuntu],
    }


def _toolkit(root: Path) -> None:
    with signing_key(root / "toolkit/key.asc") as key:
        debs.flat_repository(root / "toolkit/deb/amd64", toolkit.packages(), key)
        rpms.repository(root / "toolkit/rpm/x86_64", toolkit.packages(), key, signed="metadata")
    # The same again in NVIDIA's own layout, where the key lies beside `stable`.
    (root / "nvidia").mkdir()
    (root / "nvidia/stable").symlink_to("../toolkit")
    (root / "nvidia/gpgkey").symlink_to("../toolkit/key.asc")


def _archives(root: Path) -> None:
    with signing_key(root / "archive/key.asc") as key:
        for system in (system for system in SYSTEMS.values() if system.codename):
            debs.archive_suite(root / "archive", system.codename, archives.deb_components(system), key)
        rpms.repository(root / "archive/rpm", archives.rpm_base(SYSTEMS["rocky9"]), key)
        rpms.repository(root / "archive/crb", archives.CODE_READY_BUILDER, key)
        rpms.repository(root / "epel/9/Everything/x86_64", [archives.DKMS], key)
        rpms.repository(root / "archive/suse-base", suse.base(SYSTEMS["sles15"]), key, signed="both")
        rpms.repository(root / "archive/suse-updates", suse.updates(), key, signed="both")
    shutil.copytree(root / "epel/9", root / "epel/10")
    for major in (9, 10):
        shutil.copy(root / "archive/key.asc", root / f"epel/RPM-GPG-KEY-EPEL-{major}")
