"""Runs the checks that go through the API server, for all nodes in one polling loop."""

import contextlib
from collections.abc import Callable

from ...module_utils._checks import _results
from ...module_utils._checks._results import CheckResult
from ...module_utils._components._registry import CHECKS
from ...module_utils._gpu._xids import Remedy
from .._components.registry import COMPONENTS
from .._kube.api import POLICY_FIX, Api, ClusterError
from .._kube.waiting import Poll
from .._model import checks
from .._model.cluster_checks import CheckedNode, NotYet, View
from . import pod_checks
from .probe_pods import ProbePods
from .view import LiveView

CLUSTER_CHECKS = {name: run for each in COMPONENTS.values() for name, run in each.cluster_checks().items()}
ASK_THE_SERVER = "Check the API server, and the permissions of the account that runs the playbook."

# What a check waits for in vain may come with new pods of ours, but for these.
NOT_FOR_A_RESTART = ("cluster_failed", "image_unavailable", "pod_missing", "pod_outdated", "pod_unschedulable")


def run(
    api: Api,
    checked_nodes: list[CheckedNode],
    test_pods: ProbePods,
    poll: Poll,
    on_done: Callable[[CheckedNode], None] = lambda _: None,
) -> None:
    """Fill in each Node's results. A check that is not true yet is tried again until the deadline."""
    unsettled: dict[tuple[str, str], NotYet] = {}
    try:
        for _ in poll:
            is_stuck = any(wait.code == "pod_unschedulable" for wait in unsettled.values())
            view = LiveView(api, checked_nodes, has_unschedulable_pod=is_stuck)
            unsettled = {}
            for checked in checked_nodes:
                unsettled |= _advance(view, checked, test_pods)
            for checked in (checked for checked in checked_nodes if not checked.open_checks()):
                with contextlib.suppress(ClusterError):
                    test_pods.clean_up(checked.node.name)
                on_done(checked)
            checked_nodes = [checked for checked in checked_nodes if checked.open_checks()]
            if not unsettled:
                return
            (node, name), wait = next(iter(unsettled.items()))
            others = f" (and {len(unsettled) - 1} more)" if len(unsettled) > 1 else ""
            poll.waiting_for(f"{name} on {node}: {wait}{others}")
    finally:
        with contextlib.suppress(ClusterError):
            test_pods.clean_up()
    for checked in checked_nodes:
        for name in _in_order(checked):
            last = unsettled.get((checked.node.name, name))
            checked.results[name] = _blocked(name, checked) or _out_of_time(last, poll)
        on_done(checked)


def _out_of_time(last: NotYet | None, poll: Poll) -> CheckResult:
    if not last:
        return _results.skipped("time ran out")
    remedy: Remedy = "person" if last.code in NOT_FOR_A_RESTART else "restart_service"
    return _results.timed(_results.failed(last.code, f"{last} (waited {poll.timeout:.0f} s)", last.fix, remedy=remedy))


def _blocked(name: str, checked: CheckedNode) -> CheckResult | None:
    # What runs in the test pod needs an allocator first.
    blocked = checks.blocked_by_prerequisite(name, checked.results)
    without_pod = {key: result for key, result in checked.results.items() if key in checks.ALLOCATOR_CHECKS}
    return blocked or (checks.blocked_by_prerequisite("workload", without_pod) if name in checks.POD_CHECKS else None)


def _advance(view: View, checked: CheckedNode, test_pods: ProbePods) -> dict[tuple[str, str], NotYet]:
    """Try each open check of a Node. Return, by Node and check, what those that do not hold yet are waiting for."""
    waits: dict[tuple[str, str], NotYet] = {}
    for name in _in_order(checked):
        needs = CHECKS[name].needs
        if name in checks.POD_CHECKS:
            needs += checks.ALLOCATOR_CHECKS
        if any((checked.node.name, earlier) in waits for earlier in needs):
            continue
        try:
            checked.results[name] = _blocked(name, checked) or _results.timed(_attempt(name, view, checked, test_pods))
        except NotYet as wait:
            waits[checked.node.name, name] = wait
    return waits


def _in_order(checked: CheckedNode) -> list[str]:
    order = (*checks.ALLOCATOR_CHECKS, *checks.POD_CHECKS, *checks.CLUSTER_CHECKS)
    return sorted(checked.open_checks(), key=order.index)


def _attempt(name: str, view: View, checked: CheckedNode, test_pods: ProbePods) -> CheckResult:
    try:
        if name in CLUSTER_CHECKS:
            return CLUSTER_CHECKS[name](view, checked)
        return pod_checks.run(name, view, checked, test_pods)
    except ClusterError as error:
        message = str(error).rstrip(".")
        if error.is_by_policy:
            return _results.failed("refused_by_policy", message, POLICY_FIX)
        if error.status in (401, 403):
            return _results.failed("cluster_refused", message, ASK_THE_SERVER)
        raise NotYet("cluster_failed", message, ASK_THE_SERVER) from None
