"""Closes a Node before its driver or allocator changes, and opens it again.

What was done is written on the Node in the same patch, so any later run can undo exactly that.
"""

import json
from collections.abc import Callable, Collection, Mapping
from functools import partial

from .._model import names
from .._model.cluster import Node, Pod
from .._model.roles import CLUSTER_ROLES
from . import nodes, reading
from .api import Api, ClusterError
from .waiting import Poll, Say

FORMAT = 1
# The kubelet deletes the ResourceSlices of a plugin 30 s after it has gone.
SLICES_LINGER = 60


def take_ours_off(api: Api, name: str, roles: Collection[str], timeout: int, say: Say) -> None:
    """Claim holders first: only the DRA plugin can release them."""
    node = nodes.get(api, name)
    for role in (role for role in reversed(CLUSTER_ROLES) if role in roles):
        node, _ = nodes.update(api, node, partial(_without_label, role))
        wait_until_gone(api, name, partial(_is_pod_of, role), Poll(timeout, say))


def wait_until_gone(api: Api, node: str, is_meant: Callable[[Pod], bool], poll: Poll) -> None:
    for _ in poll:
        left = list(filter(is_meant, reading.pods(api, on_node=node).get(node, [])))
        if not left:
            return
        poll.waiting_for(f"pod {left[0]} to leave {node}")
    raise ClusterError(f"Pod {left[0]} did not leave {node} within nvidia_rollout_drain_timeout.")


def wait_until_unpublished(api: Api, node: str, say: Say) -> None:
    """While its slices linger, the Node would get pods with claims that no plugin will prepare.

    Slices that outstay this wait are someone else's.
    """
    poll = Poll(SLICES_LINGER, say, longest_pause=2)
    for _ in poll:
        if not reading.devices(api, node):
            return
        poll.waiting_for(f"the kubelet of {node} to delete its ResourceSlices")


def cordoning(node: Node, *, untouched: bool, **notes: str) -> nodes.Change:
    """`untouched`: no change has begun, so the Node can be opened again without a proof."""
    running = {names.node_label(role): node.variant(role) for role in CLUSTER_ROLES if node.runs(role)}
    # A label that came with the change is not one to put back.
    labels = node.labels_to_restore | (running if untouched or not node.closure else {})
    variants = {label: value for label, value in labels.items() if value != names.PLAIN_VARIANT}
    closure = {
        "format": FORMAT,
        "cordoned": not node.cordoned or _has_our_cordon(node),
        "labels": sorted(labels),
        **({"variants": variants} if variants else {}),
        "untouched": untouched,
        **({"hold": node.hold} if node.hold and untouched else {}),
    }
    return nodes.Change(annotations={names.CLOSED_ANNOTATION: json.dumps(closure | notes)}, cordoned=True)


def noting(entries: Mapping[str, object], node: Node) -> nodes.Change:
    noted = {names.CLOSED_ANNOTATION: json.dumps({**node.closure, **entries})} if node.closure else {}
    return nodes.Change(annotations=noted)


def reopening(node: Node, *, is_proven: bool) -> nodes.Change:
    """A cordon that was there before ours stays, and so does one that has replaced it. The watch's takes a proof."""
    if node.fault and not is_proven:
        fault = json.dumps({**node.fault, "cordoned": _has_our_cordon(node)})
        return nodes.Change(annotations={names.CLOSED_ANNOTATION: None, names.FAULT_ANNOTATION: fault})
    return nodes.Change(
        annotations={names.CLOSED_ANNOTATION: None, names.FAULT_ANNOTATION: None},
        cordoned=False if _has_our_cordon(node) else None,
    )


def _has_our_cordon(node: Node) -> bool:
    """The guard and the watch own a cordon together."""
    return any(note and note["cordoned"] for note in (node.closure, node.fault)) and not node.cordoned_by_another


def _without_label(role: str, _node: Node) -> nodes.Change:
    return nodes.Change(labels={names.node_label(role): None})


def _is_pod_of(role: str, pod: Pod) -> bool:
    return bool(pod.template) and pod.component == names.component(role)
