"""Chooses what a test pod may ask for, so that it takes no GPU from a job."""

from collections import Counter
from dataclasses import dataclass, replace

from ...module_utils._checks import _results
from .._model import roles
from .._model.cluster import Device, Node
from .._model.cluster_checks import CheckedNode, NotYet, View

MAX_CLAIMED_DEVICES = 32
COUNT_LABEL = "nvidia.com/gpu.count"
SHARING_LABELS = ("nvidia.com/gpu.sharing-strategy", "cloud.google.com/gke-gpu-sharing-strategy")


class NoGpu(Exception):
    """The pod cannot be given a GPU without taking one from a job, or at all."""

    def __init__(self, result: _results.CheckResult) -> None:
        super().__init__(result["message"])
        self.result = result


@dataclass(frozen=True)
class Grant:
    """What the pod asks for: devices of a DRA class, or a device plugin's resource."""

    name: str
    by_claim: bool
    count: int
    # Whether that is every device of the node.
    is_all: bool
    # Whether no job has any. If so, no later pod could get more than this one.
    is_idle: bool
    # Where claims can share a device, the scheduler keeps none off a job's. These are the UUIDs of the idle ones.
    uuids: tuple[str, ...] = ()


def of_idle_gpus(view: View, checked: CheckedNode) -> Grant:
    # After a hand-over to the device plugin, the DRA driver's slices linger.
    slices = [] if roles.DEVICE_PLUGIN in checked.own_roles else view.devices.get(checked.node.name, [])
    grant = _of_dra(view, checked, slices) if slices else _of_plugin(view, checked)
    if not grant:
        raise NoGpu(_results.in_use("every GPU is in use, or the allocator might pick one that is"))
    count = min(grant.count, MAX_CLAIMED_DEVICES) if checked.needs_survey else 1
    return replace(grant, count=count, is_all=grant.is_all and count == grant.count)


def _of_dra(view: View, checked: CheckedNode, listed: list[Device]) -> Grant | None:
    taken = {device.name for device in listed if (checked.node.name, device.name) in view.allocated}
    devices = [device for device in listed if device.kind in ("gpu", "mig")]
    # With DynamicMIG a GPU is listed once for each way to cut it, always with the same UUID.
    by_gpu: dict[str, list[Device]] = {}
    for device in devices:
        by_gpu.setdefault(device.uuid or device.name, []).append(device)
    idle = {
        uuid: "gpu" if any(each.kind == "gpu" for each in ways) else "mig"
        for uuid, ways in by_gpu.items()
        if uuid not in checked.busy and not any(each.name in taken or each.taints for each in ways)
    }
    if not idle:
        return None
    kind, count = Counter(idle.values()).most_common(1)[0]
    # A GPU that a virtual machine has is listed only as its vfio device.
    is_idle = len(idle) == len(by_gpu) and not taken
    may_cut_one_gpu = kind == "mig" and len(by_gpu) < len(devices)
    is_all = is_idle and count == len(by_gpu) and not may_cut_one_gpu
    shared = any(device.is_shareable for device in devices)
    uuids = tuple(uuid for uuid in idle if idle[uuid] == kind) if shared else ()
    return Grant(f"{kind}.nvidia.com", by_claim=True, count=count, is_all=is_all, is_idle=is_idle, uuids=uuids)


def _of_plugin(view: View, checked: CheckedNode) -> Grant | None:
    node = view.nodes.get(checked.node.name, checked.node)
    offered = Counter(node.offered)
    if not offered:
        lack = "the node offers no GPU through DRA or a device plugin"
        if checked.needs_survey:  # on a new node, someone else's allocator may still be starting
            raise NotYet("devices_missing", lack, "Read the log of the node's allocator, or turn one of ours on.")
        raise NoGpu(_results.skipped(lack, "Switch this check off for it."))
    taken = sum(
        (Counter(dict(pod.requests)) for pod in view.all_pods.get(node.name, []) if not pod.component), Counter[str]()
    )
    # A device plugin picks the GPU itself. It knows of no job outside Kubernetes, and hands shared ones out again.
    # Without the host's word on its GPUs, sharing cannot be ruled out.
    shared = _is_shared(node, checked)
    at_risk = len(checked.busy) > taken.total() or (taken and (shared or not checked.devices))
    if at_risk or not (free := offered - taken):
        return None
    name, count = free.most_common(1)[0]
    if shared:  # a plugin may refuse a request for several replicas
        return Grant(name, by_claim=False, count=1, is_all=False, is_idle=True)
    return Grant(name, by_claim=False, count=count, is_all=count == offered.total(), is_idle=not taken)


def _is_shared(node: Node, checked: CheckedNode) -> bool:
    if any(name.endswith(".shared") for name in node.offered):
        return True
    if checked.devices:
        return node.plugin_gpus > len(checked.devices)
    strategies = {node.labels.get(label, "none") for label in SHARING_LABELS}
    whole_gpus = 0 if "nvidia.com/mig.strategy" in node.labels else node.number(COUNT_LABEL)
    replicas = max(checked.replicas, node.number("nvidia.com/gpu.replicas"))
    return strategies != {"none"} or replicas > 1 or node.plugin_gpus > whole_gpus > 0
