"""Events on a Node, for `kubectl describe node`, and those that say why a DaemonSet has no pods."""

import contextlib
import time

from .._model.names import COMPONENT_LABEL, MANAGER
from .._model.wording import moment
from .api import BY_POLICY, Api, ClusterError
from .reading import OWN_PODS


def post(api: Api, node: str, reason: str, message: str, *, warning: bool = False) -> None:
    now = moment(time.time())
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


def refusals_of_our_pods(api: Api) -> dict[str, str]:
    """Return, by component, how admission control has refused its pods. Empty with no right to list Events."""
    try:
        failures = api.items("v1", "Event", field_selector="involvedObject.kind=DaemonSet,reason=FailedCreate")
        by_uid = {
            event["involvedObject"].get("uid"): event["message"]
            for event in failures
            if BY_POLICY.search(event.get("message", ""))
        }
        ours = (
            [item["metadata"] for item in api.items("apps/v1", "DaemonSet", label_selector=OWN_PODS)] if by_uid else []
        )
    except ClusterError:
        return {}
    return {each["labels"][COMPONENT_LABEL]: by_uid[each["uid"]] for each in ours if each["uid"] in by_uid}
