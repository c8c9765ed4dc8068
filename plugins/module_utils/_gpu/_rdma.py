"""The InfiniBand and RoCE ports of the adapters on the PCI bus, read from sysfs."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from .._system._files import read_for_controller
from . import _pci


class Port(NamedTuple):
    address: str
    adapter: str
    number: str
    board: str
    firmware: str
    link_layer: str
    # Such as ACTIVE and LinkUp. Empty if they cannot be read.
    state: str
    physical_state: str
    # 0 if it cannot be read.
    gbps: float
    # None where the adapter has no such counter.
    times_down: int | None
    symbol_errors: int | None

    @property
    def name(self) -> str:
        return f"{self.adapter}/{self.number}"

    @property
    def key(self) -> str:
        """Identify the port. Its name changes with the driver, and when another adapter is lost."""
        return f"{self.address}/{self.number}"

    @property
    def is_up(self) -> bool:
        return self.state in ("ACTIVE", "ACTIVE_DEFER")


def ports() -> list[Port]:
    """List the ports, without those of virtual functions, which come and go with their jobs."""
    adapters = sorted(_pci.DEVICES.glob("*/infiniband/*"))
    physical = [adapter for adapter in adapters if not (adapter.parents[1] / "physfn").exists()]
    return [_port(adapter, port) for adapter in physical for port in sorted(adapter.glob("ports/*"))]


def has_driver(address: str) -> bool:
    return bool(_pci.bound_driver(_pci.DEVICES / address))


def manages_switches(address: str) -> bool:
    """Whether the adapter only manages NVLink 5 switches. That is slow to read, and not every function says so."""
    slot = address.rpartition(".")[0]
    return any("SW_MNG" in _text(path) for path in _pci.DEVICES.glob(f"{slot}.*/vpd"))


def _port(adapter: Path, port: Path) -> Port:
    device, link_layer = adapter.parents[1], _text(port / "link_layer")
    rate = re.match(r"([0-9]{1,6}(\.[0-9])?) Gb/sec", _text(port / "rate"))
    # A RoCE port is up while its network interface has a carrier.
    interfaces = list(device.glob("net/*/carrier_down_count")) if link_layer == "Ethernet" else []
    return Port(
        address=device.name,
        adapter=adapter.name,
        number=port.name,
        board=_text(adapter / "board_id"),
        firmware=_text(adapter / "fw_ver"),
        link_layer=link_layer,
        state=_text(port / "state").partition(": ")[2],
        physical_state=_text(port / "phys_state").partition(": ")[2],
        gbps=float(rate[1]) if rate else 0,
        times_down=_counter(interfaces[0] if len(interfaces) == 1 else port / "counters/link_downed"),
        symbol_errors=_counter(port / "counters/symbol_error"),
    )


def _counter(path: Path) -> int | None:
    text = _text(path)
    return int(text) if re.fullmatch(r"[0-9]{1,20}", text) else None


def _text(path: Path) -> str:
    return read_for_controller(path).strip()
