"""Empties a host for its steps: packages first, then the cordon, the workloads, and the pods that hold the driver."""

from dataclasses import replace

from ...module_utils._optional import known
from .._cluster import closing, drain, operands, reading
from .._cluster.api import ClusterError
from .._cluster.model import Cluster
from .._cluster.waiting import Poll
from .._names import CLUSTER_ROLES, DRA, DRIVER
from .._planning import changes, guard, maintenance
from .._planning import host as planning
from .._planning.model import Disruption, Obstacle, Plan, Scope, disruption_of
from .._rollout.budget import CHANGING, WAITING
from .._wording import some
from . import apply, slots, survey
from . import state as store
from .place import CLUSTER
from .state import HostState
from .task import Result, Task, connect, failure

WAITING_FIX = "Run again when they have, or open it with nvidia_rollout_abort: true."


def run(task: Task) -> Result:
    """Returns the roles to enter."""
    state = task.state()
    chosen = state.plan.steps_for(state.scope)
    result = {"roles": [], "again": False, "settles": state.scope.acts, "maintain_tasks": ""}
    if not state.scope.acts:
        return result | {"changed": bool(chosen)}
    try:
        if not state.halt and not _make_ready(task, state):
            result |= {"again": True, "settles": False}
    except ClusterError as error:
        state.halt = failure("close_failed", error)
    except Obstacle as obstacle:
        state.halt = obstacle
    state.save()
    if state.halt or result["again"]:
        return result
    return result | {
        "changed": (slots.closes(state) and bool(state.node)) or state.plan.has(state.scope, "unlabel"),
        "roles": apply.roles_with(state.plan.steps_for(state.scope)),
        "maintain_tasks": state.settings.task_file("nvidia_maintain_tasks")
        if state.plan.has(state.scope, "maintain")
        else "",
    }


def after_maintenance(task: Task) -> Result:
    state = task.state()
    try:
        due = [] if state.halt else _after_maintenance(task, state).steps
    except Obstacle as obstacle:
        state.halt, due = obstacle, []
    state.plan.steps += due
    state.save()
    return {"roles": apply.roles_with(due)}


def take_our_pods_off(task: Task, state: HostState, roles: tuple[str, ...] = CLUSTER_ROLES) -> None:
    if state.node and roles:
        timeout = state.settings["nvidia_rollout_drain_timeout"]
        closing.take_ours_off(connect(state.settings), state.node, roles, timeout, task.say)


def _make_ready(task: Task, state: HostState) -> bool:
    """Returns False for a node that has waited its jobs out, and now needs its place in the window."""
    steps = state.plan.steps_for(state.scope)
    if not slots.closes(state):
        take_our_pods_off(task, state, tuple(step.role for step in steps if step.action == "unlabel"))
    else:
        waits = known(state.slot).phase == WAITING
        if not waits:
            survey.download(task, state)
        _drain(task, state, drain.Rules.of(state.settings, all_kinds=disruption_of(steps) == Disruption.REBOOT))
        if waits:
            return False
        take_our_pods_off(task, state)
        if any((step.role, step.action) == (DRA, "unlabel") for step in steps):
            closing.wait_until_unpublished(connect(state.settings), state.node, task.say)
    if state.slot and state.plan.needs_slot and state.slot.phase != CHANGING:
        slots.begin_change(state)
    if state.slot and state.plan.needs_slot:
        slots.announce(
            task,
            state,
            "Changing",
            "changing: " + next(s.summary for s in steps if s.disruption == disruption_of(steps)),
        )
    for step in (step for step in steps if step.action == "adopt"):
        _take_over(task, state, step.arguments)
    return True


def _drain(task: Task, state: HostState, rules: drain.Rules) -> None:
    mode = state.settings["nvidia_rollout_busy_nodes"]
    # With skip this is only a second look, for what has arrived since the plan.
    poll = Poll(0 if mode == "skip" else state.settings["nvidia_rollout_drain_timeout"], task.say, longest_pause=2)
    state.closed, left = True, [str(job) for job in task.arguments["waiting_for"]]
    if state.node:
        api = connect(state.settings)
        closing.cordon(api, state.node)
        slots.announce(task, state, "Cordoned", "cordoned; draining")
        left = left or drain.run(api, state.node, rules, poll)
    if not left and state.settings.has_ssh:
        left = _wait_for_processes(task, state, rules, poll)
    if left and mode == "wait":
        raise Obstacle("waiting", f"it stays closed until {some(left)} have ended", WAITING_FIX, "deferred")
    if left and mode == "evict":
        fix = "Run again when they have ended. For pods and processes you can raise nvidia_rollout_drain_timeout."
        raise Obstacle("drain_timeout", f"the drain has ended, and it still has {some(left)}", fix, "deferred")
    if left:
        raise guard.busy(left)


def _wait_for_processes(task: Task, state: HostState, rules: drain.Rules, poll: Poll) -> list[str]:
    """Unloading the driver looks for itself. A reboot would not, and one that was seen may need time."""
    host = state.as_host(store.read(CLUSTER))
    left = guard.processes(host, all_kinds=rules.all_kinds)
    if not (left or rules.all_kinds):
        return []
    for _ in poll:
        pods = reading.pods(connect(state.settings), on_node=state.node) if state.node else {}
        now = replace(host, survey=survey.collect(task, state), cluster=Cluster(pods=pods))
        if not (left := guard.processes(now, all_kinds=rules.all_kinds)):
            break
        poll.waiting_for(f"{some(left)} to end on {state.name}")
    return left


def _take_over(task: Task, state: HostState, kinds: list[str]) -> None:
    api, timeout = connect(state.settings), state.settings["nvidia_rollout_drain_timeout"]
    operands.turn_off(api, state.node, kinds, timeout, task.say)
    if state.settings.has_ssh:
        _wait_for_the_operators_driver(task, state, Poll(timeout, task.say))
    # Its slices and resources linger for a while, and its toolkit has put the runtime's files back.
    cluster: Cluster = store.read(CLUSTER)
    node = replace(reading.nodes(api, state.node)[state.node], offered={})
    cluster = replace(
        cluster, nodes={node.name: node}, pods=reading.pods(api, on_node=node.name), devices={}, operators=[]
    )
    again = _plan_again(task, state, cluster, state.scope)
    if disruption_of(again.steps_for(state.scope)) > disruption_of(state.plan.steps_for(state.scope)):
        fix = "Run again with nvidia_rollout_max_disruption: reboot."
        raise Obstacle(
            "reboot_needed", "with the operator gone, the change turns out to take a reboot", fix, "deferred"
        )
    kept = [step for step in state.plan.steps if step.action in ("adopt", "objects", "prune")]
    state.plan = replace(state.plan, steps=kept + again.steps, rollbacks={}, driver_version=again.driver_version)


def _wait_for_the_operators_driver(task: Task, state: HostState, poll: Poll) -> None:
    for _ in poll:
        state.survey = survey.collect(task, state)
        driver = state.survey["driver"]
        if driver["library_version"] or not driver["loaded_version"]:
            return
        poll.waiting_for(f"the operator's driver to leave {state.name}")
    fix = "Find what holds the nvidia module, or reboot the host. Then run again."
    raise Obstacle("close_failed", "the operator's pods are gone, and its driver is still loaded", fix, "failed")


def _after_maintenance(task: Task, state: HostState) -> Plan:
    state.survey = survey.collect(task, state)
    due = _plan_again(task, state, store.read(CLUSTER), Scope("site", (DRIVER,), (DRIVER,)))
    # Only what a new kernel needs. Any other change of the driver is for site, with its own canary.
    steps = [step for step in due.steps if step.action in apply.ACTIONS]
    due.steps = steps if disruption_of(steps) == Disruption.NONE and due.has(state.scope, "build") else []
    if maintenance.reboot_is_due(state.survey):
        has_module = any(state.survey["driver"]["modules"].values())
        due.steps.append(changes.reboot(DRIVER, "your tasks have made one due", check_module=has_module))
    return due


def _plan_again(task: Task, state: HostState, cluster: Cluster, scope: Scope) -> Plan:
    state.requests = planning.package_requests(replace(state.as_host(cluster), scope=scope))
    if state.requests:
        survey.ask_package_manager(task, state)
    again = planning.plan_roles(replace(state.as_host(cluster), scope=scope))
    for obstacle in again.obstacles:
        raise replace(obstacle, status="failed")
    return again
