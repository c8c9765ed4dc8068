"""The effects on a host's proof and records: before a change, and once it is made."""

import time

from ...module_utils._checks import _proof, _results
from ...module_utils._components._footprints import ROLLBACK_RECORD
from .._kube import nodes
from .._model import names
from .._model.blockers import Blocker
from .._model.cluster import Node
from .._planning import maintenance, rollbacks
from .._rollout import events
from .._rollout.events import Event
from . import canary, cordon, node_taints, prove_cluster, prove_host
from .state import HostState
from .task import RETRY, Task, TaskResult, connect, module_failure


def save_rollback(task: Task, state: HostState) -> Event:
    """Write the record, or delete it if there is nothing to undo: an earlier change may have left one."""
    if state.scope.operation.repairs and state.progress.is_resumed:
        return events.Done()  # the record may be that of a change which has left the node sick
    text = rollbacks.record(state.plan.rollbacks)
    if text != state.survey["files"].get(ROLLBACK_RECORD):
        _write(task, state, {"path": ROLLBACK_RECORD, "content": text})
    return events.Done()


def void_proof(task: Task, state: HostState) -> Event:
    """A reload may leave the boot and the stack as they were, and yet nothing that passed before it counts."""
    stored = state.survey["proof"]
    if stored["gpu_count"] or state.proof.passed:
        _write(task, state, {"path": _proof.PATH, "content": _proof.voided(_proof.serialize(stored))})
    if state.latest_node and state.latest_node.has_standing_proof:
        cordon.update_node(task, state, _voiding)
    state.proof.checks, state.proof.passed, state.proof.is_reached = {}, {}, False
    return events.Done()


def prove(task: Task, state: HostState) -> Event:
    prove_host.check(task, state)
    of_a_canary = canary.measure_after(task, state)
    state.proof.checks |= of_a_canary
    state.proof.passed = _results.updated_proof(state.proof.passed, of_a_canary)
    if state.node and not _prove_node(task, state):
        return events.NodeReplaced()
    proof = state.proof
    if state.progress.slot_closes:
        # Another run may have checked the host between the voiding of its proof and its first step.
        passed_now = _results.updated_proof({}, proof.checks)
        proof.passed = {name: status for name, status in proof.passed.items() if name in passed_now}
    return events.Checked(
        failed=proof.failed,
        unproven=frozenset(name for name in (*state.plan.checks, *of_a_canary) if name not in proof.passed),
        summary=_results.summarize_failures(proof.checks),
        has_driver=node_taints.has_driver(state),
    )


def record_maintenance(task: Task, state: HostState) -> Event:
    _write(task, state, maintenance.record(state.scope.operation.user_tasks, time.time()))
    return events.Done()


def _prove_node(task: Task, state: HostState) -> bool:
    """Run the Node's checks. Return False if it was deleted before they had ended."""
    api, closed = connect(state.settings), state.latest_node
    known = prove_cluster.Nodes(api, [state])
    if _is_same(closed, known.live.get(state.node)):
        prove_cluster.prove(task, api, known, [state])
    cordon.update_node(task, state, lambda _: nodes.Change())
    if not _is_same(closed, state.latest_node):
        return False
    if state.node in known.errors:
        raise known.errors[state.node]
    return True


def _is_same(one: Node | None, other: Node | None) -> bool:
    return bool(one and other and one.uid == other.uid)


def _voiding(node: Node) -> nodes.Change:
    text = node.annotations.get(names.PROOF_ANNOTATION)
    return nodes.Change(annotations={names.PROOF_ANNOTATION: _proof.voided(text)} if text else {})


def _write(task: Task, state: HostState, file: TaskResult) -> None:
    """Only root keeps records on a host."""
    if state.settings.has_ssh and state.survey["is_root"]:
        result = task.link.run("_write_files", {"files": [file]})
        if result.get("failed"):
            raise Blocker("step_failed", module_failure(result), RETRY, "failed")
