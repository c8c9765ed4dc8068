"""Writes the cluster objects to a file, from the settings alone."""

from dataclasses import replace
from pathlib import Path

import yaml

from ...module_utils import _files
from .._cluster import manifests
from .._cluster.model import Cluster, Node
from .._planning import pods
from .preflight import check_settings
from .task import Result, RunStopped, Task


def run(task: Task) -> Result:
    states = task.states()
    check_settings(states)
    members = [state for state in states if state.settings.in_cluster] or states
    settings, scope = members[0].settings, members[0].scope
    layout = pods.layout(
        replace(scope, roles=scope.selected), [(state.settings, Node(state.name)) for state in members], Cluster()
    )
    items = [item for items in manifests.render(settings, layout).values() for item in items]
    text = yaml.safe_dump_all(items, explicit_start=True, sort_keys=False, allow_unicode=True)
    path = Path(settings["nvidia_render_path"]).expanduser().absolute()
    changed = not path.exists() or _files.read(path) != text
    if changed and not scope.check_mode:
        try:
            _files.write(path, text)
        except OSError as error:
            raise RunStopped(
                "bad_settings", f"{path} cannot be written: {error.strerror}. Set nvidia_render_path."
            ) from None
    task.say(f"{len(items)} objects: {path}")
    return {"changed": changed}
