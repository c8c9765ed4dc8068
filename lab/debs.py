"""Builds Debian packages and signed apt repositories."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from lab.shell import run, write


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    depends: tuple[str, ...] = ()
    # A virtual package that only one package at a time may provide.
    exclusive: str = ""
    files: dict[str, str | bytes] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    postinst: str = ""
    prerm: str = ""


def build(package: Package, directory: Path) -> None:
    control = {
        "Package": package.name,
        "Version": package.version,
        "Architecture": "amd64",
        "Maintainer": "gpufleet lab <lab@example.com>",
        "Depends": ", ".join(package.depends),
        **dict.fromkeys(("Provides", "Conflicts", "Replaces"), package.exclusive),
        "Description": "Stand-in for tests",
    }
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        root.chmod(0o755)
        write(root / "DEBIAN/control", "".join(f"{key}: {value}\n" for key, value in control.items() if value))
        for name, script in (("postinst", package.postinst), ("prerm", package.prerm)):
            if script:
                write(root / "DEBIAN" / name, f"#!/bin/sh\nset -e\n{script}\n", 0o755)
        for name, content in package.files.items():
            path = root / name
            write(path, "", 0o755 if path.parent.name.endswith("bin") else 0o644)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        for name, target in package.links.items():
            (root / name).symlink_to(target)
        directory.mkdir(parents=True, exist_ok=True)
        run("dpkg-deb", "--root-owner-group", "-Zgzip", "--build", root, directory)


@contextmanager
def signing_key(public_key: Path) -> Iterator[dict[str, str]]:
    """Make a throwaway key and export it; yields the environment in which gpg signs with it."""
    with tempfile.TemporaryDirectory() as home:
        env = {**os.environ, "GNUPGHOME": home}
        try:
            generate = ("--quick-generate-key", "gpufleet lab <lab@example.com>", "ed25519", "sign", "never")
            run("gpg", "--batch", "--passphrase", "", *generate, env=env)
            write(public_key, run("gpg", "--armor", "--export", env=env))
            yield env
        finally:
            run("gpgconf", "--kill", "gpg-agent", env=env)


def flat_repository(directory: Path, packages: Iterable[Package], key: dict[str, str]) -> None:
    for package in packages:
        build(package, directory)
    write(directory / "Packages", run("apt-ftparchive", "packages", ".", cwd=directory))
    _sign(directory, key, Origin="NVIDIA")


def archive_suite(root: Path, suite: str, components: dict[str, list[Package]], key: dict[str, str]) -> None:
    for component, packages in components.items():
        pool = Path("pool", suite, component)
        (root / pool).mkdir(parents=True)
        for package in packages:
            build(package, root / pool)
        index = root / "dists" / suite / component / "binary-amd64/Packages"
        write(index, run("apt-ftparchive", "packages", pool, cwd=root))
    _sign(root / "dists" / suite, key, Codename=suite, Components=" ".join(components), Architectures="amd64")


def _sign(directory: Path, key: dict[str, str], **fields: str) -> None:
    options = [f"-oAPT::FTPArchive::Release::{name}={value}" for name, value in fields.items()]
    release = run("apt-ftparchive", *options, "release", ".", cwd=directory)
    write(directory / "InRelease", run("gpg", "--clearsign", env=key, stdin=release))
