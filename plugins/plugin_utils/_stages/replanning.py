"""The effects after which a host is surveyed and planned again: a hand-over, and the user's maintenance tasks."""

from dataclasses import replace

from .._components.driver.steps import BuildModule
from .._components.registry import COMPONENTS
from .._kube import operands, reading
from .._kube.waiting import Poll
from .._model import changes
from .._model.blockers import Blocker
from .._model.cluster import Cluster
from .._model.operations import SITE
from .._model.plan import Plan, Scope
from .._model.roles import DRIVER, VGPU
from .._model.steps import Disruption, ObjectsStep, Step, TakeOver, TaskStep, disruption_of, has
from .._planning import host as planning
from .._planning import maintenance, task_order
from .._rollout import events
from .._rollout.events import Event
from . import apply, survey
from . import state as store
from .match_nodes import CLUSTER
from .state import HostState
from .task import Task, connect


def take_over(task: Task, state: HostState) -> Event:
    api, timeout = connect(state.settings), state.settings.nvidia_rollout_drain_timeout
    kinds = state.plan.steps_of(TakeOver, state.scope)[0].operator_kinds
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
        message = "with the operator gone, the change turns out to take a reboot"
        fix = "Run again with nvidia_rollout_max_disruption: reboot."
        return events.Deferred(Blocker("reboot_needed", message, fix, "deferred"))
    kept = [step for step in state.plan.steps if isinstance(step, TakeOver | ObjectsStep)]
    state.plan = replace(state.plan, steps=kept + again.steps, driver_version=again.driver_version)
    return events.Replanned(apply.roles_with(state.plan.steps_for(state.scope)))


def after_maintenance(task: Task, state: HostState) -> Event:
    state.observed.survey = survey.collect(task, state)
    role = VGPU if state.settings.wants(VGPU) else DRIVER
    due = _plan_again(task, state, store.read(CLUSTER), Scope(SITE, (role,), (role,)))
    # Only what a new kernel needs. Any other change of the driver is for site, with its own canary.
    steps: list[Step] = [step for step in due.steps if isinstance(step, TaskStep)]
    if disruption_of(steps) != Disruption.NONE or not has(steps, BuildModule):
        steps = []
    if maintenance.reboot_is_due(state.survey):
        has_module = any(state.survey["driver"]["modules"].values())
        steps.append(changes.reboot(role, "your tasks have made one due", check_module=has_module))
    steps = task_order.in_order(role, steps)
    host = state.as_host(Cluster())
    for component in COMPONENTS.values():
        steps += component.plan_after_maintenance(host)
    state.plan.steps += steps
    return events.Replanned(apply.roles_with(steps))


def _wait_for_the_operators_driver(task: Task, state: HostState, poll: Poll) -> None:
    for _ in poll:
        state.observed.survey = survey.collect(task, state)
        driver = state.survey["driver"]
        if driver["library_version"] or not driver["loaded_version"]:
            return
        poll.waiting_for(f"the operator's driver to leave {state.name}")
    fix = "Find what holds the nvidia module, or reboot the host. Then run again."
    raise Blocker("close_failed", "the operator's pods are gone, and its driver is still loaded", fix, "failed")


def _plan_again(task: Task, state: HostState, cluster: Cluster, scope: Scope) -> Plan:
    state.observed.requests = planning.package_requests(replace(state.as_host(cluster), scope=scope))
    if state.observed.requests:
        survey.ask_package_manager(task, state)
    again = planning.plan_roles(replace(state.as_host(cluster), scope=scope))
    if again.blockers:
        raise replace(again.blockers[0], status="failed")
    return again
