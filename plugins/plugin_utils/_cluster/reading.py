"""Reads the cluster into the model, with one paged list per kind."""

from collections.abc import Iterable

from .. import _names
from .api import Api, Object
from .model import Cluster, Device, Node, Pod

GPU_RESOURCES = ("nvidia.com/gpu", "nvidia.com/mig-")
OWN_PODS = f"{_names.MANAGED_BY_LABEL}={_names.MANAGER}"
UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"


def cluster(api: Api) -> Cluster:
    found = Cluster(nodes(api), pods(api), serves_dra=api.serves(_names.RESOURCE_API, "ResourceSlice"))
    found.devices = devices(api)
    found.claimants, found.allocated = claims(api)
    return found


def nodes(api: Api) -> dict[str, Node]:
    return {item["metadata"]["name"]: node(item) for item in api.items("v1", "Node")}


def pods(api: Api, *, only_ours: bool = False, on_node: str = "") -> dict[str, list[Pod]]:
    selectors = {"field_selector": f"{UNFINISHED},spec.nodeName={on_node}" if on_node else UNFINISHED}
    if only_ours:
        selectors["label_selector"] = OWN_PODS
    by_node: dict[str, list[Pod]] = {}
    for item in api.items("v1", "Pod", **selectors):
        by_node.setdefault(item["spec"].get("nodeName", ""), []).append(pod(item))
    return by_node


def devices(api: Api) -> dict[str, list[Device]]:
    by_node: dict[str, list[Device]] = {}
    for item in _dra_items(api, "ResourceSlice", field_selector=f"spec.driver={_names.GPU_DRIVER}"):
        for device in item["spec"].get("devices") or []:
            values = {name: str(*value.values()) for name, value in device.get("attributes", {}).items()}
            # An instance that the DRA driver would make on demand has only its GPU's.
            uuid = values.get("uuid") or values.get("parentUUID", "")
            entry = Device(device["name"], uuid, values.get("type", ""), values.get("driverVersion", ""))
            by_node.setdefault(item["spec"].get("nodeName", ""), []).append(entry)
    return by_node


def claims(api: Api) -> tuple[set[str], set[tuple[str, str]]]:
    claimants: set[str] = set()
    allocated: set[tuple[str, str]] = set()
    for item in _dra_items(api, "ResourceClaim"):
        status = item.get("status", {})
        is_test = item["metadata"].get("labels", {}).get(_names.COMPONENT_LABEL) == _names.component(_names.VALIDATION)
        for result in status.get("allocation", {}).get("devices", {}).get("results", []):
            if result["driver"].endswith(".nvidia.com"):
                claimants.update(consumer["uid"] for consumer in status.get("reservedFor", []))
                if not result.get("adminAccess") and not is_test:
                    allocated.add((result["pool"], result["device"]))
    return claimants, allocated


def node(item: Object) -> Node:
    metadata, spec, status = item["metadata"], item.get("spec", {}), item.get("status", {})
    return Node(
        name=metadata["name"],
        resource_version=metadata["resourceVersion"],
        labels=metadata.get("labels", {}),
        annotations=metadata.get("annotations", {}),
        taints=spec.get("taints", []),
        cordoned=spec.get("unschedulable", False),
        ready=_is_true(status, "Ready"),
        machine_id=status.get("nodeInfo", {}).get("machineID", ""),
        system_uuid=status.get("nodeInfo", {}).get("systemUUID", ""),
        plugin_gpus=sum(_gpu_amounts(status.get("allocatable", {}))),
    )


def pod(item: Object) -> Pod:
    metadata, spec = item["metadata"], item["spec"]
    labels = metadata.get("labels", {})
    containers = spec["containers"] + spec.get("initContainers", [])
    return Pod(
        namespace=metadata["namespace"],
        name=metadata["name"],
        uid=metadata["uid"],
        node=spec.get("nodeName", ""),
        component=labels.get(_names.COMPONENT_LABEL, ""),
        template=metadata.get("annotations", {}).get(_names.TEMPLATE_ANNOTATION, ""),
        is_exporter=any("dcgm-exporter" in container.get("image", "") for container in spec["containers"]),
        requests_gpu=any(any(_gpu_amounts(each.get("resources", {}).get("limits", {}))) for each in containers),
        is_fixture=any(owner["kind"] in ("DaemonSet", "Node") for owner in metadata.get("ownerReferences", [])),
        trouble=trouble(item),
    )


def trouble(item: Object) -> str:
    """Why a pod is not ready, in the words of the scheduler or the kubelet."""
    status = item.get("status", {})
    if item["metadata"].get("deletionTimestamp"):
        return "it is terminating"
    if _is_true(status, "Ready"):
        return ""
    for container in status.get("initContainerStatuses", []) + status.get("containerStatuses", []):
        waiting, ended = container["state"].get("waiting"), container["state"].get("terminated")
        if waiting and waiting.get("reason") != "PodInitializing":
            return f"container {container['name']}: {waiting.get('reason')}: {waiting.get('message', '')}".rstrip(": ")
        if ended and ended["exitCode"]:
            return f"container {container['name']} exited with {ended['exitCode']}: {ended.get('message', '')}".strip()
    for condition in status.get("conditions", []):
        if condition["type"] == "PodScheduled" and condition["status"] == "False":
            return f"it is unschedulable: {condition.get('message', '')}"
    return status.get("message") or f"it is {status.get('phase', 'Pending')} and not ready"


def _dra_items(api: Api, kind: str, **selectors: str) -> Iterable[Object]:
    return api.items(_names.RESOURCE_API, kind, **selectors) if api.serves(_names.RESOURCE_API, kind) else ()


def _gpu_amounts(resources: dict[str, str]) -> list[int]:
    amounts = (amount for name, amount in resources.items() if name.startswith(GPU_RESOURCES))
    return [int(amount) if amount.isdigit() else 1 for amount in amounts]


def _is_true(status: Object, kind: str) -> bool:
    return any(entry["type"] == kind and entry["status"] == "True" for entry in status.get("conditions", []))
