"""NCCL's package. NVIDIA builds each version for several CUDA versions, as its installation guide shows."""

from lab.catalog import binaries
from lab.packages import Package

VERSIONS = ("2.31.2-1+cuda12.9", "2.32.7-1+cuda12.9", "2.32.7-1+cuda13.2")


def for_deb() -> list[Package]:
    return _packages("libnccl2")


def for_rpm() -> list[Package]:
    return _packages("libnccl")


def _packages(name: str) -> list[Package]:
    files: dict[str, str | bytes] = {"usr/lib/x86_64-linux-gnu/libnccl.so.2": binaries.library("libnccl", 2)}
    return [Package(name, version, files=files, after_install="ldconfig") for version in VERSIONS]
