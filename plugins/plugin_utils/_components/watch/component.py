"""The watch: the node checks itself at boot and on a timer."""

from ....module_utils._components._nvidia_watch import WATCH
from ..._model.conversion import BadValue
from ..._model.plan import Host, Plan, Scope
from ..._model.rules import Form, Rule
from ..._model.settings import Settings
from ..._model.steps import Step
from ..component import Component
from . import planning

SHORTEST_INTERVAL, LONGEST_INTERVAL = 5, 86400


class Watch(Component):
    def rules(self) -> list[Rule]:
        return [
            Rule(_interval, "nvidia_watch_interval"),
            Rule(Form(r"/[^\0\n]*\.prom", "an absolute path that ends in .prom"), "nvidia_watch_textfile"),
        ]

    def target_settings(self) -> list[str]:
        return []  # the GPUs run the same with it and without

    def survey_options(self, settings: Settings, scope: Scope) -> dict[str, object]:
        return {"include_watch": settings.wants(self.role) and scope.operation.plans_roles}

    def plan_on_host(self, host: Host, result: Plan) -> list[Step]:
        return planning.plan_removal(host) if host.settings.removes(self.role) else planning.plan(host, result)


def _interval(seconds: int) -> int:
    if not SHORTEST_INTERVAL <= seconds <= LONGEST_INTERVAL:
        raise BadValue(f"must be from {SHORTEST_INTERVAL} to {LONGEST_INTERVAL} seconds, not {seconds}")
    return seconds


COMPONENT = Watch(WATCH.role)
