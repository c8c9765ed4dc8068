"""What the lab needs of the machine."""

import os
import platform
import shutil
from pathlib import Path

from lab.shell import LabError, run, say

ELSEWHERE = "These work anywhere: `make lint`, `make test-unit` and the `render` playbook."

# Debian package: a program or file that it brings.
PACKAGES = {
    "apt-utils": "apt-ftparchive",
    "createrepo-c": "createrepo_c",
    "debian-archive-keyring": "/usr/share/keyrings/debian-archive-trixie-automatic.gpg",
    "gcc": "gcc",
    "git": "git",
    "gnupg": "gpg",
    "iproute2": "ip",
    "jq": "jq",  # the manual's commands use it
    "kmod": "depmod",
    "libc6-dev": "/usr/include/stdio.h",
    "mmdebstrap": "mmdebstrap",
    "openssh-client": "ssh",
    "openssl": "openssl",
    "rpm": "rpmbuild",
    "systemd-container": "systemd-nspawn",
}
VM_PACKAGES = {"e2fsprogs": "debugfs", "qemu-system-x86": "qemu-system-x86_64"}

# As counted on a converged node, where most are systemd's. All nodes draw on root's one allowance.
INOTIFY_PER_NODE, INOTIFY_FOR_CONTROL_PLANE = 12, 4
INOTIFY_LIMIT = Path("/proc/sys/fs/inotify/max_user_instances")


def check_machine() -> None:
    if platform.system() != "Linux" or platform.machine() != "x86_64":
        raise LabError(f"the lab needs Linux on x86_64, not {platform.system()} on {platform.machine()}. {ELSEWHERE}")
    if os.geteuid() != 0:
        raise LabError(f"the lab needs root, to make network namespaces and boot containers. {ELSEWHERE}")


def check_room_for(nodes: int) -> None:
    """With too few instances of inotify the nodes would still boot, and the last of them would fail much later."""
    needed = INOTIFY_PER_NODE * nodes + INOTIFY_FOR_CONTROL_PLANE
    if int(INOTIFY_LIMIT.read_text()) < needed:
        fix = f"sysctl fs.inotify.max_user_instances={2 * needed}"
        raise LabError(f"{nodes} nodes need {needed} instances of inotify, more than this machine allows. Run: {fix}")


def install_packages(*, for_vm: bool = False) -> None:
    missing = [name for name, sign in (PACKAGES | (VM_PACKAGES if for_vm else {})).items() if not _present(sign)]
    if not missing:
        return
    if not shutil.which("apt-get"):
        raise LabError(f"the lab needs the Debian packages {', '.join(missing)}, and apt-get is missing. {ELSEWHERE}")
    say(f"installing {', '.join(missing)}")
    install = ("apt-get", "install", "--yes", "--no-install-recommends", *missing)
    try:
        run("apt-get", "update")
    except LabError as error:
        say(f"going on, since the broken source may be unrelated: {error}")
    run(*install, env={**os.environ, "DEBIAN_FRONTEND": "noninteractive"})


def _present(sign: str) -> bool:
    return Path(sign).exists() if sign.startswith("/") else bool(shutil.which(sign))
