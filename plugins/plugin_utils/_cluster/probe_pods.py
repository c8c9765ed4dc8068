"""The test pod of a node: it gets idle GPUs as a user's pod would, and is always cleaned up."""

import json
import re
import secrets
import time
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from ...module_utils import _checks
from .. import _names
from .._settings.settings import Settings
from . import manifests, reading, taints, workloads
from .api import Api, Object
from .targets import NotYet, Target, View

COMPONENT = _names.component(_names.VALIDATION)
# When a later run may delete what a killed run left behind, in seconds since the epoch.
EXPIRES_ANNOTATION = "gpufleet.stack/expires"
# The containers: one that describes the GPUs, one per GPU that runs CUDA, and one that asks for no GPU.
SURVEY, CUDA, BYSTANDER = "survey", "cuda", "bystander"
MAX_CLAIMED_DEVICES = 32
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
        if pod and grant and pod["status"]["phase"] in ("Succeeded", "Failed"):
            statuses = pod["status"].get("initContainerStatuses", []) + pod["status"].get("containerStatuses", [])
            endings = {
                each["name"]: each["state"]["terminated"] for each in statuses if each["state"].get("terminated")
            }
            if endings:
                return Finished(endings, grant, f"{self._api.path_of(pod)}/log")
        elif not name or (pod and not pod["spec"].get("nodeName")):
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
    return any(name in _checks.POD_CHECKS for name in target.open_checks())


def _idle(view: View, target: Target) -> Grant:
    node = target.node.name
    if devices := [device for device in view.devices.get(node, []) if device.kind in ("gpu", "mig")]:
        idle = (each for each in devices if (node, each.name) not in view.allocated and each.uuid not in target.busy)
        free, total = Counter(f"{device.kind}.nvidia.com" for device in idle), len(devices)
    else:
        offered = Counter(view.nodes.get(node, target.node).offered)
        if not offered:
            raise NoGpu("the node offers no GPU through DRA or a device plugin", "Switch this check off for it.")
        taken = sum(
            (Counter(dict(pod.requests)) for pod in view.all_pods.get(node, []) if not pod.component), Counter[str]()
        )
        # A device plugin picks the GPU itself. It knows of no job outside Kubernetes, and hands shared ones out again.
        shared = offered.total() > len(target.devices) > 0 or any(name.endswith(".shared") for name in offered)
        at_risk = len(target.busy) > taken.total() or (shared and taken)
        free, total = Counter[str]() if at_risk else offered - taken, offered.total()
    if not free:
        raise NoGpu("every GPU is in use, or the allocator might pick one that is", "Run again when the node is idle.")
    name, count = free.most_common(1)[0]
    count = min(count, MAX_CLAIMED_DEVICES) if _surveys(target) and not name.endswith(".shared") else 1
    return Grant(name, bool(devices), count, count == total)


def _avoiding(busy: list[str]) -> Object:
    """A job outside Kubernetes holds no claim, so the scheduler does not know of it."""
    expression = f'!(device.attributes["{_names.GPU_DRIVER}"].uuid in {json.dumps(sorted(busy))})'
    return {"selectors": [{"cel": {"expression": expression}}]} if busy else {}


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
