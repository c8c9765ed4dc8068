"""The DRA driver, which hands GPUs to pods through ResourceClaims."""

from collections.abc import Mapping

from ....module_utils._system._versions import numbers
from ..._model import hardware, names
from ..._model.blockers import Blocker, LacksDriver
from ..._model.cluster import Node
from ..._model.cluster_checks import ClusterCheck
from ..._model.cluster_needs import ClusterNeeds
from ..._model.plan import Host, Plan
from ..._model.roles import DRA, VALIDATION
from ..._model.rules import Rule
from ..._model.settings import Settings, switch_of
from ..._model.steps import Step
from .. import allocators
from ..component import Component
from ..toolkit import requirements
from . import check, feature_gates, rules

OLDEST_DRIVER = "570.158.01"
TURN_DRA_ON = (
    "Upgrade to Kubernetes 1.34 or newer. On 1.32 and 1.33, set the feature gate DynamicResourceAllocation on the "
    "control plane and the kubelets, and --runtime-config=resource.k8s.io/v1beta1=true. "
    "Or set nvidia_device_plugin_enabled: true."
)


class Dra(Component):
    image_pattern = "dra-driver-nvidia|nvidia.*dra-driver"
    privileged_accounts = ("nvidia-dra-driver-kubeletplugin", "compute-domain-daemon-service-account")

    def rules(self) -> list[Rule]:
        return rules.RULES

    def plan_pods(self, host: Host, result: Plan, node: Node) -> list[Step]:
        allocators.require_to_be_alone(host, node, DRA)
        _require_support(host, result)
        requirements.require_cdi(host, result, DRA)
        return [allocators.replacement(DRA)] if allocators.has_outdated_pod(host, node, DRA) else []

    def containers(self) -> Mapping[str, str]:
        return rules.CONTAINERS

    def template_variables(self, role: str, settings: Settings, needs: ClusterNeeds) -> dict[str, object]:
        return {"gates": feature_gates.of(settings)}

    def cluster_checks(self) -> Mapping[str, ClusterCheck]:
        return {"dra": check.run}


def _require_support(host: Host, result: Plan) -> None:
    if not names.resource_api(host.cluster.apis):
        raise Blocker("dra_unavailable", "the cluster serves no version of resource.k8s.io", TURN_DRA_ON)
    if () < numbers(result.driver_version) < numbers(OLDEST_DRIVER):
        message = f"the DRA driver needs driver {OLDEST_DRIVER} or newer, not {result.driver_version}"
        fix = "Use branch 580 from NVIDIA's repository, or set nvidia_dra_enabled: false."
        raise LacksDriver("driver_too_old", message, fix)
    if feature_gates.of(host.settings).get("FabricManagerPartitioning") and hardware.of(host).board:
        _require_no_fabric_checks(host.settings)


def _require_no_fabric_checks(settings: Settings) -> None:
    checks = ("fabric", "cuda")
    if settings.is_on(VALIDATION) and any(settings.check_switch(name) != "false" for name in checks):
        message = (
            "FabricManagerPartitioning needs Fabric Manager with FABRIC_MODE=1, where a GPU is off the fabric until a "
            "claim activates its partition, so the host cannot prove it"
        )
        fix = f"Turn that gate off. Or set that mode yourself, and set {' and '.join(map(switch_of, checks))} to false."
        raise Blocker("gate_unsupported", message, fix)


COMPONENT = Dra(DRA)
