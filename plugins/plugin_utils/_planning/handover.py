"""Whether a GPU Operator manages a Node, and the host as it will be once that has left."""

from dataclasses import replace

from ...module_utils._system._optional import known
from .._model.blockers import Blocker
from .._model.cluster import Operator
from .._model.names import OPERAND_LABEL
from .._model.plan import Host
from .._model.roles import CLUSTER_ROLES, COMPONENT_ROLES, GUARD
from .._model.steps import Disruption, Step, TakeOver


def operators(host: Host) -> list[Operator]:
    """Return the operators that manage, on the host's Node, a component that this run is to install."""
    if not host.node:
        return []
    roles = {role for role in COMPONENT_ROLES if host.plans(role) and host.settings.wants(role)}
    has_pods = any(pod.operand for pod in host.cluster.pods.get(host.node.name, []))
    labels = {
        key.removeprefix(OPERAND_LABEL): on for key, on in host.node.labels.items() if key.startswith(OPERAND_LABEL)
    }
    # A GPUCluster ignores the label for all operands, and puts back any of its own that is missing.
    each = [on for key, on in labels.items() if key != "operands"]
    opted_out = {"ClusterPolicy": labels.get("operands") == "false", "GPUCluster": bool(each) and "true" not in each}
    return [
        operator
        for operator in host.cluster.operators
        if (has_pods or not opted_out[operator.kind]) and roles & {*CLUSTER_ROLES, *operator.host_roles}
    ]


def require_consent(host: Host) -> None:
    operator = next(iter(operators(host)), None)
    if not operator or host.settings.nvidia_rollout_adopt_operator:
        return
    how = f"{OPERAND_LABEL}operands=false" if operator.kind == "ClusterPolicy" else f"each {OPERAND_LABEL}* at false"
    message = f"the GPU Operator's {operator.kind} {operator.name} still manages this Node"
    fix = f"Set nvidia_rollout_adopt_operator: true to take it over, or turn the operator off there with {how}."
    raise Blocker("operator_manages", message, fix)


def step(leaving: list[Operator]) -> Step:
    kinds = sorted({operator.kind for operator in leaving})
    summary = "take the GPU Operator's pods off the Node"
    return TakeOver(role=GUARD, summary=summary, disruption=Disruption.RELOAD, operator_kinds=kinds)


def without_operator(host: Host) -> Host:
    """Guess at a host without the operator that it has, to find blockers. It is surveyed again once that has gone."""
    node = known(host.node)
    name, driver = node.name, host.survey["driver"].copy()
    if not driver["library_version"]:  # it runs in a container
        driver.update({"loaded_version": "", "holders": [], "pinned_by": []})
    pods = {name: [pod for pod in host.cluster.pods.get(name, []) if not pod.operand]}
    return replace(
        host,
        survey={**host.survey, "driver": driver},
        node=replace(node, offered={}),
        cluster=replace(host.cluster, pods=pods, devices={}),
    )
