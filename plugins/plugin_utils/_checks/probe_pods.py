"""The test pod of a node: it gets idle GPUs as a user's pod would, and is always cleaned up."""

import contextlib
import re
import secrets
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property, partial

from .._kube import reading
from .._kube.api import Api, ClusterError
from .._manifests import manifests
from .._model import names, roles
from .._model.cluster import Object
from .._model.cluster_checks import CheckedNode, NotYet, View, code_of_trouble
from .._model.settings import Settings
from . import grants, probe_specs
from .grants import Grant
from .probe_specs import BYSTANDER

COMPONENT = names.component(roles.VALIDATION)
# When a later run may delete what a killed run left behind, in seconds since the epoch.
EXPIRES_ANNOTATION = "gpufleet.stack/expires"
FIXES = {
    "Pull|pull": "Check the image's name, or mirror it and set nvidia_image_registry and nvidia_image_pull_secrets.",
    "unschedulable": "Look at the Node's taints and free resources, and at the DeviceClass.",
    "ContainerCreating": "Its claim or its sandbox is not prepared. Read its events, and the allocator's log.",
}


@dataclass(frozen=True)
class Finished:
    # By container, how it ended.
    endings: dict[str, Object]
    grant: Grant
    # Returns the log of a container.
    read_log: Callable[[str], str]


class ProbePods:
    def __init__(self, api: Api, settings: Settings, image: str | None = None) -> None:
        self._api, self._settings, self._image = api, settings, image or settings.image(roles.VALIDATION)
        self._expires = int(time.time()) + settings.nvidia_validation_timeout
        self._started: dict[str, tuple[str, Grant]] = {}
        self._seen: tuple[View | None, dict[str, Object]] = (None, {})

    def finished(self, view: View, checked: CheckedNode) -> Finished:
        """Start the node's pod, and raise NotYet until it has ended."""
        node = checked.node.name
        name, grant = self._started.get(node, ("", None))
        pod = self._pods(view).get(name)
        if pod and grant and (endings := _endings(pod)):
            return Finished(endings, grant, partial(self._log, pod))
        if not name or (pod and not pod["spec"].get("nodeName")):
            # Also while it waits for the scheduler: a job may have come first.
            possible = grants.of_idle_gpus(view, checked)
            if not grant or possible.count < grant.count:
                self.clean_up(node)
                self._start(checked, possible)
        trouble = (pod and reading.trouble(pod)) or "it is starting"
        fix = next(
            (fix for sign, fix in FIXES.items() if re.search(sign, trouble)), "Read the events of our namespace."
        )
        raise NotYet(code_of_trouble(trouble, "test_pod_stuck"), f"the test pod has not finished: {trouble}", fix)

    def clean_up(self, node: str = "") -> None:
        for name in [node] if node else list(self._started):
            if name in self._started:
                self._delete(self._started[name][0])
                del self._started[name]

    @cached_property
    def _namespace(self) -> str:
        """Ours, unless only someone else's components are installed; validate creates none."""
        ours = self._settings.nvidia_cluster_namespace
        return ours if self._api.get_path(self._api.path("v1", "Namespace", name=ours)) else "default"

    @cached_property
    def _priority(self) -> Object:
        """Only a class can keep a pod from preempting others, and validate creates none."""
        path = self._api.path("scheduling.k8s.io/v1", "PriorityClass", name=names.PRIORITY_CLASS)
        return {"priorityClassName": names.PRIORITY_CLASS} if self._api.get_path(path) else {}

    @property
    def _kinds(self) -> list[tuple[str, str]]:
        return [("v1", "Pod"), *([(self._api.resource_api, "ResourceClaim")] if self._api.resource_api else [])]

    def _pods(self, view: View) -> dict[str, Object]:
        if self._seen[0] is not view:
            selector = f"{names.COMPONENT_LABEL}={COMPONENT}"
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

    def _log(self, pod: Object, container: str) -> str:
        return self._api.text("get", f"{self._api.path_of(pod)}/log", query_params=[("container", container)])

    def _delete(self, name: str) -> None:
        for kind in self._kinds:
            self._api.delete(self._api.path(*kind, self._namespace, name))

    def _start(self, checked: CheckedNode, grant: Grant) -> None:
        name = f"gpufleet-workload-{secrets.token_hex(5)}"
        self._started[checked.node.name] = name, grant
        try:
            self._create(checked, grant, name)
        except ClusterError:
            # The next attempt starts anew, and so meets the server's reason again.
            del self._started[checked.node.name]
            with contextlib.suppress(ClusterError):
                self._delete(name)
            raise

    def _create(self, checked: CheckedNode, grant: Grant, name: str) -> None:
        metadata = {
            "name": name,
            "namespace": self._namespace,
            "labels": manifests.ownership_labels(COMPONENT, self._settings.nvidia_cluster_namespace),
            "annotations": {EXPIRES_ANNOTATION: str(self._expires)},
        }
        if grant.by_claim:
            version = self._api.resource_api
            spec = probe_specs.claim(version, checked, grant)
            self._api.apply({"apiVersion": version, "kind": "ResourceClaim", "metadata": metadata, "spec": spec})
        spec = probe_specs.pod(checked, grant, name, self._settings, self._image) | self._priority
        self._api.apply({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})


def delete_leftovers(api: Api, nodes: Collection[str]) -> bool:
    """Delete the test pods of these Nodes, and the claims that no other has. Return whether there were any."""
    selector = f"{reading.OWN_PODS},{names.COMPONENT_LABEL}={COMPONENT}"
    pods = list(api.items("v1", "Pod", label_selector=selector))
    claims = api.items(api.resource_api, "ResourceClaim", label_selector=selector)
    kept = {pod["metadata"]["name"] for pod in pods if probe_specs.node_of(pod) not in nodes}
    leftovers = [item for item in (*pods, *claims) if item["metadata"]["name"] not in kept]
    for item in leftovers:
        api.delete(api.path_of(item))
    return bool(leftovers)


def _endings(pod: Object) -> dict[str, Object]:
    """Return, by container, how it ended. Empty while the pod still runs."""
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
