"""The life of a pod: volumes, claims, containers, status, and deletion."""

from dataclasses import dataclass, field
from pathlib import Path

from lab.node import machine
from lab.node.kubelet import api, device_plugin, dra, exporter, images, runtime
from lab.node.kubelet.container import Container, NotStarted


@dataclass
class PodState:
    containers: dict[str, Container] = field(default_factory=dict)
    reported: api.Object = field(default_factory=dict)


class Pods:
    def __init__(self) -> None:
        self.states: dict[str, PodState] = {}

    def log(self, namespace: str, name: str, container: str) -> str | None:
        for each in (state.containers.get(container) for state in list(self.states.values())):
            if each and (each.pod["metadata"]["namespace"], each.pod["metadata"]["name"]) == (namespace, name):
                return each.result[1] if each.result else ""
        return None

    def sync(self, pods: list[api.Object]) -> bool:
        """Returns whether every pod has settled."""
        for uid in self.states.keys() - {pod["metadata"]["uid"] for pod in pods}:
            _stop(uid, self.states.pop(uid))
            dra.unprepare(uid)
        settled = [_sync_pod(pod, self.states.setdefault(pod["metadata"]["uid"], PodState())) for pod in pods]
        return all(settled)


def _sync_pod(pod: api.Object, state: PodState) -> bool:
    metadata = pod["metadata"]
    path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}"
    has_ended = pod["status"].get("phase") in ("Succeeded", "Failed")
    if metadata.get("deletionTimestamp"):
        _stop(metadata["uid"], state)
        if metadata["uid"] in dra.prepared and not dra.plugin_is_running():
            return False  # only the plugin can unprepare a claim
        dra.unprepare(metadata["uid"])
        if not has_ended:
            # Only then are its claims released, for which a deletion in the foreground waits.
            api.call("PATCH", f"{path}/status", {"status": {"phase": "Failed", "conditions": _readiness("False")}})
        api.call("DELETE", path, {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}})
        return True
    if has_ended:
        dra.unprepare(metadata["uid"])
        device_plugin.release(metadata["uid"])
        return True
    status = _run(pod, state)
    # The pods of a Node whose lease was late are marked as not ready. The kubelet reconciles that (status_manager.go).
    if status != state.reported or api.is_ready(pod) != api.is_ready({"status": status}):
        api.call("PATCH", f"{path}/status", {"status": status})
        state.reported = status
    return not any(container["state"]["waiting"] for container in status["containerStatuses"])


def _run(pod: api.Object, state: PodState) -> api.Object:
    spec = pod["spec"]
    statuses: dict[str, list[api.Object]] = {"initContainers": [], "containers": []}
    for kind, entries in statuses.items():
        for container in spec.get(kind, []):
            if any(not _succeeded(entry) for entry in statuses["initContainers"]):
                current: api.Object = {"waiting": {"reason": "PodInitializing", "message": ""}}
            else:
                current = _container_state(pod, container, state)
            entries.append(
                {
                    "name": container["name"],
                    "image": container["image"],
                    "ready": "running" in current,
                    "restartCount": 0,
                    "state": {"waiting": None, "running": None, "terminated": None} | current,
                }
            )
    states = [entry["state"] for entry in statuses["containers"]]
    phase = "Running" if any(current["running"] for current in states) else "Pending"
    if all(current["terminated"] for current in states):
        phase = "Failed" if any(current["terminated"]["exitCode"] for current in states) else "Succeeded"
    if any(entry["state"]["terminated"] and not _succeeded(entry) for entry in statuses["initContainers"]):
        phase = "Failed"
    ready = str(all(entry["ready"] for entry in statuses["containers"]))
    return {
        "phase": phase,
        "hostIP": api.ADDRESS,
        # The lab has no pod network: the simulated exporter listens on the node's address.
        "podIP": api.ADDRESS,
        "conditions": _readiness(ready),
        "initContainerStatuses": statuses["initContainers"],
        "containerStatuses": statuses["containers"],
    }


def _readiness(status: str) -> list[api.Object]:
    return [{"type": kind, "status": status} for kind in ("Ready", "ContainersReady")]


def _succeeded(status: api.Object) -> bool:
    return bool(status["state"]["terminated"]) and not status["state"]["terminated"]["exitCode"]


def _container_state(pod: api.Object, spec: api.Object, state: PodState) -> api.Object:
    container = state.containers.get(spec["name"])
    if not container:
        try:
            _mount_volumes(pod)
            container = Container(pod, spec, _injected_gpus(pod, spec))
            images.start(container)
        except NotStarted as failure:
            return {"waiting": {"reason": failure.reason, "message": str(failure)}}
        state.containers[spec["name"]] = container
    if container.result is None:
        return {"running": {"startedAt": pod["metadata"]["creationTimestamp"]}}
    code, log = container.result
    shown = code and spec.get("terminationMessagePolicy") == "FallbackToLogsOnError"
    return {
        "terminated": {"exitCode": code, "reason": "Error" if code else "Completed", "message": log if shown else ""}
    }


def _mount_volumes(pod: api.Object) -> None:
    for volume in pod["spec"].get("volumes", []):
        source = volume.get("hostPath", {})
        if source.get("type") == "DirectoryOrCreate":
            Path(source["path"]).mkdir(parents=True, exist_ok=True)
        if source.get("type") == "Directory" and not Path(source["path"]).is_dir():
            raise NotStarted(f"hostPath type check failed: {source['path']} is not a directory", "ContainerCreating")


def _injected_gpus(pod: api.Object, spec: api.Object) -> list[machine.Gpu]:
    config = runtime.live_config()
    if class_name := pod["spec"].get("runtimeClassName"):
        handler = api.call("GET", f"/apis/node.k8s.io/v1/runtimeclasses/{class_name}")["handler"]
        options = config["containerd"]["runtimes"].get(handler, {}).get("options") or {}
        binary = Path(options.get("BinaryName") or "/missing")
        if not binary.exists():
            raise NotStarted(f'no runtime for "{handler}" is configured', "ContainerCreating")
        if binary.name == "nvidia-container-runtime":
            return machine.visible_gpus()
    claims = dra.prepare(pod)
    # With CDI off, containerd starts the container all the same, without its devices.
    used = spec.get("resources", {}).get("claims", []) if config.get("enableCDI") else []
    keys = [f"{claim['name']}/{claim['request']}" if claim.get("request") else claim["name"] for claim in used]
    gpus = [gpu for key in keys for gpu in claims[key]]
    gpus += device_plugin.allocate(pod, spec, is_init=spec in pod["spec"].get("initContainers", []))
    # CUDA images ask for every GPU, and a default nvidia runtime obeys them.
    declines = {"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"} in spec.get("env", [])
    helps_itself = config["containerd"]["defaultRuntimeName"] == "nvidia" and "cuda" in spec["image"] and not declines
    return gpus or (machine.visible_gpus() if helps_itself else [])


def _stop(uid: str, state: PodState) -> None:
    for container in state.containers.values():
        container.stop()
        dra.stopped(container)
        exporter.stopped(container)
        device_plugin.stopped(container)
    state.containers.clear()
    device_plugin.release(uid)
