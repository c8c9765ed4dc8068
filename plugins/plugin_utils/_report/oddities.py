"""Finds the odd node in a group of like ones: those with the same model and number of GPUs."""

from collections import Counter

from .document import Report

# Of two nodes that differ, neither is the odd one.
SMALLEST_GROUP = 3
PORTS, RATE = "ports up", "total rate of the ports"
# By the name of a measurement of the check `links`.
COUNTS = {"nvlinks": ("NVLinks up", ""), "ports": (PORTS, ""), "ports_gbps": (RATE, " Gb/s")}


def by_host(hosts: Report) -> dict[str, list[Report]]:
    """Return, for each host, where it differs from more than half of its group."""
    # By group and trait, the value of each host that has a reading.
    values: dict[tuple[tuple[str, ...], str], dict[str, str]] = {}
    for name, host in hosts.items():
        if group := tuple(sorted(gpu["product"] for gpu in host["known_gpus"])):
            for trait, value in _traits(host).items():
                values.setdefault((group, trait), {})[name] = value
    found: dict[str, dict[str, Report]] = {name: {} for name in hosts}
    for (_, trait), value_of in values.items():
        usual, count = Counter(value_of.values()).most_common(1)[0]
        if len(value_of) >= SMALLEST_GROUP and count > len(value_of) / 2:
            for name in (name for name, value in value_of.items() if value != usual):
                found[name][trait] = {"what": trait, "value": value_of[name], "usual": usual, "usual_on": count}
    for oddities in found.values():
        if PORTS in oddities:
            oddities.pop(RATE, None)  # it follows from that
    return {name: list(oddities.values()) for name, oddities in found.items()}


def _traits(host: Report) -> dict[str, str]:
    links = host["checks"].get("links", {})
    traits = {"VBIOS": ", ".join(sorted({gpu["vbios"] for gpu in host["known_gpus"] if gpu["vbios"]}))}
    traits |= {f"firmware of {part}": ", ".join(versions) for part, versions in links.get("firmware", {}).items()}
    measured = links.get("measurements", {})
    traits |= {trait: f"{measured[name]:g}{unit}" for name, (trait, unit) in COUNTS.items() if name in measured}
    return {trait: value for trait, value in traits.items() if value}
