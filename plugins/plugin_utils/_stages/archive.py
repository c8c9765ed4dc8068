"""Where a node's burn-ins are kept: on its Node or, with no cluster, on the controller. A later run needs no host."""

from functools import partial
from pathlib import Path
from urllib.parse import quote, unquote

from ...module_utils._system import _files
from .._burn_in import records
from .._burn_in.records import Entry
from .._kube import nodes
from .._model.blockers import Blocker
from .._model.cluster import Cluster, Node
from .._model.names import BURN_IN_ANNOTATION
from .._model.settings import on_controller
from .state import HostState
from .task import connect


def of_node(node: Node) -> list[Entry]:
    return records.parse(node.annotations.get(BURN_IN_ANNOTATION, ""))


def of_host(state: HostState) -> list[Entry]:
    return of_node(state.latest_node) if state.latest_node else records.parse(_files.read(_path(state)))


def of_fleet(state: HostState, cluster: Cluster) -> dict[str, list[Entry]]:
    """Return those of all nodes that share the host's ledger, by their names there."""
    if state.node:
        return {name: of_node(node) for name, node in cluster.nodes.items()}
    return {unquote(path.stem): records.parse(_files.read(path)) for path in sorted(_path(state).parent.glob("*.json"))}


def keep(state: HostState) -> None:
    """Store the host's entry, if that has news."""
    entry = state.burn_in.entry
    if not entry or entry == state.burn_in.stored:
        return
    if state.latest_node:
        state.latest_node, _ = nodes.update(connect(state.settings), state.latest_node, partial(_noting, entry))
    else:
        try:
            _files.write(_path(state), records.with_entry(_files.read(_path(state)), entry) + "\n")
        except OSError as error:
            message = f"{_path(state)} cannot be written: {error.strerror}"
            raise Blocker("bad_ledger", message, "Set nvidia_rollout_state_dir.", "failed") from None
    state.burn_in.stored = entry


def _noting(entry: Entry, node: Node) -> nodes.Change:
    text = records.with_entry(node.annotations.get(BURN_IN_ANNOTATION, ""), entry)
    return nodes.Change(annotations={BURN_IN_ANNOTATION: text})


def _path(state: HostState) -> Path:
    return on_controller(state.settings.nvidia_rollout_state_dir) / "burn-in" / f"{quote(state.name, safe='')}.json"
