"""The fleet that a host's budget is a share of, and which of its nodes are down."""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from .._kube import reading
from .._kube.api import PAGE_SIZE
from .._model.cluster import Cluster, Node
from .._model.settings import Settings
from .._planning import pool_choice
from .._rollout.budget import Limits
from . import node_taints, shared_looks
from . import state as store
from .state import HostState
from .task import connect

MEMBERS, DOWN = "members", "down"
SHARED_LOOK_SECONDS = 3


class Members(NamedTuple):
    in_cluster: set[str]
    without_cluster: set[str]
    unreachable: set[str]
    # The hosts without a cluster that were closed for a fault at their survey.
    barred: set[str]
    # How many Nodes the cluster has, with or without a GPU.
    cluster_size: int


class Look(NamedTuple):
    """The Nodes that were down when the cluster was last listed, and which of them we had closed or tainted."""

    down: set[str]
    closed: set[str]
    tainted: set[str]


def note(states: list[HostState], cluster: Cluster, inventory_hosts: Collection[str]) -> None:
    members = [state for state in states if state.node and not state.blocker]
    gpu_nodes = {state.node for state in members}
    gpu_nodes |= {node.name for node in cluster.nodes.values() if pool_choice.is_gpu_node(node)}
    surveyed = {state.name for state in states if state.observed.survey and not state.blocker}
    others = {*inventory_hosts, *surveyed} - {state.name for state in members} - gpu_nodes
    lost = {state.name for state in states if state.blocker and state.blocker.status == "unreachable"}
    lost |= {state.name for state in states if state.observed.is_silent}
    barred = {state.name for state in states if state.observed.survey and not state.node and state.bar}
    store.write(MEMBERS, Members(gpu_nodes, others, lost, barred, len(cluster.nodes)))


def limits(state: HostState) -> Limits:
    fleet: Members = store.read(MEMBERS)
    return limits_among(state.settings, fleet.in_cluster if state.node else fleet.without_cluster)


def limits_among(settings: Settings, fleet: Collection[str]) -> Limits:
    return Limits(
        fleet,
        settings.nvidia_rollout_max_unavailable,
        settings.nvidia_rollout_strategy,
        settings.nvidia_rollout_initial_batch,
        settings.nvidia_rollout_max_failures,
        is_whole=settings.in_cluster,
    )


def down(state: HostState) -> Collection[str]:
    if not state.node:
        fleet: Members = store.read(MEMBERS)
        return fleet.unreachable | {name for name in fleet.barred if HostState.load(name).bar}
    if _pages() == 1:
        return [node.name for node in _down_nodes(state)]
    return _down_in_a_large_cluster(state)


def _down_in_a_large_cluster(state: HostState) -> set[str]:
    """To list all its Nodes for each slot would flood the API server. So the taints may be some seconds old."""
    api, look = connect(state.settings), _shared_look(state)
    down_now = reading.not_ready_or_cordoned(api) | (look.tainted - look.closed)
    # These have opened since the look, and their slots no longer count them. Each may have kept its taint or not.
    for name in (look.tainted & look.closed) - down_now:
        down_now |= {node.name for node in reading.nodes(api, name).values() if _is_down(state, node)}
    own = state.latest_node
    return down_now - {own.name} if own and not _is_down(state, own) else down_now


def down_lately(state: HostState) -> Collection[str]:
    """Return one list of the nodes that are down to all waiting hosts. It lacks closed Nodes, which may have opened."""
    if not state.node:
        return down(state)
    look = _shared_look(state)
    return list(look.down - look.closed)


def _shared_look(state: HostState) -> Look:
    def look() -> Look:
        nodes = _down_nodes(state)
        return Look(
            down={node.name for node in nodes},
            closed={node.name for node in nodes if node.closure},
            tainted={node.name for node in nodes if _is_down(state, replace(node, cordoned=False, ready=True))},
        )

    return shared_looks.lately(DOWN, SHARED_LOOK_SECONDS * _pages(), look)


def _pages() -> int:
    """Return how many requests it takes to list the cluster's Nodes."""
    fleet: Members = store.read(MEMBERS)
    return max(math.ceil(fleet.cluster_size / PAGE_SIZE), 1)


def _down_nodes(state: HostState) -> list[Node]:
    return [node for node in reading.nodes(connect(state.settings)).values() if _is_down(state, node)]


def _is_down(state: HostState, node: Node) -> bool:
    return node.is_down or node_taints.is_gated(state, node)
