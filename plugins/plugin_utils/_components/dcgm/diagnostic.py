"""The check `dcgm_diag` needs DCGM's engine on the host. Without one, a node that was changed could not open again."""

from ....module_utils._components._nvidia_dcgm import ENGINE_UNIT
from ..._model.blockers import Blocker
from ..._model.plan import Host, Plan
from ..._model.roles import DCGM

SWITCH_OFF = "set nvidia_validation_dcgm_diag_enabled: false"


def require_an_engine(host: Host, result: Plan) -> None:
    if not host.settings.has_ssh:
        message = "the check dcgm_diag cannot run in a pod, and nvidia_node_access is api"
        raise Blocker("no_dcgm_engine", message, f"Give us a login on the host, or {SWITCH_OFF}.")
    if not _will_have_an_engine(host, result):
        mode = " and nvidia_dcgm_mode: engine_on_host, which leaves the exporter in the cluster" if host.node else ""
        fix = f"Set nvidia_dcgm_enabled: true{mode}. Or {SWITCH_OFF}."
        raise Blocker("no_dcgm_engine", "the check dcgm_diag is on, and the host has no DCGM engine to run it", fix)


def _will_have_an_engine(host: Host, result: Plan) -> bool:
    if host.applies(DCGM) and host.settings.is_on_host(DCGM):
        return host.settings.wants(DCGM) and DCGM not in result.held_back
    return has_an_engine(host)


def has_an_engine(host: Host) -> bool:
    unit = host.survey["services"].get(ENGINE_UNIT)
    programs = [each["name"] for each in host.survey["driver"]["holders"] if not each["in_container"]]
    return bool(unit and (unit["active"] or unit["enabled"])) or "nv-hostengine" in programs
