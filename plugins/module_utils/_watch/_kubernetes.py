"""Tells the host's Node what the watch has found, and cordons it. The kubelet's credentials allow no taint."""

from __future__ import annotations

import contextlib
import json
from typing import Any, Callable

from .._checks._results import now
from .._system._process import HostError
from . import _outcome
from ._kubelet_login import Login, Refused
from ._names import CLOSED_ANNOTATION, COMPONENT_LABEL, CONDITION, FAULT_ANNOTATION, MANAGER

Object = dict[str, Any]

FORMAT = 1
CONFLICT, ATTEMPTS = 409, 5
LONGEST_MESSAGE = 1000
STATUS_OF_STATE = {_outcome.FINE: "False", _outcome.PROBLEM: "True", _outcome.UNKNOWN: "Unknown"}


def is_cordoned_by_another(metadata: Object) -> bool:
    return any(
        each["manager"] != MANAGER and "f:unschedulable" in each.get("fieldsV1", {}).get("f:spec", {})
        for each in metadata.get("managedFields", [])
    )


class Kubernetes:
    def __init__(self, login: Login, node: str) -> None:
        self._login, self._name = login, node
        self._path = f"/api/v1/nodes/{node}"
        self._node = login.call("GET", self._path)

    @property
    def is_closed(self) -> bool:
        return FAULT_ANNOTATION in _annotations(self._node)

    @property
    def is_the_guards(self) -> bool:
        return CLOSED_ANNOTATION in _annotations(self._node)

    def has_jobs(self) -> bool:
        """Whether a pod has GPUs, which it may not have opened yet."""
        pods = self._login.call("GET", f"/api/v1/pods?fieldSelector=spec.nodeName={self._name}")["items"]
        return any(map(_is_a_gpu_job, pods))

    def close(self, code: str, reason: str) -> None:
        was_closed = self.is_closed
        self._update(lambda node: _closing(node, code, reason[:LONGEST_MESSAGE]))
        if not was_closed:
            self._post_event("Warning", "ClosedByWatch", reason)

    def open(self) -> None:
        self._update(_opening)
        if not self.is_closed:
            self._post_event("Normal", "OpenedByWatch", "its checks have passed")

    def tell(self, outcome: _outcome.Outcome) -> None:
        status, conditions = STATUS_OF_STATE[outcome["state"]], self._node.get("status", {}).get("conditions", [])
        same = [each for each in conditions if (each["type"], each["status"]) == (CONDITION, status)]
        self._set_condition(
            status=status,
            reason=outcome["code"].title().replace("_", "") or "NoProblem",
            message=outcome["message"][:LONGEST_MESSAGE],
            lastHeartbeatTime=now(),
            lastTransitionTime=same[0].get("lastTransitionTime") if same else now(),
        )

    def remove_condition(self) -> None:
        self._set_condition(**{"$patch": "delete"})

    def _set_condition(self, **fields: object) -> None:
        patch = {"status": {"conditions": [{"type": CONDITION, **fields}]}}
        self._node = self._login.call("PATCH", f"{self._path}/status?fieldManager={MANAGER}", patch)

    def _update(self, change: Callable[[Object], Object | None]) -> None:
        """Patch the Node as it was last seen, so that no run's change of the same moment is overlooked."""
        for _ in range(ATTEMPTS):
            if not (patch := change(self._node)):
                return
            patch["metadata"]["resourceVersion"] = self._node["metadata"]["resourceVersion"]
            try:
                self._node = self._login.call("PATCH", f"{self._path}?fieldManager={MANAGER}", patch)
                return
            except Refused as refusal:
                if refusal.status != CONFLICT:
                    raise
            self._node = self._login.call("GET", self._path)
        raise HostError(f"the Node was changed by someone else {ATTEMPTS} times in a row")

    def _post_event(self, kind: str, reason: str, message: str) -> None:
        event = {
            "metadata": {"generateName": f"{self._name[:200]}."},
            "involvedObject": {"apiVersion": "v1", "kind": "Node", "name": self._name, "uid": self._name},
            "source": {"component": "gpufleet-check", "host": self._name},
            "type": kind,
            "reason": reason,
            "message": message[:LONGEST_MESSAGE],
            "firstTimestamp": now(),
            "lastTimestamp": now(),
        }
        with contextlib.suppress(HostError):  # it is only for people to read
            self._login.call("POST", "/api/v1/namespaces/default/events", event)


def _closing(node: Object, code: str, reason: str) -> Object | None:
    is_cordoned = bool(node["spec"].get("unschedulable"))
    if is_cordoned and _note(node, FAULT_ANNOTATION).get("code") == code:
        return None
    note = {"format": FORMAT, "cordoned": not is_cordoned or _has_our_cordon(node), "code": code, "reason": reason}
    return {"metadata": {"annotations": {FAULT_ANNOTATION: json.dumps(note)}}, "spec": {"unschedulable": True}}


def _opening(node: Object) -> Object | None:
    """A cordon that was there before ours stays, and so does one that has replaced it."""
    if CLOSED_ANNOTATION in _annotations(node) or FAULT_ANNOTATION not in _annotations(node):
        return None
    spec = {"unschedulable": False} if _has_our_cordon(node) else {}
    return {"metadata": {"annotations": {FAULT_ANNOTATION: None}}, "spec": spec}


def _has_our_cordon(node: Object) -> bool:
    """The guard and the watch own a cordon together. Each says in its note whether it was someone else's before."""
    notes = [_note(node, name) for name in (CLOSED_ANNOTATION, FAULT_ANNOTATION) if name in _annotations(node)]
    return any(note.get("cordoned", True) for note in notes) and not is_cordoned_by_another(node["metadata"])


def _annotations(node: Object) -> dict[str, str]:
    return dict(node["metadata"].get("annotations", {}))


def _note(node: Object, annotation: str) -> Object:
    try:
        return dict(json.loads(_annotations(node).get(annotation, "")))
    except (ValueError, TypeError):
        return {}


def _is_a_gpu_job(pod: Object) -> bool:
    if pod["status"].get("phase") in ("Succeeded", "Failed") or COMPONENT_LABEL in pod["metadata"].get("labels", {}):
        return False
    containers = [*pod["spec"]["containers"], *pod["spec"].get("initContainers", [])]
    resources = [name for each in containers for name in each.get("resources", {}).get("limits", {})]
    return bool(pod["spec"].get("resourceClaims")) or any(name.startswith("nvidia.com/") for name in resources)
