"""GPUDirect Storage: the module nvidia_fs, in step with the driver, and the tool that proves it."""

from ..._model.blockers import Blocker
from ..._model.plan import Host, Plan, Scope
from ..._model.roles import DRIVER
from ..._model.rules import Form, Rule
from ..._model.settings import Settings
from ..._model.steps import Step
from ..._packages.desired_sets import DesiredSet
from .. import pod_rules
from ..component import Component
from . import planning
from .planning import ROLE


class Gds(Component):
    def rules(self) -> list[Rule]:
        return [
            Rule(Form(r"auto|\d+\.\d+\.\d+", "auto or a version such as 2.29.4"), "nvidia_gds_version"),
            Rule(Form(r"auto|gds-tools-\d+-\d+", "auto or a name such as gds-tools-13-0"), "nvidia_gds_tools_package"),
            Rule(_transports, "nvidia_validation_gds_transports", as_typed=True),
        ]

    def survey_options(self, settings: Settings, scope: Scope) -> dict[str, object]:
        return {"include_gds": settings.is_on(ROLE) and scope.operation.plans_roles}

    def desired_set(self, host: Host) -> DesiredSet:
        return planning.desired_set(host)

    def plan_on_host(self, host: Host, result: Plan) -> list[Step]:
        return planning.plan_removal(host) if host.settings.removes(ROLE) else planning.plan(host, result)

    def plan_after_maintenance(self, host: Host) -> list[Step]:
        return planning.plan_after_maintenance(host)

    def require_means_for_checks(self, host: Host, result: Plan) -> None:
        is_left_out = host.settings.wants(ROLE) and not host.applies(ROLE) and planning.is_installed(host)
        if is_left_out and host.applies(DRIVER) and planning.driver_is_built(result):
            message = "the driver changes, and this run leaves out nvidia_gds, whose module has to follow it"
            raise Blocker("gds_left_out", message, "Run site with both roles.")


def _transports(value: object) -> list[str]:
    """Some names have a space, so a text is split only at commas."""
    if isinstance(value, str) and not value.lstrip().startswith(("[", "- ")):
        return [name.strip() for name in value.split(",") if name.strip()]
    return [name.strip() for name in pod_rules.words(value)]


COMPONENT = Gds(ROLE)
