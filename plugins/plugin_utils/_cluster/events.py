"""Events on a Node, for `kubectl describe node`."""

import contextlib
import time

from .._names import MANAGER
from .api import Api, ClusterError


def post(api: Api, node: str, reason: str, message: str, *, warning: bool = False) -> None:
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    event = {
        "metadata": {"generateName": f"{node[:200]}."},
        # The kubelet, too, gives the name as the UID, and kubectl looks for that.
        "involvedObject": {"apiVersion": "v1", "kind": "Node", "name": node, "uid": node},
        "source": {"component": MANAGER},
        "type": "Warning" if warning else "Normal",
        "reason": reason,
        "message": message[:1000],
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    with contextlib.suppress(ClusterError):  # no change should hang on its own commentary
        api.text("post", "/api/v1/namespaces/default/events", event, timeout=5)
