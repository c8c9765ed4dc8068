"""The roles' argument specs: the one source of every setting's type, choices and default."""

from typing import Any

import yaml

from .._names import ROLES, ROLES_DIRECTORY

Spec = dict[str, Any]


def _options(role: str) -> dict[str, Spec]:
    text = (ROLES_DIRECTORY / role / "meta/argument_specs.yml").read_text(encoding="utf-8")
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    options: dict[str, Spec] = yaml.load(text, loader)["argument_specs"]["settings"]["options"]
    return options


BY_ROLE = {role: _options(role) for role in ("_common", *ROLES)}
SPECS = {name: spec for options in BY_ROLE.values() for name, spec in options.items()}
