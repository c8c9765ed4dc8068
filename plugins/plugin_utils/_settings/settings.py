"""One host's settings, converted and checked."""

import difflib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from .._names import CLUSTER_ROLES, DRA, DRIVER, VALIDATION
from . import rules
from .conversion import BadValue, convert
from .specs import BY_ROLE, SPECS

# Other roles use the prefix nvidia_ too, so only a near miss counts as a typo.
TYPO_SIMILARITY = 0.93

# These shape objects that all nodes share, or the run as a whole.
CLUSTER_WIDE = (
    "nvidia_cluster_kubeconfig",
    "nvidia_cluster_context",
    "nvidia_cluster_namespace",
    "nvidia_cluster_kubelet_root",
    "nvidia_image_registry",
    "nvidia_node_taint",
    "nvidia_driver_root",
    *(f"{VALIDATION}_{field}" for field in ("repository", "image", "version", "timeout")),
    *(name for role in CLUSTER_ROLES for name in BY_ROLE[role] if name not in (f"{role}_enabled", f"{role}_state")),
)


@dataclass(frozen=True)
class Settings:
    values: dict[str, Any]

    def __getitem__(self, name: str) -> Any:
        return self.values[name]

    @property
    def bakes_image(self) -> bool:
        return self.is_on(DRIVER) and not self["nvidia_driver_activate"]

    @property
    def in_cluster(self) -> bool:
        return self["nvidia_cluster_enabled"] and not self.bakes_image

    def is_on(self, role: str) -> bool:
        switch = self[f"{role}_enabled"]
        if role in CLUSTER_ROLES:
            return self.in_cluster and bool(switch != "false" if role == DRA else switch)
        return bool(switch) and not (role == VALIDATION and self.bakes_image)

    def image(self, role: str) -> str:
        repository, version = self[f"{role}_repository"].rstrip("/"), self[f"{role}_version"]
        if registry := self["nvidia_image_registry"]:
            repository = "/".join([registry.rstrip("/"), *repository.split("/")[1:]])
        return f"{repository}/{self[f'{role}_image']}{'@' if ':' in version else ':'}{version}"


DEFAULTS = Settings({name: spec["default"] for name, spec in SPECS.items()})


def resolve(names: Collection[str], value_of: Callable[[str], object]) -> tuple[Settings, list[str]]:
    """Read the settings from a host's variables. A faulty one is reported, and stands at its default."""
    values = dict(DEFAULTS.values)
    faults = []
    for name in sorted(name for name in names if name.startswith("nvidia_")):
        if name not in SPECS:
            if meant := difflib.get_close_matches(name, SPECS, 1, TYPO_SIMILARITY):
                faults.append(f"{name} is not a setting; did you mean {meant[0]}?")
            continue
        try:
            value = convert(value_of(name), SPECS[name])
            if fault := rules.form_fault(name, value):
                raise BadValue(fault)
            values[name] = value
        except BadValue as error:
            faults.append(f"{name} {error}")
    return Settings(values), faults + list(rules.combination_faults(values))
