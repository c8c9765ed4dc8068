"""What the rest of the collection asks of a component, on the controller.

A component's folder has a `component.py` with a subclass, which overrides what applies to it. What the code on the
hosts needs too is in its declaration, in module_utils/_components.
"""

from collections.abc import Mapping
from typing import Any

from .._model.cluster import Node, Object
from .._model.cluster_checks import ClusterCheck
from .._model.cluster_needs import ClusterNeeds
from .._model.plan import Host, Plan, Scope
from .._model.roles import CLUSTER_ROLES
from .._model.rules import Rule
from .._model.settings import Settings
from .._model.specs import BY_ROLE
from .._model.steps import Step
from .._packages.desired_sets import DesiredSet

# Of a role that can run as pods, the settings that shape no cluster object. Each follows the role's name.
PER_HOST = ("enabled", "state", "mode", "package_version", "adopt", "address", "configs")
# These say where packages come from, and may differ between hosts that get the same.
ABOUT_THE_SOURCE = ("repo_enabled", "repo_url", "repo_key", "adopt")


class Component:
    # A pattern for the images that do its job, by which someone else's pods are known too.
    image_pattern = ""
    # The part of a GPU Operator's ClusterPolicy that does its job on the host.
    operator_part = ""
    # The ServiceAccounts of its pods that need the host. OpenShift has to be told.
    privileged_accounts: tuple[str, ...] = ()
    # The settings in which its pods may differ between Nodes. It then has a DaemonSet for each variant.
    variant_settings: tuple[str, ...] = ()

    def __init__(self, role: str) -> None:
        self.role = role

    # Settings

    def rules(self) -> list[Rule]:
        """Return what its settings must be, beyond what the role's argument spec says."""
        return []

    def cluster_wide_settings(self) -> list[str]:
        """Name the settings that shape its cluster objects, others' too. All hosts that have it must agree on them."""
        shared = self._settings_but(*PER_HOST) if self.role in CLUSTER_ROLES else []
        return [name for name in shared if name not in self.variant_settings]

    def target_settings(self) -> list[str]:
        """Name the settings that decide what a change does on a host. A change of one starts a new rollout."""
        return self._settings_but(*ABOUT_THE_SOURCE)

    # On a host

    def is_run_by_operator(self, cluster_policy: Mapping[str, Any]) -> bool:
        """Whether a GPU Operator with this spec of a ClusterPolicy does its job on the hosts."""
        return bool(self.operator_part and cluster_policy.get(self.operator_part, {}).get("enabled", True))

    def survey_options(self, settings: Settings, scope: Scope) -> dict[str, object]:
        """Return the options of gpu_facts for what it needs to know beyond its footprint."""
        return {}

    def desired_set(self, host: Host) -> DesiredSet | None:
        """Return the packages that it wants, so that the package manager can be asked before `plan_on_host`."""
        return None

    def as_others_see_it(self, host: Host) -> Host:
        """Return the host without what the other components would take for their own."""
        return host

    def plan_on_host(self, host: Host, result: Plan) -> list[Step]:
        """Return the steps that install or remove it, in any order, or raise a Blocker.

        `result` has the steps of the components before it, and takes notes.
        """
        raise NotImplementedError(f"{self.role} does not run on hosts")

    def plan_after_maintenance(self, host: Host) -> list[Step]:
        """Return the steps that the user's tasks have made due, as by a new kernel. They follow the reboot."""
        return []

    # As pods

    def plan_pods(self, host: Host, result: Plan, node: Node) -> list[Step]:
        """Raise a Blocker unless the Node can run its pod. Return any steps beyond the Node's label."""
        return []

    def assign_variants(
        self, wanting: Mapping[str, Settings], nodes: Mapping[str, Node], daemon_sets: list[Object]
    ) -> Mapping[str, str]:
        """Return, for each Node that is `wanting` its pod, the value of its label. Only with `variant_settings`."""
        return {}

    def allow_removal_of_pod(self, role: str, host: Host, node: Node) -> None:
        """Raise a Blocker if it needs the pod of `role` to stay on the Node."""

    def containers(self) -> Mapping[str, str]:
        """Return, by the name of a container in its templates, what the names of that one's settings start with."""
        return {}

    def template_variables(self, role: str, settings: Settings, needs: ClusterNeeds) -> dict[str, object]:
        """Return what it adds to the variables of the templates of `role`, which may be another's."""
        return {}

    # Checks

    def cluster_checks(self) -> Mapping[str, ClusterCheck]:
        """Return, by name, the functions of its checks that go through the API server."""
        return {}

    def require_means_for_checks(self, host: Host, result: Plan) -> None:
        """Raise a Blocker if the host will lack what one of its checks in `result` needs."""

    def why_check_cannot_run(self, check: str, host: Host) -> str:
        """Say why a check must be left out although it is switched on; empty if it need not."""
        return ""

    def why_check_is_needless(self, check: str, host: Host) -> str:
        """Say why `auto` leaves a check out on this host; empty if it does not."""
        return ""

    def _settings_but(self, *left_out: str) -> list[str]:
        return [name for name in BY_ROLE[self.role] if name.removeprefix(f"{self.role}_") not in left_out]
