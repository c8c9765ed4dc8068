"""The test pod of a node: it gets idle GPUs as a user's pod would, and is always cleaned up."""

import contextlib
import json
import re
import secrets
import time
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

from ...module_utils import _checks
from .. import _catalog, _names
from .._settings.settings import Settings
from . import manifests, reading, taints, workloads
from .api import Api, ClusterError, Object
from .model import Device, Node
from .targets import NotYet, Target, View

COMPONENT = _names.component(_names.VALIDATION)
# When a later run may delete what a killed run left behind, in seconds since the epoch.
EXPIRES_ANNOTATION = "gpufleet.stack/expires"
# The containers: one that describes the GPUs, one per GPU that runs CUDA, and one that asks for no GPU.
SURVEY, CUDA, BYSTANDER = "survey", "cuda", "bystander"
MAX_CLAIMED_DEVICES = 32
COUNT_LABEL = "nvidia.com/gpu.count"
SHARING_LABELS = ("nvidia.com/gpu.sharing-strategy", "cloud.google.com/gke-gpu-sharing-strategy")
FIXES = {
    "Pull|pull": "Check the image's name, or mirror it and set nvidia_image_registry and nvidia_image_pull_secrets.",
    "unschedulable": "Look at the Node's taints and free resources, and at the DeviceClass.",
    "ContainerCreating": "Its claim or its sandbox is not prepared. Read its events, and the allocator's log.",
}


class NoGpu(Exception):
    """The pod cannot be given a GPU without taking one from a job, or at all."""

    def __init__(self, message: str, fix: str) -> None:
        super().__init__(message)
        self.result = _checks.skipped(message, fix)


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


@dataclass(frozen=True)
class Finished:
    # By container, how it ended.
    endings: dict[str, Object]
    grant: Grant
    log_path: str


class ProbePods:
    def __init__(self, api: Api, settings: Settings, image: str | None = None) -> None:
        self._api, self._settings, self._image = api, settings, image or settings.image(_names.VALIDATION)
        self._expires = int(time.time()) + settings["nvidia_validation_timeout"]
        self._started: dict[str, tuple[str, Grant]] = {}
        self._seen: tuple[View | None, dict[str, Object]] = (None, {})

    def finished(self, view: View, target: Target) -> Finished:
        """Starts the node's pod, and raises NotYet until it has ended."""
        node = target.node.name
        name, grant = self._started.get(node, ("", None))
        pod = self._pods(view).get(name)
        if pod and grant and (endings := _endings(pod)):
            return Finished(endings, grant, f"{self._api.path_of(pod)}/log")
        if not name or (pod and not pod["spec"].get("nodeName")):
            grant = _idle(view, target)  # also while it waits for the scheduler: a job may have come first
            if not name:
                self._start(target, grant)
        trouble = (pod and reading.trouble(pod)) or "it is starting"
        fix = next(
            (fix for sign, fix in FIXES.items() if re.search(sign, trouble)), "Read the events of our namespace."
        )
        raise NotYet(f"the test pod has not finished: {trouble}", fix)

    def clean_up(self, node: str = "") -> None:
        for name in [node] if node else list(self._started):
            if name in self._started:
                self._delete(self._started[name][0])
                del self._started[name]

    @cached_property
    def _namespace(self) -> str:
        """Ours, unless only someone else's components are installed; validate creates none."""
        ours: str = self._settings["nvidia_cluster_namespace"]
        return ours if self._api.get_path(self._api.path("v1", "Namespace", name=ours)) else "default"

    @cached_property
    def _priority(self) -> Object:
        """Only a class can keep a pod from preempting others, and validate creates none."""
        path = self._api.path("scheduling.k8s.io/v1", "PriorityClass", name=_names.PRIORITY_CLASS)
        return {"priorityClassName": _names.PRIORITY_CLASS} if self._api.get_path(path) else {}

    @property
    def _kinds(self) -> list[tuple[str, str]]:
        return [("v1", "Pod"), *([(self._api.resource_api, "ResourceClaim")] if self._api.resource_api else [])]

    def _pods(self, view: View) -> dict[str, Object]:
        if self._seen[0] is not view:
            selector = f"{_names.COMPONENT_LABEL}={COMPONENT}"
            items = [
                each
                for kind in self._kinds
                for each in self._api.items(*kind, self._namespace, label_selector=selector)
            ]
            self._seen = (view, {item["metadata"]["name"]: item for item in items if item["kind"] == "Pod"})
            # What an interrupted run left behind may hold the very GPU that is needed now.
            expiry = {
                item["metadata"]["name"]: item["metadata"].get("annotations", {}).get(EXPIRES_ANNOTATION, 0)
                for item in items
            }
            for name in expiry.keys() - {name for name, _ in self._started.values()}:
                if int(expiry[name]) < time.time():
                    self._delete(name)
        return self._seen[1]

    def _delete(self, name: str) -> None:
        for kind in self._kinds:
            self._api.delete(self._api.path(*kind, self._namespace, name))

    def _start(self, target: Target, grant: Grant) -> None:
        name = f"gpufleet-workload-{secrets.token_hex(5)}"
        self._started[target.node.name] = name, grant
        try:
            self._create(target, grant, name)
        except ClusterError:
            # The next attempt starts anew, and so meets the server's reason again.
            del self._started[target.node.name]
            with contextlib.suppress(ClusterError):
                self._delete(name)
            raise

    def _create(self, target: Target, grant: Grant, name: str) -> None:
        metadata = {
            "name": name,
            "namespace": self._namespace,
            "labels": manifests.ownership_labels(COMPONENT, self._settings["nvidia_cluster_namespace"]),
            "annotations": {EXPIRES_ANNOTATION: str(self._expires)},
        }
        if grant.by_claim:
            version, fields = self._api.resource_api, {"deviceClassName": grant.name, **_avoiding(target.busy)}
            requests = [manifests.device_request(version, f"gpu-{number}", **fields) for number in range(grant.count)]
            claim = {"apiVersion": version, "kind": "ResourceClaim", "spec": {"devices": {"requests": requests}}}
            self._api.apply(claim | {"metadata": metadata})
        spec = _pod_spec(target, grant, name, self._settings, self._image) | self._priority
        self._api.apply({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})


def delete_leftovers(api: Api, nodes: Collection[str]) -> bool:
    """The test pods of these Nodes, and the claims that no other test pod has. Returns whether there were any."""
    selector = f"{reading.OWN_PODS},{_names.COMPONENT_LABEL}={COMPONENT}"
    pods = list(api.items("v1", "Pod", label_selector=selector))
    claims = api.items(api.resource_api, "ResourceClaim", label_selector=selector)
    kept = {pod["metadata"]["name"] for pod in pods if _node_of(pod) not in nodes}
    leftovers = [item for item in (*pods, *claims) if item["metadata"]["name"] not in kept]
    for item in leftovers:
        api.delete(api.path_of(item))
    return bool(leftovers)


def _node_of(pod: Object) -> str:
    """Also before it is scheduled."""
    match pod["spec"].get("affinity", {}).get("nodeAffinity", {}).get("requiredDuringSchedulingIgnoredDuringExecution"):
        case {"nodeSelectorTerms": [{"matchFields": [{"values": [str(name)]}]}]}:
            return name
    return str(pod["spec"].get("nodeName", ""))


def _surveys(target: Target) -> bool:
    return any(name in _catalog.POD_CHECKS for name in target.open_checks())


def _idle(view: View, target: Target) -> Grant:
    # After a hand-over to the device plugin, the DRA driver's slices linger.
    slices = [] if _names.DEVICE_PLUGIN in target.own_roles else view.devices.get(target.node.name, [])
    devices = [device for device in slices if device.kind in ("gpu", "mig")]
    grant = _of_dra(view, target, devices) if devices else _of_plugin(view, target)
    if not grant:
        raise NoGpu("every GPU is in use, or the allocator might pick one that is", "Run again when the node is idle.")
    count = min(grant.count, MAX_CLAIMED_DEVICES) if _surveys(target) else 1
    return replace(grant, count=count, is_all=grant.is_all and count == grant.count)


def _of_dra(view: View, target: Target, devices: list[Device]) -> Grant | None:
    # With DynamicMIG a GPU is listed once for each way to cut it, always with the same UUID.
    by_gpu: dict[str, list[Device]] = {}
    for device in devices:
        by_gpu.setdefault(device.uuid or device.name, []).append(device)
    idle = [
        ways
        for uuid, ways in by_gpu.items()
        if uuid not in target.busy and not any((target.node.name, each.name) in view.allocated for each in ways)
    ]
    kinds = Counter("gpu" if any(each.kind == "gpu" for each in ways) else "mig" for ways in idle)
    if not kinds:
        return None
    kind, count = kinds.most_common(1)[0]
    may_cut_one_gpu = kind == "mig" and len(by_gpu) < len(devices)
    is_all = count == len(by_gpu) and not may_cut_one_gpu
    return Grant(f"{kind}.nvidia.com", True, count, is_all, is_idle=len(idle) == len(by_gpu))


def _of_plugin(view: View, target: Target) -> Grant | None:
    node = view.nodes.get(target.node.name, target.node)
    offered = Counter(node.offered)
    if not offered:
        lack = "the node offers no GPU through DRA or a device plugin"
        if _surveys(target):  # on a new node, someone else's allocator may still be starting
            raise NotYet(lack, "Read the log of the node's allocator, or turn one of ours on.")
        raise NoGpu(lack, "Switch this check off for it.")
    taken = sum(
        (Counter(dict(pod.requests)) for pod in view.all_pods.get(node.name, []) if not pod.component), Counter[str]()
    )
    # A device plugin picks the GPU itself. It knows of no job outside Kubernetes, and hands shared ones out again.
    # Without the host's word on its GPUs, sharing cannot be ruled out.
    shared = _is_shared(node, target)
    at_risk = len(target.busy) > taken.total() or (taken and (shared or not target.devices))
    if at_risk or not (free := offered - taken):
        return None
    name, count = free.most_common(1)[0]
    if shared:  # a plugin may refuse a request for several replicas
        return Grant(name, False, 1, is_all=False, is_idle=True)
    return Grant(name, False, count, is_all=count == offered.total(), is_idle=not taken)


def _is_shared(node: Node, target: Target) -> bool:
    if any(name.endswith(".shared") for name in node.offered):
        return True
    if target.devices:
        return node.plugin_gpus > len(target.devices)
    strategies = {node.labels.get(label, "none") for label in SHARING_LABELS}
    whole_gpus = 0 if "nvidia.com/mig.strategy" in node.labels else node.number(COUNT_LABEL)
    replicas = max(target.replicas, node.number("nvidia.com/gpu.replicas"))
    return strategies != {"none"} or replicas > 1 or node.plugin_gpus > whole_gpus > 0


def _avoiding(busy: list[str]) -> Object:
    """A job outside Kubernetes holds no claim, so the scheduler does not know of it."""
    # An instance that is made on demand has only a parentUUID, and reading a missing attribute is an error.
    fields = (f'device.attributes["{_names.GPU_DRIVER}"].{name}' for name in ("uuid", "parentUUID"))
    expression = " && ".join(f"!(has({field}) && {field} in {json.dumps(sorted(busy))})" for field in fields)
    return {"selectors": [{"cel": {"expression": expression}}]} if busy else {}


def _endings(pod: Object) -> dict[str, Object]:
    """By container, how it ended. Empty while the pod still runs."""
    status = pod["status"]
    statuses = status.get("initContainerStatuses", []) + status.get("containerStatuses", [])
    states = {each["name"]: each["state"] for each in statuses}
    endings = {name: state["terminated"] for name, state in states.items() if state.get("terminated")}
    # Where containerd lets a container without its program fail, CRI-O leaves it waiting, and the pod Pending.
    waiting = states.get(BYSTANDER, {}).get("waiting", {})
    if waiting.get("reason") == "CreateContainerError" and re.search(
        "executable.*not found", waiting.get("message", "")
    ):
        endings[BYSTANDER] = {"exitCode": 127, "message": waiting["message"]}
        if endings.keys() == states.keys():
            return endings
    return endings if status["phase"] in ("Succeeded", "Failed") else {}


def _pod_spec(target: Target, grant: Grant, claim: str, settings: Settings, image: str) -> Object:
    def container(name: str, gpus: range, *command: str) -> Object:
        claims = [{"name": "gpus", "request": f"gpu-{number}"} for number in gpus]
        resources = {"claims": claims} if grant.by_claim else {"limits": {grant.name: len(gpus)}}
        # The image asks for all GPUs, which a default nvidia runtime would grant past the claim. A classic device
        # plugin may need that variable for itself.
        env = [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}] if gpus and grant.by_claim else []
        return {
            "name": name,
            "image": image,
            **({"command": list(command)} if command else {}),
            "env": env,
            "resources": resources if gpus else {},
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        }

    # By affinity: with nodeName the scheduler would not see the pod, and its claim would never be allocated.
    here = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [target.node.name]}]}
    each_gpu = [container(f"{CUDA}-{number}", range(number, number + 1)) for number in range(grant.count)]
    spec = {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "activeDeadlineSeconds": settings["nvidia_validation_timeout"],  # frees the GPU even if this run is killed
        "terminationGracePeriodSeconds": 5,
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [here]}}},
        "tolerations": taints.tolerations(settings["nvidia_node_taint"]) + settings["nvidia_daemonsets_tolerations"],
        "resourceClaims": [{"name": "gpus", "resourceClaimName": claim}] * grant.by_claim,
        "securityContext": {"runAsNonRoot": True, "runAsUser": 65534, "seccompProfile": {"type": "RuntimeDefault"}},
        "initContainers": [container(SURVEY, range(grant.count), "nvidia-smi", "-q", "-x")] * _surveys(target),
        # The bystander only lists: should it see a GPU, that may be a job's.
        "containers": [*each_gpu, container(BYSTANDER, range(0), "nvidia-smi", "-L")],
    }
    workloads.pull_from(spec, _names.VALIDATION, settings)
    return spec
