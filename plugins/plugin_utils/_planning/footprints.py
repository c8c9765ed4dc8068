"""Keeps a component's steps inside its footprint. The survey cannot see what is outside, so it would never converge."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from ...module_utils._components._footprints import SHARED
from ...module_utils._components._registry import DECLARATIONS
from .._model.steps import Step, TaskStep


class OutsideFootprint(Exception):
    """A mistake in a component, and never in a host or its settings."""


def require_inside(role: str, steps: Iterable[Step]) -> None:
    own = DECLARATIONS[role].footprint
    for step in steps:
        if not isinstance(step, TaskStep):
            continue
        touched = step.touches()
        outside = [
            *_unmatched(touched.files, (*own.files, *own.others_files, *SHARED.files, *SHARED.others_files)),
            *_unmatched(touched.packages, (*own.packages, *SHARED.packages)),
            *(unit for unit in touched.units if unit not in own.units),
        ]
        if outside:
            raise OutsideFootprint(f"{role} plans to change {', '.join(outside)}, which its footprint lacks")
        require_inside(role, step.undo)


def _unmatched(names: Iterable[str], patterns: tuple[str, ...]) -> list[str]:
    return [name for name in names if not any(fnmatchcase(name, pattern) for pattern in patterns)]
