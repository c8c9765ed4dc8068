"""The container toolkit, and what the distributions' own archives contribute."""

import platform
from collections.abc import Iterator

from lab.catalog.drivers import UNITS
from lab.node import launcher
from lab.packages import Package

TOOLKIT_VERSIONS = ("1.19.1", "1.20.0")
# A kernel that tests can install. It never boots.
NEWER_KERNEL = "99.0.0-1-lab"
KERNELS = (platform.release(), NEWER_KERNEL)
DKMS = Package("dkms", "3.2.2-1", files={"usr/sbin/dkms": launcher("dkms")})

CDI_SERVICE = """\
[Unit]
ConditionPathExists=/usr/bin/nvidia-smi

[Service]
Type=oneshot
ExecStart=/usr/bin/nvidia-ctk cdi generate --output=/var/run/cdi/nvidia.yaml

[Install]
WantedBy=multi-user.target
"""
CDI_PATH = """\
[Path]
PathChanged=/lib/modules/%v/modules.dep
PathChanged=/usr/bin/nvidia-ctk

[Install]
WantedBy=multi-user.target
"""


def deb_archive() -> list[Package]:
    headers = [_headers(f"linux-headers-{kernel}", kernel) for kernel in KERNELS]
    return [DKMS, Package("infiniband-diags", "56.0-1"), _newer_kernel(f"linux-image-{NEWER_KERNEL}"), *headers]


def rpm_archive() -> list[Package]:
    # The plugin is the real one, which the node's image keeps out of dnf's sight until this is installed.
    version_lock = Package(
        "python3-dnf-plugin-versionlock",
        "4.3.0-1",
        files={
            "etc/dnf/plugins/versionlock.conf": "[main]\nenabled = 1\nlocklist = /etc/dnf/plugins/versionlock.list\n",
            "etc/dnf/plugins/versionlock.list": "",
        },
        links={"usr/lib/python3/dist-packages/dnf-plugins/versionlock.py": "/opt/versionlock.py"},
    )
    names = (
        "kernel-headers",
        "infiniband-diags",
        "libibumad",
        *(f"kernel-modules-extra-{kernel}" for kernel in KERNELS),
    )
    return [
        version_lock,
        # rpm knows nothing of the node's real shell, which its scripts need.
        Package("bash", "5.1-1", exclusive="/bin/sh"),
        _newer_kernel("kernel-core"),
        *(_headers(f"kernel-devel-{kernel}", kernel) for kernel in KERNELS),
        *(Package(name, "1-1") for name in names),
    ]


def _headers(name: str, kernel: str) -> Package:
    return Package(name, "1-1", files={f"usr/lib/modules/{kernel}/build/Makefile": ""})


def _newer_kernel(name: str) -> Package:
    return Package(
        name, "99.0.0-1", files={f"boot/vmlinuz-{NEWER_KERNEL}": "", f"usr/lib/modules/{NEWER_KERNEL}/vmlinuz": ""}
    )


def toolkit() -> Iterator[Package]:
    for release in TOOLKIT_VERSIONS:
        version = f"{release}-1"
        yield Package("libnvidia-container1", version)
        yield Package("libnvidia-container-tools", version, (f"libnvidia-container1 (>= {version})",))
        yield Package(
            "nvidia-container-toolkit-base",
            version,
            files={
                "usr/bin/nvidia-ctk": launcher("nvidia_ctk", release),
                "usr/bin/nvidia-container-runtime": '#!/bin/sh\nexec runc "$@"\n',
                f"{UNITS}/nvidia-cdi-refresh.service": CDI_SERVICE,
                f"{UNITS}/nvidia-cdi-refresh.path": CDI_PATH,
            },
            after_install="systemctl daemon-reload\n"
            + "".join(
                f"systemctl enable --now nvidia-cdi-refresh.{kind} || echo Warning\n" for kind in ("path", "service")
            ),
        )
        parts = (f"nvidia-container-toolkit-base (= {version})", f"libnvidia-container-tools (>= {version})")
        yield Package("nvidia-container-toolkit", version, parts)
