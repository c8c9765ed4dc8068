"""Plans one host: each component in order, then the guard, then the checks."""

from dataclasses import replace

from ...module_utils._packages._requests import Request
from ...module_utils._system._optional import known
from .._components.registry import COMPONENTS
from .._model import hardware, names
from .._model.blockers import Blocker
from .._model.plan import Host, Plan
from .._model.roles import ALLOCATORS, COMPONENT_ROLES
from .._model.steps import AddPod, DescribeNode, Disruption, FileStep, RemovePod, Step
from .._packages import desired_sets
from . import (
    burn_in,
    causes,
    check_selection,
    footprints,
    guard,
    handover,
    holding,
    labels,
    maintenance,
    rollbacks,
    targets,
    task_order,
    workload_types,
)


def package_requests(host: Host) -> dict[str, Request]:
    """Return what the host's package manager must be asked before `plan` can run. Nothing, for a converged host."""
    if handover.operators(host):
        host = handover.without_operator(host)
    host, requests = replace(host, resolutions={}), {}
    for role in filter(host.settings.is_on_host, _roles_in_order(host)):
        try:
            desired = COMPONENTS[role].desired_set(_as_seen_by(role, host))
            if desired and not desired_sets.is_settled(host, desired):
                requests[role] = desired.request
        except Blocker:
            continue  # `plan` meets it again, and reports it
    return requests


def plan(surveyed: Host) -> Plan:
    if surveyed.settings.nvidia_node_hold:
        return holding.plan(surveyed)
    operators = handover.operators(surveyed)
    host = handover.without_operator(surveyed) if operators else surveyed
    result = plan_roles(host)
    if operators:
        result.steps.insert(0, handover.step(operators))
        result.rollbacks = {}  # the operator's driver cannot be put back
    workload_types.note_hand_over(host, result)
    if host.scope.operation.user_tasks:
        maintenance.plan(host, result)
    result.target = targets.digest(host, result.driver_version)
    result.target_in_0_2 = targets.digest_in_0_2(host, result.driver_version)
    check_selection.select(host, result)
    if not result.blockers:
        try:
            if host.scope.operation.burns_in:
                burn_in.plan(host, result)
            else:
                check_selection.require_means(host, result)
            guard.decide(surveyed, result)
        except Blocker as blocker:
            result.blockers.append(blocker)
    rollbacks.reconcile_with_record(host, result)
    try:
        burn_in.plan_for_a_canary(host, result)
    except Blocker as blocker:
        result.blockers.append(blocker)
    return result


def plan_roles(host: Host) -> Plan:
    result = Plan(driver_version=host.survey["driver"]["loaded_version"], notes=hardware.notes(host))
    blocked: dict[str, Blocker] = {}
    for role in _roles_in_order(host):
        try:
            if host.settings.is_on_host(role):
                _plan_on_host(host, result, role)
            else:
                result.steps += _pod_steps(host, result, role)
        except Blocker as blocker:
            if role not in host.scope.selected:
                result.set_aside[role] = blocker
            else:
                blocked[role] = blocker
                result.blockers.append(blocker)  # the later components can see that the host goes no further
    causes.note(result, blocked)
    result.steps += _descriptive_labels(host)
    return result


def _roles_in_order(host: Host) -> list[str]:
    """Return the roles that are planned. Those that leave go first, from the top of the stack down."""
    planned = list(filter(host.plans, COMPONENT_ROLES))
    return [*filter(host.settings.removes, reversed(planned)), *filter(host.settings.wants, planned)]


def _plan_on_host(host: Host, result: Plan, role: str) -> None:
    steps = COMPONENTS[role].plan_on_host(_with_files_of(result, _as_seen_by(role, host)), result)
    footprints.require_inside(role, steps)
    result.steps += task_order.in_order(role, steps)
    if undo := rollbacks.of_steps(steps):
        result.rollbacks[role] = undo


def _as_seen_by(role: str, host: Host) -> Host:
    for other in COMPONENTS.values():
        if other.role != role:
            host = other.as_others_see_it(host)
    return host


def _with_files_of(result: Plan, host: Host) -> Host:
    """Return the host with the files that earlier roles will have written, since some files are shared."""
    written = {step.path: step.content for step in result.steps_of(FileStep, host.scope)}
    files = {path: text for path, text in (host.survey["files"] | written).items() if text is not None}
    return replace(host, survey={**host.survey, "files": files})


def _pod_steps(host: Host, result: Plan, role: str) -> list[Step]:
    """A Node has a role's pod while it has the role's label."""
    node = known(host.node)
    if host.settings.removes(role):
        if not node.has(role) and not host.cluster.own_pods(node.name, role):
            return []
        for component in COMPONENTS.values():
            component.allow_removal_of_pod(role, host, node)
        cost = Disruption.RELOAD if role in ALLOCATORS else Disruption.NONE
        return [RemovePod(role=role, summary=f"take the pod of {role} off the Node", disruption=cost)]
    steps = COMPONENTS[role].plan_pods(host, result, node)
    if node.runs(role) or role in result.set_aside:
        return steps
    label = f"{names.node_label(role)}={host.variants.get(role, names.PLAIN_VARIANT)}"
    return [*steps, AddPod(role=role, summary=f"label the Node {label}")]


def _descriptive_labels(host: Host) -> list[Step]:
    """They belong to no role, and are written by whichever runs."""
    writer = next(filter(host.plans, host.scope.roles), None)
    if not writer or not host.node or host.scope.operation.removes_everything:
        return []
    changed = labels.changes(host, host.node)
    summary = f"set {len(changed)} label(s) on the Node"
    return [DescribeNode(role=writer, summary=summary, labels=changed)] if changed else []
