"""What the cluster's objects are made from, beside the settings."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from . import names


@dataclass(frozen=True)
class ClusterNeeds:
    """What the cluster's nodes need, taken together, and what the cluster offers."""

    roles: Collection[str]
    # For each DCGM role, its DaemonSets: "claim" for Nodes whose DRA plugin can serve one, "runtime" for the rest.
    # Where no claim is allowed, the first keeps its name and labels and does without.
    accesses: dict[str, set[str]] = field(default_factory=dict)
    standalone_engine: bool = False
    apis: Collection[str] = names.RESOURCE_APIS[:1]
    # The text in the user's own ConfigMap of counters.
    user_counters: str = ""
    # Whether we provide the RuntimeClass nvidia, in place of a GPU Operator.
    operators_runtime_class: bool = False
    # Why a DRA plugin that runs now must get no claim from DCGM's pods, whatever the settings say.
    harm_of_a_claim: str = ""
    # What our SecurityContextConstraints allow now, and may have to for pods whose settings this run does not know.
    kept_allowances: Collection[str] = ()
    # By role and by the value of its Node label, the settings in which that DaemonSet differs from the others.
    variants: dict[str, dict[str, dict[str, Any]]] = field(default_factory=dict)
