"""MIG: GPUs that are split into instances."""

from typing import Any

from ....module_utils._gpu import _mig_layouts
from ..._model import hardware
from ..._model.conversion import BadValue, structure
from ..._model.plan import Host, Plan, Scope
from ..._model.roles import MIG
from ..._model.rules import BadSettings, Rule
from ..._model.settings import Settings
from ..._model.steps import Step
from ..component import Component
from . import planning

# The settings that say whether a host's GPUs are split, in the order in which `splits_gpus` takes them.
SPLITTING = ("nvidia_mig_enabled", "nvidia_mig_state", "nvidia_mig_layout")


class Mig(Component):
    operator_part = "migManager"

    def rules(self) -> list[Rule]:
        return [Rule(_layout, "nvidia_mig_layout"), Rule(_has_a_layout, *SPLITTING)]

    def survey_options(self, settings: Settings, scope: Scope) -> dict[str, object]:
        may_be_stressed = scope.operation.burns_in or settings.nvidia_rollout_burn_in
        return {"include_mig": (settings.is_on(MIG) or may_be_stressed) and scope.operation.plans_roles}

    def plan_on_host(self, host: Host, result: Plan) -> list[Step]:
        return planning.plan(host, result)

    def why_check_cannot_run(self, check: str, host: Host) -> str:
        if check != "dcgm_diag" or not host.settings.wants(MIG):
            return ""
        # DCGM tests neither a GPU that is split, nor any GPU of several while one is in MIG mode.
        instances = sum(count for entry in host.settings.nvidia_mig_layout for count in entry["profiles"].values())
        has_several_gpus = len(hardware.gpus_in_use(host.survey, host.settings)) > 1
        if instances > 1 or (instances == 1 and has_several_gpus):
            return "DCGM does not test GPUs with this MIG layout"
        return ""


def splits_gpus(is_enabled: bool, state: str, layout: list[_mig_layouts.Entry]) -> bool:
    return is_enabled and state == "present" and any(entry["profiles"] for entry in layout)


def _layout(value: Any) -> list[_mig_layouts.Entry]:
    try:
        return _mig_layouts.parse(structure(value))
    except _mig_layouts.LayoutError as error:
        raise BadValue(str(error)) from None


def _has_a_layout(is_enabled: bool, state: str, layout: list[_mig_layouts.Entry]) -> None:
    if is_enabled and state == "present" and not layout:
        raise BadSettings("nvidia_mig_enabled needs a nvidia_mig_layout; to turn MIG off, set nvidia_mig_state: absent")


COMPONENT = Mig(MIG)
