"""Decides which documents count, as the operator would."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

from .._wording import some
from .model import GPU_CLUSTER, GPU_LABEL, HELM, NVIDIA_DRIVER, POLICY, BadInput, Import, Object, Source
from .parsing import without_nulls

# Values with none of these are some other file, and would pass for the chart's defaults.
CHART_KEYS = {
    *("cdi", "clusterPolicy", "daemonsets", "dcgm", "dcgmExporter", "devicePlugin", "draDriver", "driver", "gds"),
    *("gdrcopy", "gfd", "gpuCluster", "hostPaths", "mig", "migManager", "nfd", "node-feature-discovery", "operator"),
    *("platform", "psa", "sandboxWorkloads", "toolkit", "validator", "vfioManager", "vgpuManager"),
}
NO_SETTINGS = ("apiVersion", "kind", "metadata", "spec", "status")


@dataclass(frozen=True)
class Selection:
    # The ClusterPolicy, GPUCluster or Helm values in force, and whether they stand for DRA.
    stack: Source | None
    uses_dra: bool
    drivers: list[Source]
    config_maps: list[Source]
    # The labels of the GPU Nodes, by name. They choose among the entries of a ConfigMap.
    nodes: dict[str, Object]


def select(documents: list[Object], result: Import) -> Selection:
    found: dict[str, list[Source]] = {POLICY: [], GPU_CLUSTER: [], NVIDIA_DRIVER: [], "ConfigMap": []}
    objects = [without_nulls(document) for document in documents if document.get("kind")]
    nodes = {_age(item)[1]: _labels(item) for item in objects if item["kind"] == "Node"}
    nodes = {name: labels for name, labels in sorted(nodes.items()) if str(labels.get(GPU_LABEL)).lower() == "true"}
    for item in sorted(objects, key=_age):
        kind, name = str(item["kind"]), _age(item)[1]
        # Kyverno has a ClusterPolicy too.
        group = str(item.get("apiVersion", "nvidia.com")).partition("/")[0]
        if kind == "ConfigMap":
            found[kind].append(Source(kind, name, {"data": item.get("data")}))
        elif kind in found and group == "nvidia.com":
            found[kind].append(_source(kind, name, item))
        elif kind != "Node" or name not in nodes:
            result.ignored.append(f"{kind} {name}: not one of the GPU Operator's settings")
    values = [document for document in documents if not document.get("kind")]
    stacks = [*found[POLICY], *found[GPU_CLUSTER], *([_helm(values)] if values else [])]
    if not stacks and not found[NVIDIA_DRIVER]:
        kinds = some(sorted({repr(item["kind"]) for item in objects}))
        raise BadInput(f"The input has no Helm values, ClusterPolicy, GPUCluster or NVIDIADriver, only {kinds}.")
    for other in stacks[1:]:
        why = "is the oldest" if other.kind == stacks[0].kind else "takes precedence"
        result.ignored.append(f"{other}: {stacks[0]} {why}")
    drivers = sorted(found[NVIDIA_DRIVER], key=lambda source: source.name)
    result.sources += [*stacks[:1], *drivers]
    uses_dra = bool(stacks) and _uses_dra(stacks[0])
    return Selection(next(iter(stacks), None), uses_dra, drivers, found["ConfigMap"], nodes)


def _labels(node: Object) -> Object:
    source = Source("Node", _age(node)[1], node)
    labels = source.peek("metadata.labels") or {}
    if not isinstance(labels, dict):
        raise source.fault("metadata.labels", "must be a mapping")
    return labels


def _age(item: Object) -> tuple[str, str]:
    """Kubernetes writes times in UTC, so they sort as text. An object without one is yet to be created."""
    whole = Source(str(item["kind"]), "", item)
    return str(whole.take("metadata.creationTimestamp") or "never"), str(whole.take("metadata.name") or "")


def _source(kind: str, name: str, item: Object) -> Source:
    source = Source(kind, name, item.get("spec") or {})
    if not isinstance(source.tree, dict):
        raise source.fault("spec", "must be a mapping")
    if stray := [key for key in item if key not in NO_SETTINGS]:
        raise source.fault(stray[0], "is outside spec; check its indentation")
    return source


def _helm(documents: list[Object]) -> Source:
    for keys in (set(without_nulls(document)) for document in documents):
        if "spec" in keys:
            raise BadInput("A document has a spec but no kind.")
        if keys and not keys & CHART_KEYS:
            raise BadInput(
                "A document has no kind, and no key of the GPU Operator's chart, such as driver, at its top."
            )
    return Source(HELM, "", without_nulls(reduce(_merged, documents)))


def _merged(earlier: Any, later: Any) -> Any:
    if not (isinstance(earlier, dict) and isinstance(later, dict)):
        return later
    return earlier | {key: _merged(earlier.get(key), value) for key, value in later.items()}


def _uses_dra(stack: Source) -> bool:
    if stack.kind != HELM:
        return stack.kind == GPU_CLUSTER
    dra = stack.switch("gpuCluster.deployCR")
    if dra == stack.switch("clusterPolicy.deployCR", True):
        raise stack.fault("gpuCluster.deployCR", "or clusterPolicy.deployCR (true if left out) must be true, not both")
    return dra
