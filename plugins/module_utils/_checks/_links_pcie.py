"""Judges the GPUs' ways over PCIe: replays, and ACS on the switches."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from .._gpu import _acs, _smi
from ._link_history import History, growth_in_last_hour
from ._results import Finding, fault, warning

RESEAT = "Drain the node, and reseat the GPU, its riser and its cables."
TURN_OFF = (
    "Turn ACS off in the firmware's settings, or at each boot with setpci -s <bridge> ECAP_ACS+0x6.w=0000. "
    "If the host needs it, add acs_redirect to nvidia_validation_links_ignored."
)

# DCGM's limit is 8 a minute.
REPLAYS_AN_HOUR = 8 * 60
# NVIDIA's setup for Grace Blackwell turns ACS on for some ports.
NEEDS_ACS = re.compile(r"\bGB[0-9]00")


def replays(gpus: list[_smi.Gpu], history: History, now: float) -> Iterator[Finding]:
    for gpu in gpus:
        text = gpu.text("pci/replay_counter")
        count = int(text) if re.fullmatch(r"[0-9]{1,20}", text) else None
        growth = round(growth_in_last_hour(history.add(f"{gpu.address} replays", count, now)))
        if growth > REPLAYS_AN_HOUR:
            message = f"GPU {gpu.number}: {growth} PCIe replays within an hour"
            yield fault("pcie_replays", message, RESEAT, gpus=[gpu.uuid])


def acs(gpus: list[_smi.Gpu], adapters: Collection[str]) -> Iterator[Finding]:
    """`adapters` has the addresses of those with a port that is up."""
    uuids = {gpu.address: gpu.uuid for gpu in gpus if not NEEDS_ACS.search(gpu.text("product_name"))}
    ways = _acs.ports_to_peers(uuids, adapters)
    redirects = {bridge: _acs.redirects(bridge) for bridge in sorted(set().union(*ways.values()))}
    if in_the_way := [bridge for bridge in redirects if redirects[bridge]]:
        affected = [uuid for address, uuid in uuids.items() if ways[address].intersection(in_the_way)]
        message = f"ACS sends the traffic of {len(affected)} GPU(s) through the CPU, at {', '.join(in_the_way)}"
        yield fault("acs_redirect", message, TURN_OFF, gpus=affected)
    if None in redirects.values():
        yield warning("link_unreadable", "the PCIe switches cannot be read, so ACS was not checked", "Run as root.")
