"""Plans the roles that run as pods: which Node labels a host needs, and which objects the cluster."""

from ...module_utils import _runtime_state
from ...module_utils._versions import numbers
from .. import _names
from .._cluster.manifests import Layout
from .._cluster.model import Cluster, Node
from .._names import CLUSTER_ROLES, DCGM, DRA, EXPORTER
from .._settings.settings import Settings
from . import runtimes
from .model import Disruption, Host, Obstacle, Plan, Scope, Step

OLDEST_DRIVER_FOR_DRA = "570.158.01"


def plan_dra(host: Host, result: Plan, template: str) -> None:
    """`template` is the digest of the plugin's pod template."""
    assert host.node
    off = "or set nvidia_dra_enabled: false."
    if not host.cluster.serves_dra:
        message = f"the cluster does not serve {_names.RESOURCE_API}"
        raise Obstacle("dra_unavailable", message, f"Upgrade to Kubernetes 1.34, {off}")
    if host.node.plugin_gpus:
        message = "a device plugin offers this Node's GPUs, and DRA would hand the same ones out again"
        raise Obstacle("foreign_allocator", message, f"Take the device plugin off the Node, {off}")
    if result.driver_version and numbers(result.driver_version) < numbers(OLDEST_DRIVER_FOR_DRA):
        message = f"the DRA driver needs driver {OLDEST_DRIVER_FOR_DRA} or newer, not {result.driver_version}"
        raise Obstacle("driver_too_old", message, f"Use branch 580 from NVIDIA's repository, {off}")
    _require_cdi(host, result)
    if any(pod.template != template for pod in host.cluster.own_pods(host.node.name, DRA)):
        result.steps.append(Step(DRA, "replace_pod", "replace the DRA plugin's pod", Disruption.RELOAD))
    _label(host, result, DRA)


def plan_dcgm(host: Host, result: Plan, role: str) -> None:
    assert host.node
    if _access(host.settings, host.node) == "claim":
        if not (DRA in host.scope.selected or host.node.has(DRA)):
            fix = "Run the nvidia_dra role first, or set nvidia_dra_enabled: false."
            lack = Obstacle("no_gpu_access", f"{role} gets its GPUs from the DRA driver, which this Node lacks", fix)
            if DRA not in host.scope.roles:
                raise lack
            result.set_aside[role] = lack  # tags left DRA for a later run, and so this too
            return
    elif any(
        loaded and _runtime_state.HANDLER not in loaded["handlers"] for _, loaded in _runtimes_after(host, result)
    ):
        fix = f"Switch nvidia_toolkit or nvidia_dra on, or set {role}_enabled: false."
        raise Obstacle("no_gpu_access", f"without DRA, {role} needs the nvidia runtime in the kubelet's runtime", fix)
    _label(host, result, role)


def layout(scope: Scope, members: list[tuple[Settings, Node]], cluster: Cluster) -> Layout:
    """What the objects must provide for the hosts that go ahead, and for the Nodes that this run leaves alone."""
    wanted = {role: [member for member in members if member[0].wants_pods(role)] for role in CLUSTER_ROLES}
    # The exporters share one configuration, so they use standalone engines only if each of them has one.
    engine = {name: node.runs(DCGM) for name, node in cluster.nodes.items() if node.runs(EXPORTER)}
    for settings, node in wanted[EXPORTER]:
        engine[node.name] = settings.wants_pods(DCGM) and (DCGM in scope.selected or node.has(DCGM))
    return Layout(
        roles=[role for role in scope.roles if wanted.get(role)],
        accesses={role: {_access(*member) for member in wanted[role]} for role in (DCGM, EXPORTER)},
        standalone_engine=all(engine.values()),
    )


def _access(settings: Settings, node: Node) -> str:
    return "claim" if settings.wants_pods(DRA) or node.has(DRA) else "runtime"


def _runtimes_after(host: Host, result: Plan) -> list[tuple[_runtime_state.Runtime, _runtime_state.Loaded | None]]:
    # A toolkit that is blocked has said so itself, and one message is enough. Only root can ask a runtime.
    if (result.obstacles and host.plans(_names.TOOLKIT)) or not host.survey["is_root"]:
        return []
    return [(runtime, result.runtimes.get(runtime["name"], runtime["loaded"])) for runtime in runtimes.of_kubelet(host)]


def _require_cdi(host: Host, result: Plan) -> None:
    for runtime, loaded in _runtimes_after(host, result):
        name = _runtime_state.title(runtime)
        if not loaded:
            fix = 'Start it, and take "cri" out of its disabled_plugins. Or set nvidia_dra_enabled: false.'
            raise Obstacle("cdi_off", f"{name} does not say over CRI that it has CDI on, which DRA needs", fix)
        if not loaded["cdi"] and not _runtime_state.can_turn_cdi_on(runtime):
            fix = f"Upgrade it to {_runtime_state.support(runtime).on_by_default} or newer, where CDI is on."
            raise Obstacle("cdi_off", f"{name} cannot use CDI, which DRA needs", fix)
        if not loaded["cdi"]:
            fix = f"Run the nvidia_toolkit role, or set enable_cdi = true in {runtime['config_path']} and restart it."
            raise Obstacle("cdi_off", f"{name} would have CDI off, which DRA needs", fix)


def _label(host: Host, result: Plan, role: str) -> None:
    assert host.node
    label = _names.node_label(role)
    if not host.node.runs(role):
        result.steps.append(Step(role, "label", f"label the Node {label}=true", arguments=label))
