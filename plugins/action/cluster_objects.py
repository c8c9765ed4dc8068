"""The action behind the module cluster_objects."""

from typing import Any

from ..plugin_utils._cluster import manifests, objects
from ..plugin_utils._cluster.api import Api
from ..plugin_utils._controller_action import ClusterAction


class ActionModule(ClusterAction):
    options = {
        "component": {"type": "str", "required": True},
        "definitions": {"type": "list", "elements": "dict", "required": True},
        "namespace": {"type": "str", "default": "nvidia-gpu"},
    }

    def converge(self, api: Api, arguments: dict[str, Any]) -> dict[str, Any]:
        for number, item in enumerate(arguments["definitions"], 1):
            if not (item.get("apiVersion") and item.get("kind") and (item.get("metadata") or {}).get("name")):
                raise ValueError(f"Definition {number} needs apiVersion, kind and metadata.name.")
            labels = manifests.ownership_labels(arguments["component"], arguments["namespace"])
            item["metadata"]["labels"] = (item["metadata"].get("labels") or {}) | labels
            if api.is_namespaced(item["apiVersion"], item["kind"]):
                item["metadata"].setdefault("namespace", arguments["namespace"])
        changes = objects.differences(api, arguments["definitions"])
        if not self._task.check_mode:
            objects.apply(api, changes)
        diff = [change.as_diff() for change in changes if self._task.diff]
        return {"changed": bool(changes), "objects": [str(change) for change in changes], "diff": diff}
