"""The footprints of all components taken together, which is what the survey reads."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Mapping
from fnmatch import fnmatchcase

from .._checks import _link_history
from .._checks._condemned import REPAIRS_RECORD
from .._packages._common import matches
from .._packages._managers import MANAGERS
from .._system._files import RECORDS, STATE_DIRECTORY
from ._declaration import Footprint
from ._registry import DECLARATIONS

ROLLBACK_RECORD = f"{STATE_DIRECTORY}/rollback.json"
MAINTENANCE_RECORD = f"{STATE_DIRECTORY}/maintained.json"
RECORDS_OF_RUNS = (ROLLBACK_RECORD, MAINTENANCE_RECORD, REPAIRS_RECORD)
SLURMD = "slurmd.service"

# What is part of every component's footprint.
SHARED = Footprint(
    files=(RECORDS, *RECORDS_OF_RUNS, *(path for each in MANAGERS.values() for path in each.FILES)),
    packages=tuple(name for each in MANAGERS.values() for name in each.PACKAGES),
    others_files=_link_history.FILES,
)

_ALL = [SHARED, *(declaration.footprint for declaration in DECLARATIONS.values())]
FILES = tuple(pattern for footprint in _ALL for pattern in footprint.files)
PACKAGES = tuple(pattern for footprint in _ALL for pattern in footprint.packages)
# With slurmd, which says that a scheduler other than Kubernetes starts jobs here.
UNITS = (*dict.fromkeys(unit for footprint in _ALL for unit in footprint.units), SLURMD)


def our_packages(installed: Mapping[str, str], files: Mapping[str, str]) -> dict[str, str]:
    """Return the installed packages that are in a footprint or, since users can name their own, in a record."""
    recorded: set[str] = set()
    for path, text in files.items():
        if fnmatchcase(path, RECORDS):
            with contextlib.suppress(ValueError, KeyError, TypeError):  # planning says what is wrong with it
                recorded.update(json.loads(text)["packages"])
    return {name: version for name, version in installed.items() if name in recorded or matches(name, PACKAGES)}
