"""Lays out a node's own files over the shared image, and boots it."""

import json
import os
import platform
import shutil
import sys
import uuid
from pathlib import Path

from lab import control_plane, images, layout, network, processes, repositories
from lab.node import launcher
from lab.node.machine import MODELS, pci_address
from lab.shell import run, write
from lab.spec import NodeSpec

SSH_KEY = layout.STATE / "ssh" / "client"
HOST_KEY = layout.STATE / "ssh" / "host"

KUBELET_UNIT = """\
[Unit]
Description=Simulated kubelet
After=containerd.service

[Service]
ExecStart=/opt/lab/kubelet
Restart=always
Delegate=yes
"""


def create_ssh_keys() -> None:
    SSH_KEY.parent.mkdir(parents=True)
    for key in (SSH_KEY, HOST_KEY):
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)


def start(spec: NodeSpec, number: int, kubelet_token: str) -> None:
    image = images.root_file_system(spec.system.image)
    node = layout.node_directory(spec.name)
    files = node / "files"
    for directory in (files, node / "work", node / "root", node / "pci"):
        directory.mkdir(parents=True)
    _identity(spec, files)
    _logins(image, files)
    _hardware(spec, node)
    _apt_sources(spec, files)
    if spec.containerd == "1.7" and spec.system.image == "bookworm":
        _newer_containerd(files)
    if spec.kubelet == "yes":
        _kubelet(spec, number, kubelet_token, files)
    isolated = ("unshare", "--mount", "--cgroup", "--pid", "--fork", "--mount-proc", "--kill-child")
    boot = (sys.executable, "-m", "lab.boot", spec.name, image, network.attach(number))
    processes.start(f"node-{spec.name}", *isolated, *boot)


def _identity(spec: NodeSpec, files: Path) -> None:
    write(files / "etc/hostname", f"{spec.name}\n")
    write(files / "etc/hosts", f"127.0.0.1 localhost {spec.name}\n")
    write(files / "etc/machine-id", f"{uuid.uuid4().hex}\n")
    if spec.system.id == "ubuntu":
        release = f'ID=ubuntu\nID_LIKE=debian\nNAME="Ubuntu"\nVERSION_ID="{spec.system.version}"\n'
        write(files / "usr/lib/os-release", f"{release}VERSION_CODENAME={spec.system.codename}\n")
    # Timers would change files behind the back of tests that compare a node before and after.
    for timer in ("apt-daily", "apt-daily-upgrade", "dpkg-db-backup"):
        (files / "etc/systemd/system").mkdir(parents=True, exist_ok=True)
        (files / f"etc/systemd/system/{timer}.timer").symlink_to("/dev/null")


def _logins(image: Path, files: Path) -> None:
    write(files / "etc/ssh/lab_host_key", HOST_KEY.read_text(), 0o600)
    write(files / "etc/ssh/lab_authorized_keys", SSH_KEY.with_suffix(".pub").read_text())
    write(
        files / "etc/ssh/sshd_config.d/lab.conf",
        "HostKey /etc/ssh/lab_host_key\nAuthorizedKeysFile /etc/ssh/lab_authorized_keys\n",
    )
    for name, line, mode in (
        ("passwd", "admin:x:1000:100::/home/admin:/bin/bash", 0o644),
        ("shadow", "admin:*:20000:0:99999:7:::", 0o600),
    ):
        write(files / "etc" / name, f"{(image / 'etc' / name).read_text()}{line}\n", mode)
    (files / "home/admin").mkdir(parents=True)
    os.chown(files / "home/admin", 1000, 100)
    write(files / "etc/sudoers.d/admin", "admin ALL=(ALL) NOPASSWD: ALL\n", 0o440)


def _hardware(spec: NodeSpec, node: Path) -> None:
    files = node / "files"
    shutil.copytree(layout.SOURCE / "node", files / "opt/lab/lab/node", ignore=shutil.ignore_patterns("__pycache__"))
    write(files / "opt/lab/machine.json", json.dumps({"name": spec.name, "gpu": spec.gpu, "count": int(spec.count)}))
    (files / "opt/lab/faults").mkdir()
    if spec.fault:
        write(files / "opt/lab/faults" / spec.fault, "0")
    write(files / "usr/sbin/modprobe", launcher("modprobe"), 0o755)
    write(files / "usr/bin/dmesg", launcher("dmesg"), 0o755)
    # A server's management controller is a display device too, and must not be taken for a GPU.
    devices = {"0000:03:00.0": (0x1A03, 0x2000, 0x030000)}
    devices |= {pci_address(index): (0x10DE, MODELS[spec.gpu].device_id, 0x030200) for index in range(int(spec.count))}
    for address, (vendor, device, pci_class) in devices.items():
        write(node / "pci" / address / "vendor", f"{vendor:#06x}\n")
        write(node / "pci" / address / "device", f"{device:#06x}\n")
        write(node / "pci" / address / "class", f"{pci_class:#08x}\n")
    if spec.archive == "stand-in":
        write(files / f"boot/vmlinuz-{platform.release()}", "")
        (files / "usr/lib/modules" / platform.release()).mkdir(parents=True)


def _apt_sources(spec: NodeSpec, files: Path) -> None:
    system = spec.system
    if spec.archive == "real":
        suites = {"debian": system.codename, "debian-security": f"{system.codename}-security"}
        lines = [f"deb {layout.REPOSITORY_URL}/real/{path} {suite} main\n" for path, suite in suites.items()]
        write(files / "etc/apt/sources.list", "".join(lines))
        return
    write(files / "etc/apt/sources.list", "")
    write(files / "etc/apt/trusted.gpg.d/lab-archive.asc", (repositories.directory() / "archive/key.asc").read_text())
    components = "main restricted" if system.id == "ubuntu" else "main"
    write(
        files / f"etc/apt/sources.list.d/{system.id}.sources",
        f"Types: deb\nURIs: {layout.REPOSITORY_URL}/archive\nSuites: {system.codename}\nComponents: {components}\n",
    )


def _newer_containerd(files: Path) -> None:
    """Debian 12's containerd 1.6 has no CDI, so Kubernetes sites run a newer binary there."""
    shutil.copy(images.root_file_system("trixie") / "usr/bin/containerd", files / "usr/bin/containerd")


def _kubelet(spec: NodeSpec, number: int, token: str, files: Path) -> None:
    config = {"server": layout.API_URL, "token": token, "name": spec.name, "address": layout.node_address(number)}
    write(files / "opt/lab/kubelet.json", json.dumps(config), 0o600)
    write(files / "opt/lab/ca.crt", control_plane.CERTIFICATE.read_text())
    write(files / "opt/lab/kubelet", launcher("kubelet.main"), 0o755)
    write(files / "etc/systemd/system/kubelet.service", KUBELET_UNIT)
    wants = files / "etc/systemd/system/multi-user.target.wants"
    wants.mkdir()
    (wants / "kubelet.service").symlink_to("../kubelet.service")
    for directory in ("plugins", "plugins_registry", "pod-resources"):
        (files / "var/lib/kubelet" / directory).mkdir(parents=True)
