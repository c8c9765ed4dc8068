"""Renders the roles' templates into cluster objects."""

from collections.abc import Collection
from dataclasses import dataclass

import jinja2
import yaml

from ...module_utils._proof import digest
from .. import _names
from .._settings.settings import Settings
from . import taints
from .api import as_yaml
from .model import Object

# What others depend on comes first.
ORDER = ("Namespace", "CustomResourceDefinition", "ServiceAccount", "ValidatingAdmissionPolicy")
WORKLOADS = ("DaemonSet", "Deployment")

_environment = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_names.ROLES_DIRECTORY),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_environment.filters["to_json"] = as_yaml


@dataclass(frozen=True)
class Layout:
    """What the cluster's nodes need, taken together."""

    roles: Collection[str]
    # For each DCGM role, how its pods get at the GPUs: by DRA claim ("claim"), or by the nvidia runtime ("runtime").
    accesses: dict[str, set[str]]
    standalone_engine: bool


def render(settings: Settings, layout: Layout) -> dict[str, list[Object]]:
    """The objects of each role. `_common` holds those that the roles share."""
    roles = [role for role in _names.CLUSTER_ROLES if role in layout.roles]
    return {role: _render_role(role, settings, layout) for role in (["_common", *roles] if roles else [])}


def template_digests(objects: list[Object]) -> list[str]:
    """Those of the pod templates of the DaemonSets."""
    templates = (item["spec"]["template"] for item in objects if item["kind"] == "DaemonSet")
    return [template["metadata"]["annotations"][_names.TEMPLATE_ANNOTATION] for template in templates]


def _render_role(role: str, settings: Settings, layout: Layout) -> list[Object]:
    gate = settings["nvidia_node_taint"]
    variables = {
        **settings.values,
        "namespace": settings["nvidia_cluster_namespace"],
        "kubelet_root": settings["nvidia_cluster_kubelet_root"].rstrip("/"),
        "image": settings.image(role) if role in _names.ROLES else None,
        "node_label": _names.node_label(role),
        "tolerations": taints.tolerations(gate),
        "gate_key": taints.parse(gate)["key"] if gate else None,
        "accesses": sorted(layout.accesses.get(role) or set().union(*layout.accesses.values())),
        "standalone_engine": layout.standalone_engine,
    }
    objects: list[Object] = []
    for path in sorted((_names.ROLES_DIRECTORY / role / "templates").glob("*.yml.j2")):
        text = _environment.get_template(f"{role}/templates/{path.name}").render(variables)
        objects += filter(None, yaml.load_all(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))
    for item in objects:
        _mark(item, _names.component(role).lstrip("-"), settings["nvidia_cluster_namespace"])
    return sorted(objects, key=_rank)


def ownership_labels(component: str, instance: str) -> dict[str, str]:
    return {_names.MANAGED_BY_LABEL: _names.MANAGER, _names.INSTANCE_LABEL: instance, _names.COMPONENT_LABEL: component}


def _mark(item: Object, component: str, instance: str) -> None:
    labels = ownership_labels(component, instance)
    item["metadata"].setdefault("labels", {}).update(labels)
    if item["kind"] in WORKLOADS:
        template = item["spec"]["template"]
        template["metadata"]["labels"].update(labels)
        if item["kind"] == "DaemonSet":
            template["metadata"].setdefault("annotations", {})[_names.TEMPLATE_ANNOTATION] = digest(template)


def _rank(item: Object) -> int:
    kind = item["kind"]
    return ORDER.index(kind) if kind in ORDER else len(ORDER) + (kind in WORKLOADS)
