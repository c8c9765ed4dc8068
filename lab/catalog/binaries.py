"""The stand-ins that have to be compiled."""

import tempfile
from functools import cache
from pathlib import Path

from lab import layout
from lab.shell import run


@cache
def library(name: str, major: int = 1) -> bytes:
    """One that has no source of its own is empty."""
    path = layout.SOURCE / f"node/{name}.c"
    return _compile(path.read_text() if path.exists() else "", "-shared", "-fPIC", f"-Wl,-soname,{name}.so.{major}")


@cache
def kernel_module(version: str, is_open: bool, signer: str) -> bytes:
    """Enough of one for the real depmod and modinfo."""
    fields = f"version={version}\\0license={'Dual MIT/GPL' if is_open else 'NVIDIA'}\\0signer={signer}"
    return _compile(f'const char info[] __attribute__((section(".modinfo"))) = "{fields}";', "-c")


def _compile(source: str, *flags: str) -> bytes:
    with tempfile.TemporaryDirectory() as directory:
        run("gcc", "-O1", "-Wall", *flags, "-x", "c", "-", "-o", f"{directory}/out", stdin=source)
        return Path(directory, "out").read_bytes()
