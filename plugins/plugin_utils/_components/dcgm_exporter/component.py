"""DCGM's exporter, which serves the GPUs' metrics to Prometheus."""

from collections.abc import Mapping

from ....module_utils._components._nvidia_dcgm_exporter import EXPORTER_PACKAGE, EXPORTER_UNIT, OWN_COUNTERS
from ....module_utils._system import _systemd, _versions
from ....module_utils._system._files import checksum
from ..._model import changes
from ..._model.blockers import Blocker
from ..._model.changes import HEADER, Files
from ..._model.cluster_checks import ClusterCheck
from ..._model.cluster_needs import ClusterNeeds
from ..._model.plan import Host, Plan
from ..._model.roles import DCGM, EXPORTER
from ..._model.rules import Rule
from ..._model.settings import Settings
from ..._model.steps import InstallPackages, Step
from ..._packages import records
from ..._packages.desired_sets import DesiredSet
from .. import cuda_repository
from ..dcgm.base import ALL_PACKAGES, OLD_ENGINE, DcgmPart
from . import check, counters, releases, rules

DEFAULT_COUNTERS = "/etc/dcgm-exporter/default-counters.csv"
DROP_IN = _systemd.drop_in_path(EXPORTER_UNIT)


class Exporter(DcgmPart):
    image_pattern = "dcgm-exporter"
    privileged_accounts = ("nvidia-dcgm-exporter",)
    unit = EXPORTER_UNIT
    oldest_safe = "4.8.2"

    def rules(self) -> list[Rule]:
        return [*super().rules(), *rules.RULES]

    def desired_set(self, host: Host) -> DesiredSet:
        family, found = [EXPORTER_PACKAGE], _versions.upstream(host.survey["packages"].get(EXPORTER_PACKAGE, ""))
        if host.settings.removes(EXPORTER):
            return cuda_repository.set_to_remove(host, EXPORTER, family, found)
        current = records.current(host, EXPORTER, found, family, {})
        if _installs_engine(host):
            family.append(OLD_ENGINE)  # it has to go for either
        return cuda_repository.set_to_install(host, EXPORTER, [EXPORTER_PACKAGE], family, current, only=ALL_PACKAGES)

    def plan_on_host(self, host: Host, result: Plan) -> list[Step]:
        has_old_engine = OLD_ENGINE in host.survey["packages"]
        if host.settings.wants(EXPORTER) and has_old_engine and not _installs_engine(host):
            fix = f"Set {DCGM}_enabled: true to replace it, or {EXPORTER}_enabled: false to leave it alone."
            raise Blocker("not_ours", "this host has DCGM 3, and the exporter needs DCGM 4", fix)
        return super().plan_on_host(host, result)

    def files(self, host: Host, result: Plan) -> Files:
        settings = host.settings
        own = counters.normalized(settings.nvidia_dcgm_exporter_counters)
        options = {
            "--address": settings.nvidia_dcgm_exporter_address,
            "--collectors": OWN_COUNTERS if own else DEFAULT_COUNTERS,
        }
        if _will_have_engine(host, result):
            options["--remote-hostengine-info"] = "localhost:5555"
        if settings.nvidia_dcgm_exporter_job_mapping_enabled:
            options["--hpc-job-mapping-dir"] = settings.nvidia_dcgm_exporter_job_mapping_directory
        command = " ".join(["/usr/bin/dcgm-exporter", *(f"{name}={value}" for name, value in options.items())])
        # With their digest, so that systemd itself shows when the running exporter has older counters.
        note = f"# Counters: {checksum(own)[:16]}\n" if own else ""
        drop_in = f"{HEADER}{note}[Service]\nExecStart=\nExecStart={command}\nRestart=on-failure\nRestartSec=5\n"
        return {OWN_COUNTERS: HEADER + own if own else None, DROP_IN: drop_in}

    def needs_restart(self, host: Host, result: Plan, steps: list[Step]) -> bool:
        has_new_engine = any(isinstance(step, InstallPackages) and step.role == DCGM for step in result.steps)
        return has_new_engine or changes.writes(steps, DROP_IN) or super().needs_restart(host, result, steps)

    def containers(self) -> Mapping[str, str]:
        return {"exporter": EXPORTER}

    def template_variables(self, role: str, settings: Settings, needs: ClusterNeeds) -> dict[str, object]:
        return {
            "reads_slices": releases.can_read_slices(settings, needs.apis),
            "default_counters_file": releases.default_counters_file(settings),
            "own_counters": counters.normalized(settings.nvidia_dcgm_exporter_counters),
            "user_counters": needs.user_counters,
        }

    def cluster_checks(self) -> Mapping[str, ClusterCheck]:
        return {"metrics": check.run}


def _installs_engine(host: Host) -> bool:
    return host.applies(DCGM) and host.settings.wants(DCGM)


def _will_have_engine(host: Host, result: Plan) -> bool:
    keeps_it = records.path(DCGM) in host.survey["files"] and not host.settings.removes(DCGM)
    return keeps_it or (host.settings.wants(DCGM) and DCGM not in result.held_back)


COMPONENT = Exporter(EXPORTER)
