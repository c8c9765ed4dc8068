"""Builds Debian packages and signed apt repositories."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from lab.packages import SIGNER, Key, Package
from lab.shell import run, write


def build(package: Package, directory: Path) -> None:
    control = {
        "Package": package.name,
        "Version": package.version,
        "Architecture": "amd64",
        "Maintainer": SIGNER,
        "Depends": ", ".join(package.depends),
        **dict.fromkeys(("Provides", "Conflicts", "Replaces"), package.exclusive),
        "Description": "Stand-in for tests",
    }
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        root.chmod(0o755)
        write(root / "DEBIAN/control", "".join(f"{key}: {value}\n" for key, value in control.items() if value))
        for name, script in _scripts(package).items():
            if script:
                write(root / "DEBIAN" / name, f"#!/bin/sh\nset -e\n{script}\n", 0o755)
        package.lay_out(root)
        directory.mkdir(parents=True, exist_ok=True)
        run("dpkg-deb", "--root-owner-group", "-Zgzip", "--build", root, directory)


def _scripts(package: Package) -> dict[str, str]:
    if not (service := package.service):
        return {"postinst": package.after_install, "prerm": package.before_removal}
    return {
        "postinst": f"deb-systemd-helper enable {service} || true\nsystemctl daemon-reload\n"
        f"deb-systemd-invoke restart {service} || true",
        "prerm": f'[ "$1" != remove ] || deb-systemd-invoke stop {service} || true',
    }


def flat_repository(directory: Path, packages: Iterable[Package], key: Key) -> None:
    for package in packages:
        build(package, directory)
    write(directory / "Packages", run("apt-ftparchive", "packages", ".", cwd=directory))
    _sign(directory, key, Origin="NVIDIA", Label="NVIDIA CUDA" if "cuda" in directory.parts else "NVIDIA")


def archive_suite(root: Path, suite: str, components: dict[str, list[Package]], key: Key) -> None:
    for component, packages in components.items():
        pool = Path("pool", suite, component)
        (root / pool).mkdir(parents=True)
        for package in packages:
            build(package, root / pool)
        index = root / "dists" / suite / component / "binary-amd64/Packages"
        write(index, run("apt-ftparchive", "packages", pool, cwd=root))
    _sign(root / "dists" / suite, key, Codename=suite, Components=" ".join(components), Architectures="amd64")


def _sign(directory: Path, key: Key, **fields: str) -> None:
    options = [f"-oAPT::FTPArchive::Release::{name}={value}" for name, value in fields.items()]
    release = run("apt-ftparchive", *options, "release", ".", cwd=directory)
    write(directory / "InRelease", run("gpg", "--clearsign", env=key, stdin=release))
