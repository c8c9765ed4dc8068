"""Finds out for `repair` which nodes are sick, and plans the first remedy of each."""

import time
from dataclasses import replace

from .._kube.api import ClusterError
from .._model.blockers import Blocker
from .._model.cluster import Cluster
from .._model.operations import REPAIR
from .._model.wording import counted, some
from .._planning import guard
from .._repair import ladder
from .._repair.history import History
from .._rollout import budget
from . import availability, ledgers, node_taints, plan, prove_cluster, prove_host, remedies, rollouts
from . import state as store
from .match_nodes import CLUSTER
from .state import HostState
from .task import Task, TaskResult, connect, stopped_by, stopping_only


def diagnose(task: Task) -> TaskResult:
    """Run all of a host's own checks, in check mode too: they change nothing."""
    state = task.state()
    if state.observed.survey and not state.blocker:
        try:
            with stopping_only(state):
                prove_host.check(task, state)
        except ClusterError as error:
            raise stopped_by(error) from None
        state.save()
    return {}


def run(task: Task) -> TaskResult:
    states = task.states()
    diagnosed = [state for state in states if state.proof.is_reached]
    cluster: Cluster = store.read(CLUSTER)
    try:
        _check_through_the_cluster(task, diagnosed)
        groups = ledgers.read(diagnosed)
        for group in groups:
            for state in group.states:
                with stopping_only(state):
                    _plan_remedy(state, cluster)
            _spare_all_if_too_many(group.states, cluster)
            ledgers.admit(task, group._replace(states=[state for state in group.states if not state.blocker]))
        rollouts.enter(groups)
    except ClusterError as error:
        raise stopped_by(error) from None
    return plan.conclude(task, states)


def _check_through_the_cluster(task: Task, states: list[HostState]) -> None:
    """Only where the host has found nothing: the pods of a sick one would be waited for in vain."""
    members = [state for state in states if state.node and state.scope.acts and not state.observed.slot]
    members = [state for state in members if node_taints.host_works(state)]
    if members:
        api = connect(members[0].settings)
        prove_cluster.prove(task, api, prove_cluster.Nodes(api, members), members)


def _plan_remedy(state: HostState, cluster: Cluster) -> None:
    state.proof.is_reached, state.observed.node = False, state.latest_node
    state.observed.is_diagnosed = True
    slot, history = state.observed.slot, History.of(state.survey)
    step = ladder.next_step(state.proof.checks, history, state.survey["boot_id"], time.time())
    if not step:
        if slot and not (slot.target == REPAIR.target_prefix or slot.sick_with):
            raise node_taints.left_to_another_run(slot)
        return
    if not (state.settings.has_ssh and state.survey["is_root"]):
        raise Blocker("needs_root", "it is sick, and a repair needs root on the host", "Give us a login, or see to it.")
    is_closed = state.progress.is_resumed and (not state.latest_node or state.latest_node.cordoned)
    if is_closed and history.current and any(each.remedy == "person" for each in history.current.attempts):
        raise remedies.needs_a_person(step, history)
    state.plan.steps.append(step)
    state.progress = replace(state.progress, sick_with=state.proof.failed)
    try:
        guard.decide(state.as_host(cluster), state.plan)
    except Blocker as blocker:
        state.plan.blockers.append(blocker)


def _spare_all_if_too_many(states: list[HostState], cluster: Cluster) -> None:
    """A repair that has begun is finished, and a node that waits for a person no longer counts."""
    sick = [state for state in states if state.plan.steps and not state.blocker and not state.progress.is_resumed]
    if not sick:
        return
    names = {state.member for state in sick}
    if sick[0].node:  # --limit may hide most of them
        diagnosed = {state.node for state in states}
        others = (node for name, node in cluster.nodes.items() if name not in diagnosed)
        names |= {node.name for node in others if not node.closure and node_taints.is_known_to_be_sick(node)}
    setting = sick[0].settings.nvidia_repair_max_nodes
    most = budget.share(setting, len(availability.limits(sick[0]).fleet))
    if len(names) > most:
        message = f"{counted(len(names), 'node')} are sick ({some(sorted(names))}), and repair takes at most {most}"
        fix = "Look for a common cause, such as power, cooling or a new driver. Or raise nvidia_repair_max_nodes."
        for state in sick:
            state.plan.blockers.insert(0, Blocker("too_many_sick", message, fix))
