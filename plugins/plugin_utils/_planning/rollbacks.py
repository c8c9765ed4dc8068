"""The steps that undo a change, and their record on the host, by which a later run can undo a killed one."""

import json
from collections.abc import Collection, Iterator, Sequence

from ...module_utils._components._footprints import RECORDS_OF_RUNS, ROLLBACK_RECORD
from .._model import changes
from .._model.plan import Host, Plan
from .._model.roles import COMPONENT_ROLES
from .._model.steps import RestorePackages, Step, TaskStep
from . import task_order

FORMAT = 1
# The record is replaced before each change begins, so it is always that of the unfinished one. Release 0.2.0 wrote it
# later, and may have left an older one: its records count only for the target that they name.
ANY_TARGET = "any"
# Format 1 lists these last, in this order. It is the role's tasks that decide in which order steps run.
LISTED_LAST = ("purge", "packages", "unload", "finish", "reboot", "load", "service")


def of_steps(steps: Sequence[Step]) -> list[TaskStep]:
    """Return the rollback of one role's steps; empty if it has none."""
    on_host = [step for step in steps if isinstance(step, TaskStep)]
    undo = [each for step in on_host for each in step.undo]
    if any(step.is_final for step in on_host) or all(step.only_activates for step in undo):
        return []
    return sorted(undo, key=lambda step: LISTED_LAST.index(step.action) if step.action in LISTED_LAST else -1)


def reconcile_with_record(host: Host, result: Plan) -> None:
    """Take the rollback of an unfinished change from the record, and delete that along with the last packages."""
    if host.unfinished_target is not None and not host.scope.operation.repairs:  # it is already half changed
        result.rollbacks |= _recorded(host, (ANY_TARGET, host.unfinished_target, result.target_in_0_2))
    leaving = [step.role for step in result.steps_for(host.scope) if _leaves_host(host, step.role)]
    if leaving and not any(host.settings.wants(role) for role in result.rollbacks):
        paths = RECORDS_OF_RUNS if host.scope.operation.removes_everything else [ROLLBACK_RECORD]
        deletions = changes.clean_up(host, leaving[-1], dict.fromkeys(paths))
        if result.needs_slot and result.rollbacks and ROLLBACK_RECORD not in host.survey["files"]:
            deletions.append(changes.delete(leaving[-1], ROLLBACK_RECORD))  # this very change writes it
        _add_to_role(result, leaving[-1], deletions)


def record(rollbacks: dict[str, list[TaskStep]]) -> str | None:
    """Return the text of the record, or None if there is nothing to undo."""
    steps = {role: [step.to_record() for step in undo] for role, undo in rollbacks.items()}
    return json.dumps({"format": FORMAT, "target": ANY_TARGET, "steps": steps}, indent=1) + "\n" if steps else None


def _leaves_host(host: Host, role: str) -> bool:
    return role in COMPONENT_ROLES and host.settings.removes(role) and host.settings.is_on_host(role)


def _add_to_role(result: Plan, role: str, more: Sequence[Step]) -> None:
    """Put more steps among those that the role has, where its tasks will take them."""
    places = [index for index, step in enumerate(result.steps) if step.role == role and isinstance(step, TaskStep)]
    if places:
        own = slice(places[0], places[-1] + 1)
        result.steps[own] = task_order.in_order(role, [*result.steps[own], *more])
    else:
        result.steps += more


def _recorded(host: Host, targets: Collection[str]) -> dict[str, list[TaskStep]]:
    kinds = {kind.action: kind for kind in _kinds(TaskStep)} | {RestorePackages.action: RestorePackages}
    try:
        stored = json.loads(host.survey["files"].get(ROLLBACK_RECORD, ""))
        if stored["format"] == FORMAT and stored["target"] in targets:
            return {
                role: [kinds[action].from_record(role, arguments, details) for action, arguments, details in steps]
                for role, steps in stored["steps"].items()
            }
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    return {}


def _kinds(base: type[TaskStep]) -> Iterator[type[TaskStep]]:
    """Yield every kind of step, the components' own too."""
    for kind in base.__subclasses__():
        if hasattr(kind, "action"):
            yield kind
        yield from _kinds(kind)
