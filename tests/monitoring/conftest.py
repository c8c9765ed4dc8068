import os
import shutil
import tempfile
from pathlib import Path

import pytest

from lab import layout
from lab.shell import LabError, cached, run

CACHE = layout.CACHE / "promtool"


def _download(directory):
    # Debian 13 has a package of its own. Before, promtool came with the server, which installing would start.
    package = "promtool" if run("apt-cache", "search", "--names-only", "^promtool$") else "prometheus"
    run("apt-get", "download", package, cwd=directory)


def _unpack(directory):
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        try:
            _download(scratch)
        except LabError:
            # A fresh machine has no package lists, or stale ones.
            run("apt-get", "update")
            _download(scratch)
        run("dpkg-deb", "-x", *scratch.glob("*.deb"), scratch / "root")
        shutil.move(scratch / "root/usr/bin/promtool", directory)


@pytest.fixture(scope="session")
def promtool():
    if installed := shutil.which("promtool"):
        return installed
    if not (CACHE / "promtool").exists() and (os.geteuid() != 0 or not shutil.which("apt-get")):
        pytest.skip("needs promtool, or root and apt-get to fetch it")
    return cached(CACHE, _unpack) / "promtool"
