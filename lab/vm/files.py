"""Lays out what only a VM needs over its image: the network, and a host that nobody has set up for the driver."""

import os
import re
import stat
from pathlib import Path

from lab import layout
from lab.shell import write
from lab.vm import images

NETWORK_UNIT = """\
[Unit]
Before=network.target

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=modprobe virtio_net
ExecStart=ip address add {address} dev eth0
ExecStart=ip link set eth0 up
ExecStart=ip route add default dev eth0
"""
# With these, Debian's packages would blacklist nouveau and load the driver themselves, and hide whether we do.
PACKAGES_SETUP = (
    "etc/modprobe.d/nvidia-blacklists-nouveau.conf",
    "etc/modules-load.d/nvidia.conf",
    "etc/systemd/system/multi-user.target.wants/nvidia-persistenced.service",
)


def lay_out(number: int, files: Path) -> None:
    add_service(
        files, "lab-network", NETWORK_UNIT.format(address=f"{layout.node_address(number)}/{layout.PREFIX_LENGTH}")
    )
    for path in (files / name for name in PACKAGES_SETUP):
        path.parent.mkdir(parents=True, exist_ok=True)
        os.mknod(path, stat.S_IFCHR, 0)  # how overlayfs marks a deleted file
    # Its aliases, too, would keep udev from loading nouveau.
    rules = (images.root_file_system() / f"etc/nvidia/{images.DRIVER}-open/nvidia-modprobe.conf").read_text()
    write(files / "etc/modprobe.d/nvidia.conf", re.sub(r"(?m)^alias\spci:.*\n", "", rules))


def add_service(files: Path, name: str, text: str) -> None:
    units = files / "etc/systemd/system"
    write(units / f"{name}.service", text)
    (units / "multi-user.target.wants").mkdir(exist_ok=True)
    (units / f"multi-user.target.wants/{name}.service").symlink_to(f"../{name}.service")
