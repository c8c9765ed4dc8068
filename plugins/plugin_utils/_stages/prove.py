"""Runs the checks, records what has passed, and opens the Nodes that are proven."""

from collections.abc import Callable
from functools import partial

from ...module_utils import _checks, _proof
from .. import _names
from .._cluster import checks, closing, nodes, reading, taints
from .._cluster.api import Api, ClusterError
from .._cluster.model import Node
from .._cluster.targets import Target
from .._cluster.workload import WorkloadPods
from .._planning.model import Obstacle
from .plan import is_host_step, node_proof
from .state import HostState
from .task import Result, Task, connect, module_failure

NodeChange = Callable[[HostState, Node], nodes.Change]


def on_host(task: Task) -> Result:
    state = task.state()
    # A Node that we closed and then left, or put back, as it was must not stay closed.
    turned_back = state.closed and state.halt and state.halt.reason in ("busy", "rolled_back", "reboot_needed")
    if not state.scope.acts or not state.survey or (state.halt and not turned_back):
        return {}
    if not state.halt:
        state.driver_version = state.plan.driver_version
    try:
        if state.plan.checks:
            _validate(task, state, state.survey["is_root"])
        state.reached_checks = True
    except Obstacle as obstacle:
        state.halt = obstacle
    state.save()
    return {}


def in_cluster(task: Task) -> Result:
    members = [state for state in task.states() if state.reached_checks and state.node]
    if not members:
        return {}
    settings, changed = members[0].settings, False
    try:
        api = connect(settings)
        live = reading.nodes(api)
        changed = _update_nodes(api, members, live, _labels)
        targets = {state.name: _target(state, live[state.node]) for state in members if state.node in live}
        timeout = settings["nvidia_validation_timeout"]
        tolerations = taints.tolerations(settings["nvidia_node_taint"])
        pods = WorkloadPods(
            api, settings["nvidia_cluster_namespace"], settings.image(_names.VALIDATION), tolerations, timeout
        )
        checks.run(api, list(targets.values()), pods, timeout, task.say)
        for state in (state for state in members if state.name in targets):
            state.checks = targets[state.name].results
            state.proven = _checks.updated_proof(state.proven, state.checks)
        _update_nodes(api, members, live, _proof_annotation)
        changed |= _update_nodes(api, members, live, _opening)
        for state in (state for state in members if state.node in live):
            state.closed = bool(live[state.node].closure)
            state.gated = any(taints.same(taint, gate) for taint in live[state.node].taints for gate in _gate(state))
    except ClusterError as error:
        for state in members:
            state.halt = _cluster_failure(error)
    for state in members:
        state.save()
    return {"changed": changed}


def _validate(task: Task, state: HostState, record: bool) -> None:
    settings = state.settings
    arguments = {
        "checks": state.plan.checks_on_host,
        "reuse": list(_checks.COSTLY_CHECKS) if _may_reuse(state) else [],
        "record": record,
        "gpu_count": settings["nvidia_node_gpu_count"],
        "driver_root": settings["nvidia_driver_root"],
        "exporter_address": settings["nvidia_dcgm_exporter_address"],
        "timeout": settings["nvidia_validation_command_timeout"],
    }
    result = task.run_module("gpu_validate", arguments)
    if "checks" not in result:
        raise Obstacle("check_failed", f"the checks could not run: {module_failure(result)}", status="failed")
    state.checks, state.gpus, state.driver_version = result["checks"], result["gpus"], result["version"]
    state.proven, state.stack = result["proof"]["checks"], result["proof"]["stack"]
    if not state.node:
        forced = _in_cluster(state)
        state.checks |= dict.fromkeys(forced, _checks.skipped("there is no cluster", "Switch this check off."))


def _in_cluster(state: HostState) -> list[str]:
    return [name for name in state.plan.checks if name not in state.plan.checks_on_host]


def _may_reuse(state: HostState) -> bool:
    changed = any(map(is_host_step, state.plan.steps_for(state.scope)))
    return state.scope.playbook == "site" and not changed and not state.closed


def _about_now(results: dict[str, _checks.Result]) -> dict[str, _checks.Result]:
    """A node that would not survive a reboot, or that nothing watches, still works today."""
    return {name: result for name, result in results.items() if name not in ("next_boot", "metrics")}


def _host_works(state: HostState) -> bool:
    return bool(state.driver_version) and not _checks.summarize_failures(_about_now(state.checks))


def _labels(state: HostState, node: Node) -> nodes.Change:
    if state.scope.playbook != "site":
        return nodes.Change()
    steps = [] if state.halt else state.plan.steps_for(state.scope)
    change = nodes.describing(node, next((step.arguments for step in steps if step.action == "describe"), {}))
    if _host_works(state):
        new = dict.fromkeys((step.arguments for step in steps if step.action == "label"), "true")
        change.labels = {**change.labels, **closing.labels_to_restore(node), **new}
    return change


def _target(state: HostState, node: Node) -> Target:
    earlier = node_proof(state, node)["checks"]
    on_host = (*_checks.HOST_CHECKS, *state.plan.checks_on_host)
    earlier = {name: status for name, status in earlier.items() if name not in on_host}
    state.proven = {name: status for name, status in state.proven.items() if name in on_host} | earlier
    results = dict(state.checks)
    own_roles = [role for role in _names.CLUSTER_ROLES if state.settings.wants_pods(role)]
    withheld = state.scope.playbook == "site" and not all(map(node.runs, own_roles)) and not _host_works(state)
    for name in _in_cluster(state):
        if blocked := _checks.blocked_by_prerequisite(name, results):
            results[name] = blocked
        elif withheld:
            results[name] = _checks.skipped("our pods stay off the Node until the host checks pass")
        elif name in _checks.COSTLY_CHECKS and name in earlier and _may_reuse(state):
            results[name] = _checks.recalled(earlier[name])
    return Target(node, state.plan.checks, own_roles, state.gpus, state.driver_version, state.templates, results)


def _proof_annotation(state: HostState, node: Node) -> nodes.Change:
    if not state.plan.checks:
        return nodes.Change()
    proof = node_proof(state, node)
    proof["checks"] = {name: status for name, status in state.proven.items() if name in _checks.CLUSTER_CHECKS}
    proof["gpu_count"] = len(state.gpus)
    worth_noting = proof["checks"] or _names.PROOF_ANNOTATION in node.annotations
    return nodes.Change(annotations={_names.PROOF_ANNOTATION: _proof.serialize(proof)} if worth_noting else {})


def _opening(state: HostState, node: Node) -> nodes.Change:
    scope, plan = state.scope, state.plan
    unproven = {name for name in plan.checks if name not in state.proven}
    if state.halt and not state.found_closed:
        # This run closed it and turned back, so it is as fit as it was: only a failure speaks against it.
        unproven = {name for name in unproven - {"next_boot"} if state.checks[name]["status"] == "fail"}
    if node.closure and scope.playbook != "site":
        return nodes.Change()
    if not state.driver_version and (
        state.settings.removes_driver or (state.halt and not closing.labels_to_restore(node))
    ):
        return closing.reopening(node)  # it has no GPU to offer, and is fit for other pods
    if unproven or not _host_works(state):
        return nodes.Change()
    change = closing.reopening(node)
    whole = _names.VALIDATION in scope.selected and plan.steps == plan.steps_for(scope) and not plan.set_aside
    asked_to_check = scope.playbook == "site" or plan.checks
    if whole and asked_to_check and not state.halt:
        change.remove_taints = _gate(state)
    return change


def _gate(state: HostState) -> list[taints.Taint]:
    return [taints.parse(state.settings["nvidia_node_taint"])] if state.settings["nvidia_node_taint"] else []


def _update_nodes(api: Api, members: list[HostState], live: dict[str, Node], change: NodeChange) -> bool:
    """One Node's rejected patch fails that host alone."""
    changed = False
    for state in members:
        if state.node not in live:
            state.halt = state.halt or _cluster_failure(ClusterError(f"The Node {state.node} is gone."))
            continue
        try:
            live[state.node], patched = nodes.update(api, live[state.node], partial(change, state))
            changed |= patched
        except ClusterError as error:
            state.halt = _cluster_failure(error)
            live.pop(state.node, None)
    return changed


def _cluster_failure(error: ClusterError) -> Obstacle:
    return Obstacle("cluster_failed", str(error).rstrip("."), "Remove the cause and run again.", "failed")
