"""Root file systems for the nodes, built from Debian's archive."""

import hashlib
from pathlib import Path

from lab import layout
from lab.shell import cached, run, say

ARCHIVE = "http://deb.debian.org"
KEYRING = "--keyring=/usr/share/keyrings/debian-archive-keyring.gpg"
PACKAGES = "systemd-sysv,udev,dbus,openssh-server,python3,python3-apt,sudo,kmod,containerd,curl,procps"
# Nodes that play Enterprise Linux run the real dnf. Its versionlock plugin has to be installed there like any package.
DNF = (
    "--include=dnf,dnf-plugins-core,rpm",
    '--customize-hook=mv "$1"/usr/lib/python3/dist-packages/dnf-plugins/versionlock.py "$1"/opt',
    '--customize-hook=rm -f "$1"/etc/dnf/plugins/versionlock.*',
)


def root_file_system(release: str) -> Path:
    extras = DNF if release == "trixie" else ()

    def build(directory: Path) -> None:
        say(f"building the Debian {release} image (once, about a minute)")
        run(
            "mmdebstrap",
            "--variant=minbase",
            f"--include={PACKAGES}",
            KEYRING,
            "--dpkgopt=force-unsafe-io",
            *extras,
            release,
            directory,
            f"deb {ARCHIVE}/debian {release} main",
        )

    digest = hashlib.sha256("".join([PACKAGES, *extras]).encode()).hexdigest()[:8]
    return cached(layout.CACHE / f"{release}-{digest}", build)


def unpacked(release: str, packages: str) -> Path:
    """The files of some packages and their dependencies, for the nodes that need more than the image has."""

    def build(directory: Path) -> None:
        say(f"fetching {packages} from Debian {release} (once)")
        source = f"deb {ARCHIVE}/debian {release} main"
        # A mirror of Debian's testing release may lag behind. Its signature is still checked.
        options = ("--variant=extract", KEYRING, '--aptopt=Acquire::Check-Valid-Until "false"')
        run("mmdebstrap", *options, f"--include={packages}", release, directory, source)

    return cached(layout.CACHE / f"{release}-{packages.replace(',', '-')}", build)
