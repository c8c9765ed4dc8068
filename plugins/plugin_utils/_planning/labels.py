"""The Node labels that describe a host: its hardware, the administrator's own, and its driver pool."""

from .._cluster.model import Node
from .._names import POOL_LABEL
from . import hardware
from .model import Host

PRODUCT = "nvidia.com/gpu.product"


def hardware_labels(host: Host) -> dict[str, str]:
    """Under GPU Feature Discovery's names. They come from the PCI bus, so they are known before the driver is there."""
    device_ids = [gpu["device_id"] for gpu in host.survey["gpus"]]
    labels = {"nvidia.com/gpu.present": "true", "nvidia.com/gpu.count": str(len(device_ids))} if device_ids else {}
    if len(set(device_ids)) == 1:
        labels["gpufleet.stack/device-id"] = device_ids[0]
        if model := hardware.BY_DEVICE_ID.get(device_ids[0]):
            major, minor = model.capability.split(".")
            labels |= {PRODUCT: model.product} if model.product else {}
            labels |= {
                "nvidia.com/gpu.family": model.family,
                "nvidia.com/gpu.compute.major": major,
                "nvidia.com/gpu.compute.minor": minor,
            }
    return labels


def changes(host: Host, node: Node) -> dict[str, str | None]:
    """The labels to set, or with None to remove. A hardware label that someone else has set is theirs."""
    ours = node.own_labels
    wanted = {key: value for key, value in hardware_labels(host).items() if key in ours or key not in node.labels}
    wanted |= host.settings["nvidia_node_labels"]
    if host.pool is None:
        wanted |= {POOL_LABEL: ours[POOL_LABEL]} if POOL_LABEL in ours else {}
    elif host.pool:
        wanted[POOL_LABEL] = host.pool
    stale = dict.fromkeys(key for key in ours if key not in wanted)
    return stale | {key: value for key, value in wanted.items() if node.labels.get(key) != value}


def effective(host: Host) -> dict[str, str]:
    """The labels as they will be after this run."""
    node = host.node or Node(host.name)
    return {key: value for key, value in (node.labels | changes(host, node)).items() if value is not None}
