"""The code that the watch runs: the collection's own checks, and the command that starts them."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from ....module_utils._checks._proof import digest
from ....module_utils._components._declaration import Footprint
from ....module_utils._watch._names import CODE, DIGEST, PACKAGE
from ..._model import changes
from ..._model.roles import ROLES_DIRECTORY
from ..._model.steps import TaskStep

MODULE_UTILS = ROLES_DIRECTORY.parent / "plugins/module_utils"


@dataclass(frozen=True, kw_only=True)
class SetCode(TaskStep):
    action = "watch_code"
    task_fields = ()

    is_wanted: bool

    def arguments(self) -> dict[str, Any]:
        return {"sources": {**_sources(), Path(DIGEST).name: present_digest()} if self.is_wanted else {}}

    def touches(self) -> Footprint:
        return Footprint(files=(DIGEST,))


@cache
def present_digest() -> str:
    return digest(_sources()) + "\n"


def command(python: str) -> str:
    """Isolated and with no site packages, it can use only the standard library."""
    lines = ["import sys", f"sys.path.insert(0, {CODE!r})", f"from {PACKAGE}._command._main import main"]
    return f"#!{python} -IS\n{changes.HEADER}" + "".join(f"{line}\n" for line in [*lines, "sys.exit(main())"])


@cache
def _sources() -> dict[str, str]:
    """Return all of module_utils but its packaging, which no check needs."""
    names = (path.relative_to(MODULE_UTILS) for path in sorted(MODULE_UTILS.rglob("*.py")))
    needed = (name for name in names if name.parts[0] != "_packages")
    return {f"{PACKAGE}/{name}": (MODULE_UTILS / name).read_text(encoding="utf-8") for name in needed}
