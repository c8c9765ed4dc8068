"""PCIe's Access Control Services (ACS), read from sysfs. The numbers are those of the kernel's pci_regs.h."""

from __future__ import annotations

import os
import re
from collections.abc import Collection

from . import _pci

ADDRESS = re.compile(r"[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
FIRST_CAPABILITY = 0x100
ACS_ID, ACS_CONTROL = 0x0D, 0x06
REQUEST_REDIRECT, COMPLETION_REDIRECT = 0x04, 0x08


def ports_to_peers(gpus: Collection[str], others: Collection[str]) -> dict[str, set[str]]:
    """Return, by GPU, the bridges on its ways to the GPUs and other devices that share a PCIe switch with it.

    Any other traffic goes through the CPU anyway, so ACS costs it nothing.
    """
    paths = {address: _bridges_above(address) for address in (*gpus, *others)}
    found: dict[str, set[str]] = {gpu: set() for gpu in gpus}
    for gpu in gpus:
        for path in paths.values():
            if path & paths[gpu]:
                found[gpu] |= path ^ paths[gpu]
    return found


def redirects(bridge: str) -> bool | None:
    """Whether the bridge sends traffic between peers up to the CPU. None if that cannot be read, as without root."""
    try:
        # Without a buffer, since each word is a slow read of the hardware.
        with open(_pci.DEVICES / bridge / "config", "rb", buffering=0) as config:
            return bool(_control(config.fileno()) & (REQUEST_REDIRECT | COMPLETION_REDIRECT))
    except (OSError, EOFError):
        return None


def _bridges_above(address: str) -> set[str]:
    return {part for part in (_pci.DEVICES / address).resolve().parent.parts if ADDRESS.fullmatch(part)}


def _control(config: int) -> int:
    """Follow the list of extended capabilities to ACS's control register. Return 0 if there is none."""
    offset, seen = FIRST_CAPABILITY, set()
    while FIRST_CAPABILITY <= offset < os.fstat(config).st_size and offset not in seen:
        seen.add(offset)
        header = _register(config, offset, 4)
        if header & 0xFFFF == ACS_ID:
            return _register(config, offset + ACS_CONTROL, 2)
        offset = (header >> 20) & 0xFFC
    return 0


def _register(config: int, offset: int, size: int) -> int:
    data = os.pread(config, size, offset)
    if len(data) < size:
        raise EOFError
    return int.from_bytes(data, "little")
