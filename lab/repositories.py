"""Lays out the stand-ins for NVIDIA's two repositories and for the distributions' archives."""

import hashlib
import platform
import shutil
from pathlib import Path

from lab import catalog, debs, layout
from lab.shell import cached, say
from lab.spec import SYSTEMS

INPUTS = ("catalog.py", "debs.py", "repositories.py", "spec.py", "node/__init__.py", "node/libcuda.c")


def directory() -> Path:
    digest = hashlib.sha256(platform.release().encode())
    for name in INPUTS:
        digest.update((layout.SOURCE / name).read_bytes())
    return cached(layout.CACHE / "repositories" / digest.hexdigest()[:12], _build)


def _build(root: Path) -> None:
    say("building the stand-in repositories (once)")
    with debs.signing_key(root / "cuda/key.asc") as key:
        for family, packages in (("debian", catalog.nvidia_for_debian()), ("ubuntu", catalog.nvidia_for_ubuntu())):
            first, *others = (name for name, system in SYSTEMS.items() if system.id == family)
            debs.flat_repository(root / "cuda" / first / "x86_64", packages, key)
            for name in others:
                shutil.copytree(root / "cuda" / first, root / "cuda" / name)
    # Where NVIDIA keeps its key. This one has another fingerprint, so it is accepted only if it is named.
    shutil.copy(root / "cuda/key.asc", root / "cuda/debian13/x86_64/8793F200.pub")
    with debs.signing_key(root / "toolkit/key.asc") as key:
        debs.flat_repository(root / "toolkit/deb/amd64", catalog.toolkit(), key)
    with debs.signing_key(root / "archive/key.asc") as key:
        for system in SYSTEMS.values():
            components = {"main": catalog.build_tools()}
            if system.id == "ubuntu":
                components["restricted"] = catalog.ubuntu_archive()
            debs.archive_suite(root / "archive", system.codename, components, key)
