"""The packages of DCGM and its exporter."""

from collections.abc import Iterator

from lab.catalog.drivers import UNITS
from lab.node import launcher, metrics
from lab.packages import Package

CORE = "datacenter-gpu-manager-4-core"
INSTALL = "\n[Install]\nWantedBy=multi-user.target\n"


def engine() -> Iterator[Package]:
    files: dict[str, str | bytes] = {
        "usr/bin/nv-hostengine": launcher("dcgm", "nv-hostengine"),
        "usr/bin/dcgmi": launcher("dcgmi"),
        f"{UNITS}/nvidia-dcgm.service": f"[Service]\nExecStart=/usr/bin/nv-hostengine -n\nRestart=on-abort\n{INSTALL}",
    }
    yield Package("datacenter-gpu-manager", "1:3.3.9-1", exclusive="any-dcgm", files=files)
    version = "1:4.6.0-1"
    yield Package(CORE, version, exclusive="any-dcgm", files=files)
    yield from (
        Package(f"datacenter-gpu-manager-4-cuda{major}", version, (f"{CORE} (= {version})",)) for major in (12, 13)
    )


def exporter() -> Package:
    counters = "etc/dcgm-exporter/default-counters.csv"
    unit = "[Unit]\nWants=nvidia-dcgm.service\nAfter=nvidia-dcgm.service\n\n[Service]\nRestart=on-abort\n"
    files: dict[str, str | bytes] = {
        "usr/bin/dcgm-exporter": launcher("dcgm", "dcgm-exporter"),
        counters: metrics.DEFAULT_COUNTERS,
        f"{UNITS}/nvidia-dcgm-exporter.service": f"{unit}ExecStart=/usr/bin/dcgm-exporter -f /{counters}\n{INSTALL}",
    }
    # The fourth part of its version is the number of NVIDIA's build.
    return Package("datacenter-gpu-manager-exporter", "4.8.4.3955-1", (CORE,), files=files)
