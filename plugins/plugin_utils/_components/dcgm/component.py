"""DCGM's standalone engine."""

from collections.abc import Mapping

from ....module_utils._components._nvidia_dcgm import ENGINE_UNIT
from ....module_utils._components._nvidia_dcgm_exporter import EXPORTER_PACKAGE
from ....module_utils._system import _versions
from ..._model.cluster_needs import ClusterNeeds
from ..._model.plan import Host, Plan
from ..._model.roles import DCGM, EXPORTER
from ..._model.rules import BadSettings, Rule
from ..._model.settings import Settings
from ..._packages import records
from ..._packages.desired_sets import DesiredSet
from .. import cuda_repository
from . import diagnostic, gpu_access
from .base import ALL_PACKAGES, OLD_ENGINE, DcgmPart

CORE = "datacenter-gpu-manager-4-core"
FOR_CUDA = "datacenter-gpu-manager-4-cuda"
ADD_ONS = ("datacenter-gpu-manager-4-proprietary", "datacenter-gpu-manager-4-multinode")
FAMILY = [OLD_ENGINE, "datacenter-gpu-manager-4-*"]


class Engine(DcgmPart):
    privileged_accounts = ("nvidia-dcgm",)
    unit = ENGINE_UNIT
    oldest_safe = "4.5.3"

    def rules(self) -> list[Rule]:
        return [*super().rules(), Rule(_pods_have_a_cluster, "nvidia_dcgm_mode", "nvidia_cluster_enabled")]

    def desired_set(self, host: Host) -> DesiredSet:
        installed = host.survey["packages"]
        # The core alone is only the exporter's dependency.
        found = next((_versions.upstream(installed[name]) for name in installed if name.startswith(FOR_CUDA)), "")
        if host.settings.removes(DCGM):
            desired = cuda_repository.set_to_remove(host, DCGM, FAMILY, found)
            desired.request["remove"] = _minding_the_exporter(host, desired.request["remove"])
            return desired
        current = records.current(host, DCGM, found, FAMILY, {})
        # They depend on the core's exact version, so an upgrade that does not name them removes them.
        add_ons = sorted(name for name in installed if name.startswith(ADD_ONS))
        members = [CORE, f"{FOR_CUDA}{cuda_repository.cuda_major(host)}", *add_ons]
        return cuda_repository.set_to_install(host, DCGM, members, FAMILY, current, only=ALL_PACKAGES)

    def require_means_for_checks(self, host: Host, result: Plan) -> None:
        if "dcgm_diag" in result.checks:
            diagnostic.require_an_engine(host, result)

    def containers(self) -> Mapping[str, str]:
        return {"dcgm": DCGM}

    def template_variables(self, role: str, settings: Settings, needs: ClusterNeeds) -> dict[str, object]:
        accesses = sorted(needs.accesses.get(role) or set().union(*needs.accesses.values()))
        may_claim = not (gpu_access.why_no_claim(settings) or needs.harm_of_a_claim)
        return {
            "accesses": accesses,
            # Those of them whose pods do get a claim.
            "claiming": [access for access in accesses if access == "claim" and may_claim],
            "releases_gpus": gpu_access.must_release_gpus(settings),
            "standalone_engine": needs.standalone_engine,
        }


def _pods_have_a_cluster(mode: str, has_cluster: bool) -> None:
    if mode in ("cluster", "engine_on_host") and not has_cluster:
        raise BadSettings(f"nvidia_dcgm_mode is {mode} but nvidia_cluster_enabled is false; set it to host or auto")


def _minding_the_exporter(host: Host, leaving: list[str]) -> list[str]:
    """The exporter depends on the core, so that goes only if the exporter goes too."""
    if not leaving or EXPORTER_PACKAGE not in host.survey["packages"]:
        return leaving
    if host.settings.removes(EXPORTER) and EXPORTER in host.scope.selected and records.stored(host, EXPORTER):
        return [*leaving, EXPORTER_PACKAGE]
    return [name for name in leaving if name != CORE]


COMPONENT = Engine(DCGM)
