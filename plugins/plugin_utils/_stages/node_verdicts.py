"""Writes on a Node what its checks have come to."""

import time
from dataclasses import replace

from ...module_utils._checks import _results
from .._kube import nodes
from .._model import verdicts
from .._model.cluster import Node
from .._model.names import VERDICT_ANNOTATION
from .._model.verdicts import Verdict
from .._model.wording import moment
from .state import HostState


def after_checks(state: HostState, node: Node) -> nodes.Change:
    operation, earlier = state.scope.operation, verdicts.of(node)
    has_taken_steps = operation.applies and not state.blocker and state.plan.has_own_steps(state.scope)
    is_changed = has_taken_steps or state.progress.holds_slot
    if not state.plan.checks:
        return nodes.Change(annotations={VERDICT_ANNOTATION: None} if is_changed else {})
    # A run that owes only some checks says nothing about the others.
    still = earlier.lacking if earlier and not (state.scope.is_whole and not state.blocker) else {}
    lacking = _results.lacking(still, state.proof.checks, state.proof.passed)
    verdict = Verdict(moment(time.time()), node.boot_id, state.proof.driver_version, lacking)
    # A converged run writes nothing, so it leaves the time at which the Node was really put to the test.
    if earlier and operation.applies and not is_changed and replace(verdict, time=earlier.time) == earlier:
        return nodes.Change()
    return nodes.Change(annotations={VERDICT_ANNOTATION: str(verdict)})


def when_unfit(state: HostState, node: Node) -> nodes.Change:
    """For a host that has stopped before its proof, for a cause that speaks against its GPUs."""
    cause = state.blocker.reason if state.blocker else ""
    lacking = _results.lacking({}, state.proof.checks, state.proof.passed) or {"driver": cause}
    verdict = Verdict(moment(time.time()), node.boot_id, state.proof.driver_version, lacking)
    return nodes.Change(annotations={VERDICT_ANNOTATION: str(verdict)})
