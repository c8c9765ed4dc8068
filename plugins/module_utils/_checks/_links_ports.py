"""Judges InfiniBand and RoCE ports. One that has never been up is unused, and no fault."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from .._gpu import _rdma
from .._gpu._rdma import Port
from ._link_history import History, KnownPort, events_of_last_hour, growth_in_last_hour
from ._results import Finding, fault, warning

CABLE = "Check the port's cable, its transceivers and the switch's port."
IF_MEANT = "If that is meant, name the port in nvidia_validation_links_ignored."
SUBNET_MANAGER = "Check that the fabric's subnet manager runs."
ADAPTER = "Look for the adapter in lspci and dmesg, and have it inspected."

# The limit of NVIDIA's NVSentinel.
SYMBOL_ERRORS_AN_HOUR = 120
# Ports come up, and are bounced as they are configured, for this long after a boot.
SETTLING_SECONDS = 300
# One port is slow if at least so many others of its kind agree on a higher rate.
LEAST_WITNESSES = 3


def read(history: History, ignored: Collection[str]) -> list[Port]:
    """Read the ports that are not ignored, and forget those that are."""
    ports = _rdma.ports()
    _follow_moves(ports, history)
    names = {key: known.name for key, known in history.ports.items()} | {port.key: port.name for port in ports}
    left_out = {key for key, name in names.items() if name in ignored or name.partition("/")[0] in ignored}
    history.ports = {key: known for key, known in history.ports.items() if key not in left_out}
    return [port for port in ports if port.key not in left_out]


def are_all_back(ports: list[Port], history: History) -> bool:
    return history.ports.keys() <= {port.key for port in ports if port.is_up}


def findings(ports: list[Port], history: History, now: float) -> Iterator[Finding]:
    for port in ports:
        found = [*_state(port, ports, history.ports.get(port.key)), *_counters(port, history, now)]
        if found and not _rdma.manages_switches(port.address):
            yield from found
        if port.is_up:
            earlier = history.ports.get(port.key, KnownPort(port.name, 0))
            history.ports[port.key] = KnownPort(port.name, max(port.gbps, earlier.gbps))
    present = {port.key for port in ports}
    for key, known in history.ports.items():
        address = key.partition("/")[0]
        # An adapter that has a driver and shows no port is in a bond, or given to a pod or a virtual machine.
        if key not in present and not _rdma.has_driver(address):
            yield fault("port_missing", f"port {known.name} at {address} has gone", f"{ADAPTER} {IF_MEANT}")


def _follow_moves(ports: list[Port], history: History) -> None:
    """A port with a known name at a new address is the same one. A virtual machine's may move at each boot."""
    present = {port.key for port in ports}
    gone = {known.name: key for key, known in history.ports.items() if key not in present}
    for port in ports:
        if port.key not in history.ports and port.name in gone:
            history.ports[port.key] = history.ports.pop(gone.pop(port.name))


def _state(port: Port, ports: list[Port], known: KnownPort | None) -> Iterator[Finding]:
    if port.is_up and port.gbps:
        expected = max(known.gbps if known else 0, _rate_of_the_others(port, ports))
        if port.gbps < expected:
            message = f"port {port.name} runs at {port.gbps:g} Gb/s, and not at {expected:g}"
            yield fault("port_slow", message, f"{CABLE} {IF_MEANT}")
    elif port.state in ("INIT", "ARMED"):
        message = f"port {port.name} has a link, and is not active ({port.state})"
        yield fault("port_down", message, f"{SUBNET_MANAGER} {IF_MEANT}")
    elif port.state != "DOWN":
        message = f"the state or the rate of port {port.name} is not understood"
        yield warning("link_unreadable", message, "Run ibstat or rdma link.")
    elif known or _has_lost_its_link(port):
        message = f"port {port.name} is down ({port.physical_state}), and was up earlier"
        yield fault("port_down", message, f"{CABLE} {IF_MEANT}")


def _has_lost_its_link(port: Port) -> bool:
    """An Ethernet interface counts its first lack of a carrier too, so only InfiniBand's counter tells."""
    return port.link_layer == "InfiniBand" and bool(port.times_down) and port.physical_state != "Disabled"


def _rate_of_the_others(port: Port, ports: list[Port]) -> float:
    """Return the rate that all other ports of its kind have. With several rates, they are on several networks."""
    alike = [other for other in ports if (other.board, other.link_layer) == (port.board, port.link_layer)]
    rates = [other.gbps for other in alike if other.is_up and other is not port]
    return rates[0] if port.board and len(rates) >= LEAST_WITNESSES and len(set(rates)) == 1 else 0


def _counters(port: Port, history: History, now: float) -> Iterator[Finding]:
    if now < SETTLING_SECONDS:
        history.counters.pop(f"{port.key} down", None)
        history.counters.pop(f"{port.key} symbols", None)
    flaps = events_of_last_hour(history.add(f"{port.key} down", port.times_down, now))
    errors = round(growth_in_last_hour(history.add(f"{port.key} symbols", port.symbol_errors, now)))
    if port.is_up and flaps:
        yield fault("port_flapping", f"port {port.name} has lately lost its link {flaps} time(s)", CABLE)
    if port.is_up and errors > SYMBOL_ERRORS_AN_HOUR:
        yield fault("port_errors", f"port {port.name} has had {errors} symbol errors within an hour", CABLE)
