"""What keeps users' pods off a Node and lets them back: the gate taint, our cordon, and the quarantine."""

import json
from dataclasses import replace
from functools import partial

from ...module_utils import _checks
from .. import _names
from .._cluster import closing, nodes, taints
from .._cluster.api import Api, ClusterError
from .._cluster.model import Cluster, Node
from .._planning.model import Obstacle
from . import state as store
from .place import CLUSTER
from .state import HostState
from .task import failure

# A node that would not survive a reboot, or that nothing watches, still works today.
NOT_ABOUT_NOW = ("next_boot", "metrics")


def gate(state: HostState) -> list[taints.Taint]:
    return [taints.parse(state.settings["nvidia_node_taint"])] if state.settings["nvidia_node_taint"] else []


def is_gated(state: HostState, node: Node) -> bool:
    return any(taints.same(taint, each) for taint in node.taints for each in _gates_on(state, node))


def is_quarantined(node: Node) -> bool:
    return any(taints.same(taint, _names.QUARANTINE_TAINT) for taint in node.taints)


def _gates_on(state: HostState, node: Node) -> list[taints.Taint]:
    """The one that we put on counts even if the setting names another by now."""
    return gate(state) + [taint for taint in node.taints if taint["key"] == node.auto_taint_key]


def could_not_be_checked(state: HostState) -> bool:
    """Whether it has failed in a way that leaves no check's result, and yet speaks against its GPUs."""
    reason = state.halt.reason if state.halt and not state.reached_checks else ""
    return reason in ("gpus_missing", "wait_timed_out", "check_failed")


def is_anothers(state: HostState, node: Node) -> bool:
    """Only the run that holds its slot may touch a closed Node."""
    return bool(node.closure) and not state.slot


def closed_by_another_run() -> Obstacle:
    message = "it is in the middle of a change, so it is left alone"
    return Obstacle("node_closed", message, "Let that run end, or run it again to finish the change.", "deferred")


def quarantine(state: HostState, node: Node) -> nodes.Change:
    left_alone = is_anothers(state, node)
    return nodes.Change(add_taints=[] if left_alone else [_names.QUARANTINE_TAINT])


def auto_taint(api: Api, members: list[HostState]) -> bool:
    chosen = [state for state in members if state.settings["nvidia_node_auto_taint"] and not state.scope.uninstalls]
    cluster: Cluster = store.read(CLUSTER) if chosen else Cluster()
    changed = False
    for state in (state for state in chosen if state.survey and not state.survey["proof"]["gpu_count"]):
        if gate(state)[0]["effect"] == "NoExecute" and cluster.workloads(state.node, all_kinds=True):
            state.notes.append("the gate taint would evict the Node's pods, so it was not put on")
        else:
            try:
                changed |= nodes.update(api, cluster.nodes[state.node], partial(_first_taint, gate(state)))[1]
            except ClusterError as error:
                state.halt = failure("cluster_failed", error)
        state.save()
    return changed


def _first_taint(taint: list[taints.Taint], node: Node) -> nodes.Change:
    if {_names.PROOF_ANNOTATION, _names.AUTO_TAINT_ANNOTATION} & node.annotations.keys():
        return nodes.Change()
    # In the value, because a taint's key may be too long for an annotation's, or have a prefix of its own.
    marker = json.dumps({"format": 1, "key": taint[0]["key"]})
    return nodes.Change(annotations={_names.AUTO_TAINT_ANNOTATION: marker}, add_taints=taint)


def host_works(state: HostState) -> bool:
    results = {name: result for name, result in state.checks.items() if name not in NOT_ABOUT_NOW}
    has_driver = bool(state.driver_version) or not state.settings.runs_containers
    return has_driver and not _checks.summarize_failures(results)


def may_open(state: HostState) -> bool:
    if not state.driver_version and (state.settings.removes_driver or (state.halt and not state.had_driver)):
        return True  # it has no GPU to offer, and is fit for other work
    unproven = {name for name in state.plan.checks if name not in state.proven}
    if state.halt and not state.found_half_changed:
        # This run closed it and turned back. If it changed nothing, only a failure speaks against it.
        unproven = unproven - {"next_boot"} if state.entered else unproven & _failed(state)
    return not unproven and host_works(state)


def _failed(state: HostState) -> set[str]:
    return {name for name, result in state.checks.items() if result["status"] == "fail"} - {"next_boot"}


def opening(state: HostState, node: Node) -> nodes.Change:
    scope, plan = state.scope, state.plan
    if is_anothers(state, node):
        return nodes.Change()
    if scope.uninstalls and not state.halt:
        return _last_traces(state, node)
    if _failed(state) and state.settings["nvidia_validation_quarantine"]:
        return quarantine(state, node)
    if not may_open(state):
        return nodes.Change()
    change = closing.reopening(node)
    whole = _names.VALIDATION in scope.selected and plan.steps == plan.steps_for(scope) and not plan.set_aside
    if whole and (scope.playbook == "site" or plan.checks) and not state.halt and host_works(state):
        ends_quarantine = scope.playbook == "site" and plan.checks
        change.remove_taints = [*_gates_on(state, node), *([_names.QUARANTINE_TAINT] if ends_quarantine else [])]
        if node.auto_taint_key:  # a later taint with that key is someone else's
            marker = json.dumps({"format": 1, "key": node.auto_taint_key, "lifted": True})
            change.annotations = {**change.annotations, _names.AUTO_TAINT_ANNOTATION: marker}
    return change


def _last_traces(state: HostState, node: Node) -> nodes.Change:
    change = closing.reopening(node)
    if any(map(node.runs, _names.CLUSTER_ROLES)) or state.scope.selected != state.scope.roles:
        return change  # a role that is off, or that tags left out, is still there
    ours = [key for key in node.annotations if key.startswith("gpufleet.stack/")]
    taints_of_ours = [*_gates_on(state, node), _names.QUARANTINE_TAINT]
    return replace(
        change,
        labels=dict.fromkeys([*node.own_labels, _names.MPS_LABEL]),
        annotations=dict.fromkeys(ours),
        remove_taints=taints_of_ours,
    )
