"""What a check that goes through the API server works on: one Node, and one look at the cluster."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from ...module_utils._checks import _metrics, _results
from ...module_utils._gpu._smi import Summary
from .checks import POD_CHECKS
from .cluster import Device, Node, Pod
from .names import node_label


class NotYet(Exception):
    """The check does not hold now, but may come to. It fails with this finding when time runs out."""

    def __init__(self, code: str, message: str, fix: str) -> None:
        super().__init__(message)
        self.code, self.fix = code, fix


def code_of_trouble(trouble: str, otherwise: str) -> str:
    """Tell a pod that the cluster keeps from starting from one whose node may be at fault."""
    if re.search(r": (ErrImage|ImagePull|InvalidImageName)", trouble):
        return "image_unavailable"
    return "pod_unschedulable" if trouble.startswith("it is unschedulable") else otherwise


@dataclass
class CheckedNode:
    """A Node that is to be checked, what is expected of it, and the results so far."""

    node: Node
    checks: Collection[str]
    # The roles whose pods we put there; any other component is someone else's.
    own_roles: Collection[str]
    # What the host says: its GPUs, and the loaded driver version.
    gpus: Sequence[Summary] = ()
    driver: str = ""
    # By role, the digests of the pod templates that this run applied. An older pod proves nothing of them.
    templates: dict[str, dict[str, str]] = field(default_factory=dict)
    # How many pods our device plugin lets share each device.
    replicas: int = 1
    expected_gpus: int = 0
    results: dict[str, _results.CheckResult] = field(default_factory=dict)

    @property
    def devices(self) -> dict[str, Summary]:
        """What a pod can be given, by a name for messages: each MIG instance, and each GPU that has none."""
        found: dict[str, Summary] = {}
        for number, gpu in enumerate(self.gpus):
            instances = {f"{number}/{index}": each for index, each in enumerate(gpu.get("instances", []))}
            found |= instances or {str(number): gpu}
        return found

    @property
    def busy(self) -> list[str]:
        return [device["uuid"] for device in self.devices.values() if device.get("busy")]

    @property
    def needs_survey(self) -> bool:
        """Whether its test pod must describe the GPUs, since the host cannot."""
        return any(name in POD_CHECKS for name in self.open_checks())

    def open_checks(self) -> list[str]:
        return [name for name in self.checks if name not in self.results]


class View(Protocol):
    """The cluster during one round of polling. The mappings are by Node."""

    @property
    def nodes(self) -> dict[str, Node]: ...

    @property
    def devices(self) -> dict[str, list[Device]]: ...

    @property
    def all_pods(self) -> dict[str, list[Pod]]: ...

    @property
    def allocated(self) -> set[tuple[str, str]]:
        """The Node and name of each device that a user's claim has."""

    def ready_pod(self, checked: CheckedNode, role: str) -> Pod:
        """Return our pod of the role on the Node. Raises NotYet until it is ready, with the present settings."""

    def crashing_controller(self, role: str) -> Pod | None:
        """Return a pod of the role that belongs to no DaemonSet and does not start, if there is one."""

    def series(self, pod: Pod) -> _metrics.Series:
        """Return what an exporter serves."""


# It raises NotYet for what may still come true.
ClusterCheck = Callable[[View, CheckedNode], _results.CheckResult]


def not_installed(role: str) -> _results.CheckResult:
    message = f"the Node lacks the label {node_label(role)}"
    return _results.failed("not_installed", message, f"Run site, or switch {role} off.")
