"""dmesg, and the kernel's part of the journal: a container may read neither.

The lines are those of NVIDIA/open-gpu-kernel-modules 595; an SXid's is NVSWITCH_PRINT_SXID in common_nvswitch.h.
"""

import os
import re
import sys

from lab.node import kernel, machine

# The seconds since the boot, and the text.
Line = tuple[float, str]


def main(program: str) -> int:
    return _journalctl(sys.argv[1:]) if program == "journalctl" else _dmesg()


def _dmesg() -> int:
    for seconds, text in _ring_buffer():
        print(f"[{seconds:12.6f}] {text}")
    return 0


def _journalctl(arguments: list[str]) -> int:
    if "--dmesg" not in arguments:
        os.execv("/usr/bin/journalctl", ["journalctl", *arguments])
    if "--boot=-1" in arguments:
        print("No journal boot entry found for the specified boot (-1).", file=sys.stderr)
        return 1
    pattern = next((word.removeprefix("--grep=") for word in arguments if word.startswith("--grep=")), "")
    lines = [(seconds, text) for seconds, text in (*_timeout("old-xid"), *_ring_buffer()) if re.search(pattern, text)]
    for seconds, text in lines:  # as with --output=short-monotonic
        print(f"[{seconds:12.6f}] {os.uname().nodename} kernel: {text}")
    return 0 if lines else 1


def _ring_buffer() -> list[Line]:
    texts = ["Linux version (lab)"] if machine.fault("old-xid") is None else ["eth0: link becomes ready"]
    texts += [f"NVRM: loading NVIDIA UNIX x86_64 Kernel Module  {version}" for version in kernel.versions_since_boot()]
    if machine.fault("sxid") is not None:
        texts.append("nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 30 LTSSM Fault Up (First)")
    return [*enumerate(texts), *_timeout("xid")]


def _timeout(fault: str) -> list[Line]:
    """A reset leaves the line in the log. Setting the fault again logs it at a later time."""
    gpu = machine.fault(fault)
    if gpu is None:
        return []
    address = machine.pci_address(gpu).removesuffix(".0")
    text = f"NVRM: Xid (PCI:{address}): 119, pid=1, name=systemd, Timeout waiting for RPC from GSP!"
    return [(machine.fault_time(fault), text)]
