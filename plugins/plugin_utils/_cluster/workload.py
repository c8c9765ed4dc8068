"""The workload check: a pod claims an idle GPU as a user's pod would, and runs CUDA on it."""

import json
import secrets
import time
from collections.abc import Collection
from functools import cached_property

from ...module_utils import _checks
from .. import _names
from . import manifests, reading
from .api import Api, Object
from .targets import NotYet, Target, View

COMPONENT = _names.component(_names.VALIDATION)
# When a later run may delete what a killed run left behind, in seconds since the epoch.
EXPIRES_ANNOTATION = "gpufleet.stack/expires"
KINDS = ((_names.RESOURCE_API, "ResourceClaim"), ("v1", "Pod"))


class WorkloadPods:
    def __init__(self, api: Api, namespace: str, image: str, tolerations: list[dict[str, str]], timeout: int) -> None:
        self._api, self._instance, self._image, self._tolerations = api, namespace, image, tolerations
        self._timeout, self._expires = timeout, int(time.time()) + timeout
        self._pod_names: dict[str, str] = {}
        self._seen: tuple[View | None, dict[str, Object]] = (None, {})

    def check(self, view: View, target: Target) -> _checks.Result:
        node = target.node.name
        pod = self._pods(view).get(self._pod_names.get(node, ""))
        if pod and pod["status"]["phase"] == "Succeeded":
            return _checks.passed("a pod claimed a GPU and ran CUDA on it")
        if pod and pod["status"]["phase"] == "Failed":
            fix = "Run validate with the toolkit and cuda checks on, and read the DRA plugin's log."
            return _checks.failed(f"the test pod failed: {reading.trouble(pod)}", fix)
        if not pod or not pod["spec"].get("nodeName"):
            devices = [device for device in view.devices.get(node, []) if device.kind in ("gpu", "mig")]
            if not devices:
                return _checks.skipped("the node publishes no GPU through DRA", "Switch this check off for it.")
            idle = [
                each for each in devices if (node, each.name) not in view.allocated and each.uuid not in target.busy
            ]
            if not idle:
                return _checks.skipped("every GPU is in use", "Run again when one is idle.")
            if not pod:
                self._start(node, f"{idle[0].kind}.nvidia.com", target.busy)
        fix = "If the image cannot be pulled, mirror it and set nvidia_image_registry."
        raise NotYet(f"the test pod has not finished: {(pod and reading.trouble(pod)) or 'it is starting'}", fix)

    def clean_up(self) -> None:
        for name in self._pod_names.values():
            self._delete(name)

    @cached_property
    def _namespace(self) -> str:
        """Ours, unless only someone else's components are installed; validate creates none."""
        return (
            self._instance if self._api.get_path(self._api.path("v1", "Namespace", name=self._instance)) else "default"
        )

    def _list(self, api_version: str, kind: str) -> list[Object]:
        selector = f"{_names.COMPONENT_LABEL}={COMPONENT}"
        if not self._api.serves(api_version, kind):
            return []
        return list(self._api.items(api_version, kind, self._namespace, label_selector=selector))

    def _pods(self, view: View) -> dict[str, Object]:
        if self._seen[0] is not view:
            self._seen = (view, {item["metadata"]["name"]: item for item in self._list("v1", "Pod")})
            # What an interrupted run left behind may hold the very GPU that is needed now.
            for metadata in (item["metadata"] for item in self._list(*KINDS[0])):
                expired = int(metadata.get("annotations", {}).get(EXPIRES_ANNOTATION, 0)) < time.time()
                if expired and metadata["name"] not in self._pod_names.values():
                    self._delete(metadata["name"])
        return self._seen[1]

    def _delete(self, name: str) -> None:
        for kind in reversed(KINDS):
            self._api.delete(self._api.path(*kind, self._namespace, name))

    def _start(self, node: str, device_class: str, busy_gpus: Collection[str]) -> None:
        name = self._pod_names.setdefault(node, f"gpufleet-workload-{secrets.token_hex(5)}")
        metadata = {
            "name": name,
            "namespace": self._namespace,
            "labels": manifests.ownership_labels(COMPONENT, self._instance),
            "annotations": {EXPIRES_ANNOTATION: str(self._expires)},
        }
        request: Object = {"deviceClassName": device_class}
        if busy_gpus:
            # A job outside Kubernetes holds no claim, so the scheduler does not know of it.
            expression = f'!(device.attributes["{_names.GPU_DRIVER}"].uuid in {json.dumps(sorted(busy_gpus))})'
            request["selectors"] = [{"cel": {"expression": expression}}]
        claim = {"devices": {"requests": [{"name": "gpu", "exactly": request}]}}
        for (api_version, kind), spec in zip(KINDS, (claim, self._pod_spec(node, name)), strict=True):
            self._api.apply({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})

    def _pod_spec(self, node: str, claim: str) -> Object:
        # By affinity: with nodeName the scheduler would not see the pod, and its claim would never be allocated.
        here = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
        return {
            "restartPolicy": "Never",
            "automountServiceAccountToken": False,
            "activeDeadlineSeconds": self._timeout,  # frees the GPU even if this run is killed
            "terminationGracePeriodSeconds": 5,
            "affinity": {
                "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [here]}}
            },
            "tolerations": self._tolerations,
            "resourceClaims": [{"name": "gpu", "resourceClaimName": claim}],
            "securityContext": {"runAsNonRoot": True, "runAsUser": 65534, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [
                {
                    "name": "cuda",
                    "image": self._image,
                    # The image asks for all GPUs, which a default nvidia runtime would grant past the claim.
                    "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}],
                    "resources": {"claims": [{"name": "gpu"}]},
                    "terminationMessagePolicy": "FallbackToLogsOnError",
                    "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
                }
            ],
        }
