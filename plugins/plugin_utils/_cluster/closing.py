"""Closes a Node before its driver or allocator changes, and opens it again.

What was done is written on the Node in the same patch, so any later run can undo exactly that.
"""

import json
from dataclasses import replace

from .. import _names
from . import nodes, reading
from .api import Api, ClusterError
from .model import Cluster, Node, Pod
from .waiting import Poll, Say

FORMAT = 1


def close(api: Api, name: str, timeout: int, say: Say, *, for_reboot: bool) -> list[Pod]:
    """Cordon the Node and take our pods off it. If workloads have arrived meanwhile, undo that and return them."""
    before = nodes.get(api, name)
    node, _ = nodes.update(api, before, _cordon)
    try:
        now = Cluster(pods=reading.pods(api, on_node=name), claimants=reading.claims(api)[0])
        arrived = now.workloads(name, all_kinds=for_reboot)
        if not arrived:
            # Claim holders first: only the DRA plugin can release them.
            for role in reversed(_names.CLUSTER_ROLES):
                node = take_off(api, node, role, Poll(timeout, say))
    except ClusterError:
        _undo(api, node, before)
        raise
    if arrived:
        _undo(api, node, before)
    return arrived


def labels_to_restore(node: Node) -> dict[str, str]:
    return dict.fromkeys((node.closure or {}).get("labels", []), "true")


def reopening(node: Node) -> nodes.Change:
    """A cordon that was there before ours stays."""
    return nodes.Change(
        annotations={_names.CLOSED_ANNOTATION: None},
        cordoned=False if node.closure and node.closure["cordoned"] else None,
    )


def _cordon(node: Node) -> nodes.Change:
    running = [_names.node_label(role) for role in _names.CLUSTER_ROLES if node.runs(role)]
    closure = {
        "format": FORMAT,
        "cordoned": not node.cordoned or bool(node.closure and node.closure["cordoned"]),
        "labels": sorted({*running, *labels_to_restore(node)}),
    }
    return nodes.Change(annotations={_names.CLOSED_ANNOTATION: json.dumps(closure)}, cordoned=True)


def take_off(api: Api, node: Node, role: str, poll: Poll) -> Node:
    if node.runs(role):
        node, _ = nodes.update(api, node, lambda _: nodes.Change(labels={_names.node_label(role): None}))
    for _ in poll:
        left = Cluster(pods=reading.pods(api, only_ours=True, on_node=node.name)).own_pods(node.name, role)
        if not left:
            return node
        poll.waiting_for(f"pod {left[0]} to leave {node.name}")
    raise ClusterError(f"Pod {left[0]} did not leave {node.name} within nvidia_rollout_drain_timeout.")


def _undo(api: Api, node: Node, before: Node) -> None:
    # A Node that an earlier run left closed may be half changed, so it opens only on proof.
    if not before.closure:
        nodes.update(api, node, lambda current: replace(reopening(current), labels=labels_to_restore(current)))
