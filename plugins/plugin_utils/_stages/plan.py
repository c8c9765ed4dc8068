"""Plans every host, and applies the cluster's objects."""

from ...module_utils import _proof
from .. import _names
from .._cluster import manifests, objects
from .._cluster.api import ClusterError
from .._cluster.model import Cluster, Node
from .._planning import host as planning
from .._planning import pods
from .._planning.changes import diff
from .._planning.model import Obstacle, Step
from .._settings.settings import Settings
from . import report
from . import state as store
from .place import CLUSTER
from .state import HostState
from .task import Result, Task, connect, stopped_by

OBJECTS = "objects"


def run(task: Task) -> Result:
    states = task.states()
    surveyed = [state for state in states if state.survey and not state.halt]
    members = [state for state in surveyed if state.settings.in_cluster]
    changes: dict[str, list[objects.Difference]] = {}
    try:
        cluster: Cluster = store.read(CLUSTER)
        template = _plugin_template(members[0].settings) if members else ""
        for state in surveyed:
            _plan_host(state, cluster, template)
        if states[0].scope.playbook != "validate":
            changes = _plan_objects([state for state in members if not state.halt], cluster)
    except ClusterError as error:
        raise stopped_by(error) from None
    for state in states:
        state.save()
    store.write(OBJECTS, changes)
    report.write_files(task, finished=False)

    scope = states[0].scope
    going = [state for state in states if not state.halt]
    with_steps = [state for state in going if any(map(is_host_step, state.plan.steps_for(scope)))]
    if task.diff and not scope.acts:
        for state in going:
            diffs = [step.details["diff"] for step in state.plan.steps_for(scope) if "diff" in step.details]
            task.say("\n".join([f"{state.name}:", *diffs]) if diffs else f"{state.name}: no file changes")
    return {"hosts_with_steps": [state.name for state in with_steps] if scope.playbook == "site" else []}


def is_host_step(step: Step) -> bool:
    """Labels and objects are applied for all hosts at once."""
    return step.action not in ("label", "describe", OBJECTS)


def apply_objects(task: Task) -> Result:
    members = [state for state in task.states() if state.node and not state.halt]
    if not members:
        return {}
    scope = members[0].scope
    by_role: dict[str, list[objects.Difference]] = store.read(OBJECTS)
    chosen = [role for role in by_role if role in scope.selected]
    changes = [change for role in (["_common", *chosen] if chosen else []) for change in by_role[role]]
    if changes and scope.acts:
        try:
            objects.apply(connect(members[0].settings), changes)
        except ClusterError as error:
            for state in members:
                state.halt = Obstacle(
                    "objects_failed", str(error).rstrip("."), "Remove the cause and run again.", "failed"
                )
                state.save()
    for change in changes if task.diff else ():
        sides = change.as_diff()
        task.say(diff(str(change), sides["before"], sides["after"], context=3))
    return {"changed": bool(changes) and scope.playbook == "site"}


def node_proof(state: HostState, node: Node) -> _proof.Proof:
    stack = _proof.digest(state.stack, state.settings.image(_names.DRA))
    return _proof.parse(node.annotations.get(_names.PROOF_ANNOTATION, ""), stack)


def _plugin_template(settings: Settings) -> str:
    rendered = manifests.render(settings, manifests.Layout([_names.DRA], {}, standalone_engine=False))
    return manifests.template_digests(rendered[_names.DRA])[0]


def _plan_host(state: HostState, cluster: Cluster, template: str) -> None:
    assert state.survey
    node = cluster.nodes.get(state.node)
    state.plan = planning.plan(state.as_host(cluster), template)
    state.halt = next(iter(state.plan.obstacles), None)
    state.stack = state.survey["proof"]["stack"]
    state.proven = state.survey["proof"]["checks"] | (node_proof(state, node)["checks"] if node else {})
    state.closed = state.found_closed = bool(node and node.closure)


def _plan_objects(members: list[HostState], cluster: Cluster) -> dict[str, list[objects.Difference]]:
    if not members:
        return {}
    layout = pods.layout(members[0].scope, [(state.settings, cluster.nodes[state.node]) for state in members], cluster)
    rendered = manifests.render(members[0].settings, layout)
    api = connect(members[0].settings)
    changes = {role: objects.differences(api, items) for role, items in rendered.items()}
    templates = {
        role: manifests.template_digests(rendered[role]) for role in layout.roles if role in members[0].scope.selected
    }
    for state in members:
        state.templates = templates
    for role in layout.roles:
        if titles := [str(change) for change in changes["_common"] + changes[role]]:
            step = Step(role, OBJECTS, f"apply {len(titles)} cluster object(s)", details={"objects": titles})
            for state in (state for state in members if state.settings.wants_pods(role)):
                state.plan.steps.append(step)
    return changes
