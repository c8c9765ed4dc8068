"""Plans the watch: its command, code, settings and units."""

import json

from ....module_utils._components._footprints import SLURMD
from ....module_utils._components._nvidia_driver import RELEASE
from ....module_utils._components._nvidia_watch import UNITS, WATCH
from ....module_utils._components._registry import CHECKS
from ....module_utils._system._optional import known
from ....module_utils._system._systemd import unit_path
from ....module_utils._watch import _config
from ....module_utils._watch._names import AT_BOOT, COMMAND, CONDITION, CONFIG, DIGEST, SERVICE, TIMER
from ..._model import changes, checks, hardware
from ..._model.plan import Host, Plan
from ..._model.steps import Step
from . import code, units

ROLE = WATCH.role


def plan(host: Host, result: Plan) -> list[Step]:
    means = known(host.survey["watch"])
    config = _config_of(host)
    result.notes += _notes(host, config)
    wanted = {COMMAND: code.command(means["python"]), CONFIG: json.dumps(config, indent=1) + "\n"}
    steps: list[Step] = [*changes.write_for_good(host, ROLE, wanted | units.files(config["interval"]))]
    if host.survey["files"].get(DIGEST) != code.present_digest() or changes.writes(steps, COMMAND):
        steps.append(code.SetCode(role=ROLE, summary="install the checks as gpufleet-check", is_wanted=True))
    steps += changes.service(host, ROLE, AT_BOOT, None, steps)
    return [*steps, *changes.service(host, ROLE, TIMER, "started", steps, also_reads=SERVICE)]


def plan_removal(host: Host) -> list[Step]:
    steps: list[Step] = [*changes.disabled_services(host, ROLE, [TIMER, AT_BOOT])]
    steps += changes.clean_up(host, ROLE, dict.fromkeys(map(unit_path, UNITS)))
    if host.survey["files"].keys() & {COMMAND, CONFIG, DIGEST}:
        steps.append(code.SetCode(role=ROLE, summary="remove gpufleet-check and its condition", is_wanted=False))
    return steps


def _config_of(host: Host) -> _config.Config:
    settings, means = host.settings, known(host.survey["watch"])
    node = host.node if not means["login_fault"] else None
    options = checks.options(settings)
    options["settings"][RELEASE] = False  # that is the user's word for one run
    options["gpu_count"] = 0  # as many as were proven: a wrong setting must not close every node
    return {
        "format": _config.FORMAT,
        "interval": settings.nvidia_watch_interval,
        "closes": settings.nvidia_watch_action == "close",
        "checks": [name for name, check in CHECKS.items() if check.watched and _is_on(host, name)],
        "host": options,
        "node": node.name if node else "",
        "kubeconfig": means["kubeconfig"] if node else "",
        "has_slurm": SLURMD in host.survey["services"],
        "textfile": settings.nvidia_watch_textfile,
    }


def _is_on(host: Host, check: str) -> bool:
    """Go by the check's own switch. A run that leaves validation out has not asked to change the watch."""
    switch = host.settings.check_switch(check)
    if switch == "auto" and check == "fabric":
        return hardware.of(host).has_fabric
    return switch != "false"


def _notes(host: Host, config: _config.Config) -> list[str]:
    means, notes = known(host.survey["watch"]), []
    if host.node and means["login_fault"]:
        notes.append(f"the watch can neither set {CONDITION} nor cordon the Node: {means['login_fault']}")
    elif config["closes"] and not (config["node"] or config["has_slurm"]):
        notes.append("the watch only reports, since the host is neither a Node nor has slurmd")
    if means["trouble"]:
        notes.append(f"in the watch's last round, {means['trouble']}")
    return notes
