"""Which of a role's DaemonSets each Node is to run, for the roles whose pods may differ between Nodes."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .._components.registry import COMPONENTS
from .._model.cluster import Node, Object
from .._model.roles import CLUSTER_ROLES
from .._model.settings import Settings


def assign(
    members: Mapping[str, Settings], nodes: Mapping[str, Node], daemon_sets: Callable[[], list[Object]]
) -> dict[str, dict[str, str]]:
    """`daemon_sets` reads ours from the cluster, which most runs have no need of."""
    assignment: dict[str, dict[str, str]] = {name: {} for name in members}
    for role in (role for role in CLUSTER_ROLES if COMPONENTS[role].variant_settings):
        if wanting := {name: settings for name, settings in members.items() if settings.wants_pods(role)}:
            for name, variant in COMPONENTS[role].assign_variants(wanting, nodes, daemon_sets()).items():
                assignment[name][role] = variant
    return assignment


def to_render(members: Iterable[tuple[Settings, Mapping[str, str]]]) -> dict[str, dict[str, dict[str, Any]]]:
    """Return, by role and variant, the settings that it is made from. Each member comes with its variants."""
    found: dict[str, dict[str, dict[str, Any]]] = {}
    for settings, variants in members:
        for role, variant in variants.items():
            own = {name: settings.values[name] for name in COMPONENTS[role].variant_settings}
            found.setdefault(role, {}).setdefault(variant, own)
    return found
