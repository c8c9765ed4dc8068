"""What the cluster checks work on: the nodes to check, and one look at the cluster."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ...module_utils import _checks
from . import reading
from .api import Api
from .model import Cluster, Device, Node, Pod


class NotYet(Exception):
    """The check does not hold now, but may come to. It fails with this message when time runs out."""

    def __init__(self, message: str, fix: str) -> None:
        super().__init__(message)
        self.fix = fix


@dataclass
class Target:
    node: Node
    checks: Collection[str]
    # The roles whose pods we put there; any other component is someone else's.
    own_roles: Collection[str]
    # What the host says: the UUIDs of its GPUs, those that run a job, and the loaded driver version.
    gpus: Sequence[str] = ()
    busy_gpus: Collection[str] = ()
    driver: str = ""
    results: dict[str, _checks.Result] = field(default_factory=dict)

    def open_checks(self) -> list[str]:
        return [name for name in _checks.CLUSTER_CHECKS if name in self.checks and name not in self.results]


class View:
    """The cluster during one round of polling. Each kind is listed at most once, and only if a check asks."""

    def __init__(self, api: Api) -> None:
        self.api = api

    @cached_property
    def devices(self) -> dict[str, list[Device]]:
        return reading.devices(self.api)

    @cached_property
    def allocated(self) -> set[tuple[str, str]]:
        return reading.claims(self.api)[1]

    @cached_property
    def all_pods(self) -> dict[str, list[Pod]]:
        return reading.pods(self.api)

    @cached_property
    def _ours(self) -> Cluster:
        return Cluster(pods=reading.pods(self.api, only_ours=True))

    def ready_pod(self, target: Target, role: str) -> Pod:
        pods = self._ours.own_pods(target.node.name, role)
        if not pods:
            cause = "" if target.node.ready else ", which is not Ready"
            raise NotYet(f"no pod of {role} is on the Node{cause}", "Look at the events of its DaemonSet and the Node.")
        for pod in pods:
            if pod.trouble:
                fix = f"Run kubectl describe pod -n {pod.namespace} {pod.name}."
                raise NotYet(f"pod {pod} is not ready: {pod.trouble}", fix)
        return pods[0]
