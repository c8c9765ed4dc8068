"""Tuning: the GPUs' power limit, clock limits, compute mode and ECC mode."""

from ....module_utils._components._nvidia_tuning import TUNING
from ..._model.plan import Host, Plan, Scope
from ..._model.rules import Rule
from ..._model.settings import Settings
from ..._model.steps import Step
from ..component import Component
from . import planning, rules


class Tuning(Component):
    def rules(self) -> list[Rule]:
        return rules.RULES

    def survey_options(self, settings: Settings, scope: Scope) -> dict[str, object]:
        return {"include_tuning": settings.is_on(self.role) and scope.operation.plans_roles}

    def plan_on_host(self, host: Host, result: Plan) -> list[Step]:
        return planning.plan(host, result)


COMPONENT = Tuning(TUNING.role)
