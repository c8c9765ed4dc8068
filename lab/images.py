"""Root file systems for the nodes, built from Debian's archive."""

import hashlib
from pathlib import Path

from lab import layout
from lab.shell import cached, run, say

ARCHIVE = "http://deb.debian.org"
PACKAGES = "systemd-sysv,udev,dbus,openssh-server,python3,python3-apt,sudo,kmod,containerd,curl,procps"


def root_file_system(release: str) -> Path:
    def build(directory: Path) -> None:
        say(f"building the Debian {release} image (once, about a minute)")
        run(
            "mmdebstrap",
            "--variant=minbase",
            f"--include={PACKAGES}",
            "--keyring=/usr/share/keyrings/debian-archive-keyring.gpg",
            "--dpkgopt=force-unsafe-io",
            release,
            directory,
            f"deb {ARCHIVE}/debian {release} main",
        )

    digest = hashlib.sha256(PACKAGES.encode()).hexdigest()[:8]
    return cached(layout.CACHE / f"{release}-{digest}", build)
