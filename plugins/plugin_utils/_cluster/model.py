"""The little that planning needs of Nodes, pods and devices, so that large clusters fit in memory."""

import json
from dataclasses import dataclass, field
from typing import Any

from .. import _names

Object = dict[str, Any]


@dataclass(frozen=True)
class Node:
    name: str
    resource_version: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    taints: list[dict[str, str]] = field(default_factory=list)
    cordoned: bool = False
    ready: bool = True
    machine_id: str = ""
    system_uuid: str = ""
    # What a classic device plugin offers.
    plugin_gpus: int = 0

    def runs(self, role: str) -> bool:
        return self.labels.get(_names.node_label(role)) == "true"

    @property
    def closure(self) -> Object | None:
        """What we did to close this Node for a change, while it is closed."""
        text = self.annotations.get(_names.CLOSED_ANNOTATION)
        return dict(json.loads(text)) if text else None


@dataclass(frozen=True, slots=True)
class Pod:
    namespace: str
    name: str
    uid: str = ""
    node: str = ""
    # Which of our components it belongs to; empty for anyone else's pod.
    component: str = ""
    template: str = ""
    is_exporter: bool = False
    requests_gpu: bool = False
    # Empty once it is ready.
    trouble: str = ""

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(frozen=True, slots=True)
class Device:
    name: str
    uuid: str  # of the whole GPU, also for a MIG instance
    kind: str
    driver_version: str


@dataclass
class Cluster:
    nodes: dict[str, Node] = field(default_factory=dict)
    # The next two are by Node name.
    pods: dict[str, list[Pod]] = field(default_factory=dict)
    devices: dict[str, list[Device]] = field(default_factory=dict)
    # The UIDs of the pods that hold a claim on one of NVIDIA's devices.
    claimants: set[str] = field(default_factory=set)
    # The (Node, device) pairs that are allocated to a claim.
    allocated: set[tuple[str, str]] = field(default_factory=set)
    serves_dra: bool = True

    def gpu_workloads(self, node: str) -> list[Pod]:
        pods = self.pods.get(node, [])
        return [pod for pod in pods if not pod.component and (pod.requests_gpu or pod.uid in self.claimants)]

    def own_pods(self, node: str, role: str) -> list[Pod]:
        """The role's DaemonSet pods on a Node."""
        return [pod for pod in self.pods.get(node, []) if pod.template and pod.component == _names.component(role)]
