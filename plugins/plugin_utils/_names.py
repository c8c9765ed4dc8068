"""The roles, and the names that the collection puts on things in a cluster."""

from pathlib import Path

ROLES_DIRECTORY = Path(__file__).resolve().parents[2] / "roles"

DRIVER = "nvidia_driver"
MIG = "nvidia_mig"
TOOLKIT = "nvidia_toolkit"
DRA = "nvidia_dra"
DCGM = "nvidia_dcgm"
EXPORTER = "nvidia_dcgm_exporter"
VALIDATION = "nvidia_validation"

HOST_ROLES = (DRIVER, MIG, TOOLKIT)
# These are pods or packages, by nvidia_dcgm_mode.
DCGM_ROLES = (DCGM, EXPORTER)
# In the order in which their pods come onto a node. They leave in reverse.
CLUSTER_ROLES = (DRA, *DCGM_ROLES)
COMPONENT_ROLES = (*HOST_ROLES, *CLUSTER_ROLES)
ROLES = (*COMPONENT_ROLES, VALIDATION)

MANAGER = "gpufleet"
MANAGED_BY_LABEL = "app.kubernetes.io/managed-by"
INSTANCE_LABEL = "app.kubernetes.io/instance"
COMPONENT_LABEL = "gpufleet.stack/component"

POOL_LABEL = "gpufleet.stack/driver-pool"

LABELS_ANNOTATION = "gpufleet.stack/labels"
CLOSED_ANNOTATION = "gpufleet.stack/closed"
PROOF_ANNOTATION = "gpufleet.stack/proof"
TEMPLATE_ANNOTATION = "gpufleet.stack/template"

GPU_DRIVER = "gpu.nvidia.com"
RESOURCE_API = "resource.k8s.io/v1"


def component(role: str) -> str:
    return role.removeprefix("nvidia_").replace("_", "-")


def node_label(role: str) -> str:
    """The Node label that the role's DaemonSet selects."""
    return f"gpufleet.stack/{component(role)}"
