"""The container toolkit, DCGM, and what the distributions' own archives contribute."""

import platform
from collections.abc import Iterator

from lab.catalog.drivers import UNITS
from lab.node import launcher, metrics
from lab.packages import Package

TOOLKIT_VERSIONS = ("1.17.8", "1.19.1", "1.20.0")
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
        programs = {
            "usr/bin/nvidia-ctk": launcher("nvidia_ctk", release),
            "usr/bin/nvidia-container-runtime": '#!/bin/sh\nexec runc "$@"\n',
        }
        units = {"path": CDI_PATH, "service": CDI_SERVICE} if release >= "1.18" else {}
        enable = "".join(f"systemctl enable --now nvidia-cdi-refresh.{kind} || echo Warning\n" for kind in units)
        yield Package(
            "nvidia-container-toolkit-base",
            version,
            files={**programs, **{f"{UNITS}/nvidia-cdi-refresh.{kind}": text for kind, text in units.items()}},
            after_install=f"systemctl daemon-reload\n{enable}",
        )
        parts = (f"nvidia-container-toolkit-base (= {version})", f"libnvidia-container-tools (>= {version})")
        yield Package("nvidia-container-toolkit", version, parts)


def dcgm() -> Iterator[Package]:
    install = "\n[Install]\nWantedBy=multi-user.target\n"
    engine: dict[str, str | bytes] = {
        "usr/bin/nv-hostengine": launcher("dcgm", "nv-hostengine"),
        "usr/bin/dcgmi": launcher("dcgm", "dcgmi"),
        f"{UNITS}/nvidia-dcgm.service": f"[Service]\nExecStart=/usr/bin/nv-hostengine -n\nRestart=on-abort\n{install}",
    }
    yield Package("datacenter-gpu-manager", "1:3.3.9-1", exclusive="any-dcgm", files=engine)
    core, version = "datacenter-gpu-manager-4-core", "1:4.6.0-1"
    yield Package(core, version, exclusive="any-dcgm", files=engine)
    yield from (
        Package(f"datacenter-gpu-manager-4-cuda{major}", version, (f"{core} (= {version})",)) for major in (12, 13)
    )
    counters = "etc/dcgm-exporter/default-counters.csv"
    unit = "[Unit]\nWants=nvidia-dcgm.service\nAfter=nvidia-dcgm.service\n\n[Service]\nRestart=on-abort\n"
    exporter: dict[str, str | bytes] = {
        "usr/bin/dcgm-exporter": launcher("dcgm", "dcgm-exporter"),
        counters: metrics.DEFAULT_COUNTERS,
        f"{UNITS}/nvidia-dcgm-exporter.service": f"{unit}ExecStart=/usr/bin/dcgm-exporter -f /{counters}\n{install}",
    }
    yield Package("datacenter-gpu-manager-exporter", "4.8.3-1", (core,), files=exporter)
