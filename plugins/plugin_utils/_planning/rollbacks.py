"""Keeps the steps that undo a change on the host, so that the run which finishes a killed one can still take them."""

import json
from dataclasses import replace
from functools import partial

from ...module_utils._files import STATE_DIRECTORY
from .._names import COMPONENT_ROLES
from . import changes, maintenance
from .model import Host, Plan, Step

PATH = f"{STATE_DIRECTORY}/rollback.json"
FORMAT = 1


def keep(host: Host, result: Plan) -> None:
    """What was recorded for the slot's target wins: the host as it is now is already half changed."""
    if recorded := _recorded(host):
        result.rollbacks |= recorded
    acting = [step.role for step in result.steps_for(host.scope)]
    role = next((name for name in acting if name in result.rollbacks and host.settings.wants(name)), "")
    if result.needs_slot and role:
        steps = {
            name: [[step.action, step.arguments, step.details] for step in undo]
            for name, undo in result.rollbacks.items()
        }
        text = json.dumps({"format": FORMAT, "target": result.target, "steps": steps}, indent=1) + "\n"
        # A role writes its files after it has freed the GPUs.
        first = next(n for n, step in enumerate(result.steps) if step.role == role)
        if result.steps[first].action in ("unload", "mig"):
            first += 1
        result.steps[first:first] = [replace(step, details={}) for step in changes.files(host, role, {PATH: text})]
    elif leaving := next(filter(partial(_leaves_host, host), reversed(acting)), ""):
        records = (PATH, maintenance.PATH) if host.scope.uninstalls else (PATH,)
        result.steps += changes.files(host, leaving, dict.fromkeys(records), "cleanup")


def _leaves_host(host: Host, role: str) -> bool:
    return role in COMPONENT_ROLES and host.settings.removes(role) and host.settings.is_on_host(role)


def _recorded(host: Host) -> dict[str, list[Step]]:
    try:
        stored = json.loads(host.survey["files"].get(PATH, ""))
        if (stored["format"], stored["target"]) == (FORMAT, host.held_target):
            return {
                role: [
                    Step(role, action, "undo", arguments=arguments, details=details)
                    for action, arguments, details in steps
                ]
                for role, steps in stored["steps"].items()
            }
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    return {}
