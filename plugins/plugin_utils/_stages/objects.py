"""The cluster's objects: planned and applied before any host changes, and pruned once the Nodes have moved on."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from .._checks import probe_pods
from .._components.dcgm_exporter import counters
from .._components.registry import COMPONENTS
from .._kube import objects, operands, pruning, reading
from .._kube.api import Api, ClusterError
from .._kube.waiting import Poll
from .._manifests import manifests, object_notes
from .._model import names
from .._model.blockers import Blocker
from .._model.changes import diff
from .._model.cluster import Cluster, Node, Object
from .._model.cluster_needs import ClusterNeeds
from .._model.names import component
from .._model.operations import PLAN
from .._model.roles import ALLOCATORS, CLUSTER_ROLES, COMMON, DRA, DRIVER, EXPORTER
from .._model.settings import Settings
from .._model.steps import ApplyObjects, PruneObjects
from .._model.wording import some
from .._planning import placement, variants
from . import node_taints
from . import state as store
from .state import HostState
from .task import RunStopped, Task, TaskResult, connect, failure

KEY = "objects"
COUNTERS_KEY = "dcgm-metrics.csv"
DRA_PLUGIN = "nvidia-dra-driver-kubelet-plugin"


@dataclass
class Intent:
    # By role, what is to be applied and what is to be deleted.
    changes: dict[str, list[objects.Difference]] = field(default_factory=dict)
    surplus: dict[str, list[Object]] = field(default_factory=dict)
    user_counters: str = ""
    operators_runtime_class: bool = False
    harm_of_a_claim: str = ""
    kept_allowances: list[str] = field(default_factory=list)


def plan(members: list[HostState], cluster: Cluster) -> None:
    intent = Intent(harm_of_a_claim=cluster.harm_of_a_claim)
    _block_another_imex_mode(members, cluster)
    _block_a_dropped_extended_resource([state for state in members if not state.blocker], cluster)
    members = [state for state in members if not state.blocker]
    if _roles(members):
        _block_removals_that_users_need(members, cluster)
        members = [state for state in members if not state.blocker]
    if _roles(members):
        settings, api = _shared_settings(members), connect(members[0].settings)
        live = _own_objects(api, settings)
        intent.user_counters = _user_counters(api, settings) if EXPORTER in _wanted(members) else ""
        adopting = any(state.settings.nvidia_rollout_adopt_operator for state in members)
        intent.operators_runtime_class = operands.leaves_us_its_runtime_class(
            api, cluster.nodes.values(), adopting=adopting
        )
        if not _knows_all_settings(members, cluster):
            constraints = [item for item in live if item["kind"] == "SecurityContextConstraints"]
            intent.kept_allowances = [key for item in constraints for key, value in item.items() if value is True]
        needs = _as_intended(_needs(members, cluster), intent, members)
        rendered = manifests.render(settings, needs)
        wanted = _wanted(members)
        applied = [role for role in (COMMON, *wanted) if role in rendered] if wanted else []
        intent.changes = {
            role: objects.differences(api, rendered[role], listed=live, adopting=adopting) for role in applied
        }
        going = {state.node for state in members}
        intent.surplus = _surplus(live, rendered, members, cluster, keep_for=cluster.nodes.keys() - going)
        _note_steps(members, intent, rendered)
        reaching = _reaching_other_nodes(intent, [node for node in cluster.nodes.values() if node.name not in going])
        shared_notes = placement.unserved_requests(settings, needs, cluster)
        shared_notes += object_notes.of_monitors(settings, needs)
        if members[0].scope.operation == PLAN:
            shared_notes += object_notes.of_kept_versions(settings, _wanted(members))
        for state in members:
            state.notes += shared_notes + reaching
    store.write(KEY, intent)


def apply(task: Task) -> TaskResult:
    members = [state for state in task.states() if state.node and not state.blocker]
    if not members:
        return {}
    scope, intent = members[0].scope, store.read(KEY)
    changes = [change for of_role in intent.changes.values() for change in of_role]
    changed = False
    if scope.acts and scope.operation.applies:
        try:
            api = connect(members[0].settings)
            objects.apply(api, changes)
            changed = node_taints.auto_taint(api, members)
            if scope.operation.removes_everything:  # now, while the allocator can still release their GPUs
                changed |= probe_pods.delete_leftovers(api, {state.node for state in members})
        except ClusterError as error:
            for state in members:
                state.stop(failure("objects_failed", error))
                state.save()
    if task.diff:
        show_differences(task)
    # A real run deletes later, and says so then.
    has_work = bool(changes) or (any(intent.surplus.values()) and not scope.acts)
    return {"changed": changed or (has_work and scope.operation.applies)}


def show_differences(task: Task) -> None:
    intent: Intent = store.read(KEY)
    changes = [change for of_role in intent.changes.values() for change in of_role]
    for change in [*changes, *(objects.deletion(item) for items in intent.surplus.values() for item in items)]:
        sides = change.as_diff()
        task.say(diff(str(change), sides["before"], sides["after"], context=3))


def prune(task: Task, api: Api, members: list[HostState]) -> bool:
    """Go by the Nodes as they are now: a host that did not go ahead after all keeps what it uses."""
    intent: Intent = store.read(KEY)
    if not any(intent.surplus.values()):
        return False
    settings, cluster = _shared_settings(members), reading.cluster(api)
    roles_by_node = placement.as_it_is(cluster.nodes)
    # A Node whose host checks failed has no label yet, and its objects are waiting for it.
    for state in members:
        roles_by_node.setdefault(state.node, set()).update(filter(state.settings.wants_pods, _wanted([state])))
    needs = _as_intended(placement.of(roles_by_node, cluster.apis), intent, members)
    surplus = _surplus(_own_objects(api, settings), manifests.render(settings, needs), members, cluster, cluster.nodes)
    if surplus.get(DRA) and (blocker := placement.users_in_the_way(settings, needs, cluster)):
        raise ClusterError(f"{blocker.message.capitalize()}, so its objects stay.")
    items = pruning.surplus([item for of_role in surplus.values() for item in of_role], [])
    kept = pruning.delete(api, items, Poll(settings.nvidia_rollout_drain_timeout, task.say))
    if COMMON in surplus and not needs.roles:
        pruning.leave_namespace(api, settings.nvidia_cluster_namespace)
    for state in members:
        state.notes += kept
    return bool(items)


def variants_of(members: list[HostState]) -> dict[str, dict[str, dict[str, Any]]]:
    return variants.to_render((state.settings, state.variants) for state in members)


def _shared_settings(members: list[HostState]) -> Settings:
    return members[0].settings.for_the_cluster()


def _roles(members: list[HostState]) -> list[str]:
    """Name the cluster roles that this run installs or removes somewhere."""
    return [role for role in CLUSTER_ROLES if any(_manages_pods(state, role) for state in members)]


def _manages_pods(state: HostState, role: str) -> bool:
    is_in_scope = role in state.scope.selected and role in state.scope.roles
    return is_in_scope and state.settings.is_on(role) and not state.settings.is_on_host(role)


def _wanted(members: list[HostState]) -> list[str]:
    return [role for role in _roles(members) if any(state.settings.wants_pods(role) for state in members)]


def _knows_all_settings(members: list[HostState], cluster: Cluster) -> bool:
    """False if a Node outside the run, as under --limit, has a role whose settings there are unknown.

    They are if no host in the run uses the role, or if they may differ between Nodes. What the roles share must then
    lose nothing.
    """
    unused = [role for role in CLUSTER_ROLES if not any(state.settings.wants_pods(role) for state in members)]
    varying = [role for role in CLUSTER_ROLES if COMPONENTS[role].variant_settings]
    others = cluster.nodes.keys() - {state.node for state in members}
    return not any(cluster.nodes[name].has(role) for name in others for role in (*unused, *varying))


def _needs(members: list[HostState], cluster: Cluster) -> ClusterNeeds:
    settings_by_node = {state.node: state.settings for state in members}
    return placement.of(placement.intended(members[0].scope, settings_by_node, cluster.nodes), cluster.apis)


def _as_intended(needs: ClusterNeeds, intent: Intent, members: list[HostState]) -> ClusterNeeds:
    return replace(
        needs,
        variants=variants_of(members),
        user_counters=intent.user_counters,
        operators_runtime_class=intent.operators_runtime_class,
        harm_of_a_claim=intent.harm_of_a_claim,
        kept_allowances=intent.kept_allowances,
    )


def _block(states: Iterable[HostState], blocker: Blocker) -> None:
    for state in states:
        state.stop(blocker)
        state.plan.blockers.append(blocker)


def _block_removals_that_users_need(members: list[HostState], cluster: Cluster) -> None:
    had_ours = any(node.has(DRA) for node in cluster.nodes.values())
    blocker = placement.users_in_the_way(_shared_settings(members), _needs(members, cluster), cluster)
    if not (blocker and had_ours and DRA in _roles(members)):
        return
    _block((state for state in members if state.settings.is_on(DRA)), blocker)


def _block_another_imex_mode(members: list[HostState], cluster: Cluster) -> None:
    # The driver role follows the mode too, with the host's IMEX service.
    affected = [s for s in members if s.settings.wants(DRA) and {DRA, DRIVER} & set(s.scope.selected)]
    if not affected or not cluster.compute_domains:
        return
    settings, api = affected[0].settings, connect(affected[0].settings)
    plugin = api.get_path(api.path("apps/v1", "DaemonSet", settings.nvidia_cluster_namespace, DRA_PLUGIN))
    if not plugin or pruning.label(plugin, names.MANAGED_BY_LABEL) != names.MANAGER:
        return
    if blocker := placement.domains_in_the_way(settings, plugin, cluster):
        _block(affected, blocker)


def _block_a_dropped_extended_resource(members: list[HostState], cluster: Cluster) -> None:
    """With its gate off, the API server takes the DeviceClass and drops the field without a word."""
    affected = [state for state in members if DRA in _wanted([state])]
    if not affected or not affected[0].settings.nvidia_dra_extended_resource_name:
        return
    settings = affected[0].settings
    if names.RESOURCE_APIS[0] in cluster.apis:
        rendered = manifests.render_role(DRA, settings, ClusterNeeds([DRA]))
        device_class = next(item for item in rendered if "extendedResourceName" in item.get("spec", {}))
        if "extendedResourceName" in connect(settings).apply(device_class, dry_run=True)["spec"]:
            return
    message = "the cluster ignores nvidia_dra_extended_resource_name, so pods that ask by that name would stay Pending"
    fix = (
        "Upgrade to Kubernetes 1.36. On 1.34 and 1.35, set the feature gate DRAExtendedResource on the control plane "
        "and the kubelets. Or unset nvidia_dra_extended_resource_name."
    )
    _block(affected, Blocker("dra_unavailable", message, fix))


def _own_objects(api: Api, settings: Settings) -> list[Object]:
    live = pruning.own_objects(api, [component(role) for role in (COMMON, *CLUSTER_ROLES)])
    for item in live:
        if (instance := pruning.label(item, names.INSTANCE_LABEL)) != settings.nvidia_cluster_namespace:
            raise objects.other_installation(item, instance)
    return live


def _surplus(
    live: list[Object],
    rendered: dict[str, list[Object]],
    members: list[HostState],
    cluster: Cluster,
    keep_for: Iterable[str],
) -> dict[str, list[Object]]:
    """`keep_for` are the Nodes whose pods stay as they are. An allocator's may need objects of earlier settings."""
    wanted, found = _wanted(members), {}
    for role in (*_roles(members), COMMON):
        staying = {*keep_for, *(state.node for state in members if not _manages_pods(state, role))}
        outdated = role in ALLOCATORS and _needs_other_objects(role, rendered.get(role, []), cluster, staying)
        # The settings of a host that removes a role say nothing about the Nodes that keep it.
        speaks_for_it = bool(wanted) and _knows_all_settings(members, cluster) if role == COMMON else role in wanted
        if (role not in rendered or speaks_for_it) and not outdated:
            own = (item for item in live if pruning.label(item, names.COMPONENT_LABEL) == component(role))
            found[role] = pruning.surplus(own, rendered.get(role, []))
    # What the roles share stays while any of them has objects, even one that is off.
    leaving = {id(item) for items in found.values() for item in items}
    others = (item for item in live if pruning.label(item, names.COMPONENT_LABEL) != component(COMMON))
    if not rendered and any(id(item) not in leaving for item in others):
        found.pop(COMMON, None)
    elif not rendered and not members[0].scope.operation.removes_everything:
        # Users' pods name it, and need only the toolkit for it.
        found[COMMON] = [item for item in found[COMMON] if objects.title(item) != "RuntimeClass nvidia"]
    return found


def _needs_other_objects(role: str, rendered: list[Object], cluster: Cluster, nodes: set[str]) -> bool:
    """Whether one of these Nodes runs the allocator with earlier settings, or with those of a group outside the run."""
    templates = manifests.template_digests(rendered)
    known = {manifests.variant_of(item, role) for item in rendered if item["kind"] == "DaemonSet"}
    in_use = {cluster.nodes[node].variant(role) for node in nodes & cluster.nodes.keys()} - {""}
    pods = (pod for node in nodes for pod in cluster.own_pods(node, role))
    return bool(known and in_use - known) or any(templates.get(pod.owner, pod.template) != pod.template for pod in pods)


def _note_steps(members: list[HostState], intent: Intent, rendered: dict[str, list[Object]]) -> None:
    rolls = members[0].settings.nvidia_daemonsets_update_strategy == "RollingUpdate"
    replaced = {role: rendered[role] for role in _wanted(members) if rolls or role in ALLOCATORS}
    for state in members:
        state.templates = manifests.templates_for_node(replaced, state.variants)
        shared = [COMMON]
        for role in _roles([state]):
            parts = [*shared, role]
            applied = [str(change) for part in parts for change in intent.changes.get(part, [])]
            deleted = [objects.title(item) for part in parts for item in intent.surplus.get(part, [])]
            for kind, verb, titles in ((ApplyObjects, "apply", applied), (PruneObjects, "delete", deleted)):
                if titles:
                    state.plan.steps.append(
                        kind(role=role, summary=f"{verb} {len(titles)} cluster object(s)", titles=titles)
                    )
            shared = []


def _reaching_other_nodes(intent: Intent, others: list[Node]) -> list[str]:
    """Return a note for a run under --limit. An allocator's DaemonSet reaches a Node only when its pod is replaced."""
    titles = [
        str(change)
        for role, changes in intent.changes.items()
        for change in changes
        if change.before and not (role in ALLOCATORS and change.definition["kind"] == "DaemonSet")
        if any(node.runs(each) for node in others for each in (CLUSTER_ROLES if role == COMMON else [role]))
    ]
    return [f"these changes also reach Nodes outside this run: {some(titles)}"] if titles else []


def _user_counters(api: Api, settings: Settings) -> str:
    name, namespace = settings.nvidia_dcgm_exporter_config_map, settings.nvidia_cluster_namespace
    if not name:
        return ""
    text: str = (api.get_path(api.path("v1", "ConfigMap", namespace, name)) or {}).get("data", {}).get(COUNTERS_KEY, "")
    if fault := counters.fault(text) if text else f"is missing, or has no key {COUNTERS_KEY}":
        raise RunStopped("bad_settings", f"The ConfigMap {namespace}/{name} in {EXPORTER}_config_map {fault}.")
    return text
