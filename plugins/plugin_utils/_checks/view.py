"""One look at the cluster, which the checks of all Nodes share."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property

from ...module_utils._checks import _metrics
from .._kube import events, reading
from .._kube.api import POLICY_FIX, Api
from .._model import names, roles
from .._model.cluster import Cluster, Device, Node, Pod
from .._model.cluster_checks import CheckedNode, NotYet, code_of_trouble

EXPORTER_PORT = 9400
PARALLEL_SCRAPES = 32
SCRAPE_SECONDS = 10


class LiveView:
    """The cluster during one round of polling. Each kind is listed at most once, and only if a check asks."""

    def __init__(self, api: Api, checked_nodes: Sequence[CheckedNode], *, has_unschedulable_pod: bool = False) -> None:
        self._api = api
        self._nodes_to_scrape = [checked.node.name for checked in checked_nodes if "metrics" in checked.open_checks()]
        # A rollout proves node by node, and must not list the whole cluster each time.
        self._only = checked_nodes[0].node.name if len(checked_nodes) == 1 else ""
        # A claim can hold a GPU with no pod on the Node. That is usual on an open Node, just before the pod is bound.
        # On a closed Node it is rare, and shows in that our test pod cannot be scheduled.
        is_one_closed = bool(self._only and checked_nodes[0].node.cordoned)
        self._needs_every_claim = has_unschedulable_pod or not is_one_closed

    @cached_property
    def nodes(self) -> dict[str, Node]:
        return reading.nodes(self._api, self._only)

    @cached_property
    def devices(self) -> dict[str, list[Device]]:
        return reading.devices(self._api, self._only)

    @cached_property
    def allocated(self) -> set[tuple[str, str]]:
        if self._needs_every_claim:
            return reading.claims(self._api).allocated
        return reading.of_node(self._api, self._only).allocated

    @cached_property
    def all_pods(self) -> dict[str, list[Pod]]:
        return reading.pods(self._api, on_node=self._only)

    @cached_property
    def _ours(self) -> Cluster:
        return Cluster(pods=reading.pods(self._api, only_ours=True, on_node=self._only))

    def ready_pod(self, checked: CheckedNode, role: str) -> Pod:
        templates = checked.templates.get(role, {})
        # The pod of a DaemonSet that is about to be pruned proves nothing.
        pods = [pod for pod in self._ours.own_pods(checked.node.name, role) if pod.owner in (templates or [pod.owner])]
        if not pods:
            if refusal := self._refusals.get(names.component(role)):
                raise NotYet("refused_by_policy", f"the cluster refuses the pods of {role}: {refusal}", POLICY_FIX)
            cause = "" if checked.node.ready else ", which is not Ready"
            fix = "Look at the events of its DaemonSet and the Node."
            raise NotYet("pod_missing", f"no pod of {role} is on the Node{cause}", fix)
        if role == roles.DEVICE_PLUGIN and len(pods) < len(templates):
            raise NotYet(
                "pod_missing", "the MPS control daemon has no pod on the Node", "Look at the events of its DaemonSet."
            )
        for pod in pods:
            if pod.template != templates.get(pod.owner, pod.template):
                fix = "Look at the DaemonSet's other pods: its rollout stops at those that do not start."
                raise NotYet("pod_outdated", f"pod {pod} still has the earlier settings", fix)
            if pod.trouble:
                fix = f"Run kubectl describe pod -n {pod.namespace} {pod.name}."
                raise NotYet(
                    code_of_trouble(pod.trouble, "pod_not_ready"), f"pod {pod} is not ready: {pod.trouble}", fix
                )
        return pods[0]

    @cached_property
    def _refusals(self) -> dict[str, str]:
        return events.refusals_of_our_pods(self._api)

    def crashing_controller(self, role: str) -> Pod | None:
        controllers = (pod for pod in self._controllers if pod.component == names.component(role) and not pod.template)
        return next((pod for pod in controllers if "BackOff" in pod.trouble), None)

    @cached_property
    def _controllers(self) -> list[Pod]:
        return reading.own_controllers(self._api)

    def series(self, pod: Pod) -> _metrics.Series:
        return self._scrapes[pod.uid].result() if pod.uid in self._scrapes else self._scrape(pod)

    @cached_property
    def _scrapes(self) -> dict[str, Future[_metrics.Series]]:
        """Side by side: where a firewall drops them, each takes its whole timeout."""
        pods = [pod for node in self._nodes_to_scrape for pod in self._ours.own_pods(node, roles.EXPORTER)]
        with ThreadPoolExecutor(PARALLEL_SCRAPES) as pool:
            return {pod.uid: pool.submit(self._scrape, pod) for pod in pods if not pod.trouble}

    def _scrape(self, pod: Pod) -> _metrics.Series:
        path = self._api.path("v1", "Pod", pod.namespace, f"{pod.name}:{EXPORTER_PORT}/proxy/metrics")
        return _metrics.parse(self._api.text("get", path, timeout=SCRAPE_SECONDS))
