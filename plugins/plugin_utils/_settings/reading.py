"""Reads one host's settings from its variables."""

import base64
import difflib
from collections.abc import Callable, Collection
from typing import Any

from .._components.driver import nvidia_role
from .._components.registry import COMPONENTS
from .._model.conversion import BadValue
from .._model.roles import COMPONENT_ROLES
from .._model.rules import Rulebook, sentences
from .._model.settings import Settings, on_controller
from .._model.specs import DEFAULTS, SPECS
from . import burn_in_rules, common_rules

# Other roles use the prefix nvidia_ too, so only a near miss counts as a typo.
TYPO_SIMILARITY = 0.93
# A kernel module, one letter from our DRA.
NO_TYPO = "nvidia_drm_"
MAX_KEY_BYTES = 1 << 20
# All that a pause or an abort needs.
FOR_THE_LEDGER = (
    *("nvidia_cluster_enabled", "nvidia_cluster_kubeconfig", "nvidia_cluster_context"),
    *("nvidia_rollout_state_dir", "nvidia_rollout_reason"),
)


RULEBOOK = Rulebook(
    [
        *common_rules.RULES,
        *burn_in_rules.RULES,
        *(rule for component in COMPONENTS.values() for rule in component.rules()),
    ]
)


def resolve(names: Collection[str], value_of: Callable[[str], object]) -> tuple[Settings, list[str]]:
    """Return the settings in a host's variables, and their faults. A faulty one stands at its default."""
    values = dict(DEFAULTS)
    translated: dict[str, dict[str, Any]] = {}
    faults, faulty = [], set()
    for name in sorted(name for name in names if _may_be_ours(name, names)):
        try:
            if name in SPECS:
                values[name] = RULEBOOK.read(name, value_of(name))
            elif name in nvidia_role.TRANSLATIONS:
                meant = nvidia_role.TRANSLATIONS[name](value_of(name))
                translated[name] = {ours: RULEBOOK.checked(ours, value) for ours, value in meant.items()}
            elif ours := nvidia_role.replacement(name):
                raise BadValue(f"belongs to the role nvidia.nvidia_driver; use {ours} instead")
            elif close := _near_miss(name):
                raise BadValue(f"is not a setting; did you mean {close}?")
        except BadValue as error:
            faults += sentences(name, error)
            faulty.add(name)
    faults += _merge_translated(values, translated)
    key_files, key_faults = _read_keys([values, *(pool.values for pool in values["nvidia_driver_pools"])])
    return Settings(values, key_files), [*faults, *key_faults, *RULEBOOK.conflicts(values, faulty)]


def _may_be_ours(name: str, names: Collection[str]) -> bool:
    """Whether to look at a variable. One of ours in capitals is a slip, unless ours is set as well."""
    return name.startswith(("nvidia_", "old_nvidia_")) or (name.lower() in SPECS and name.lower() not in names)


def _near_miss(name: str) -> str:
    close = difflib.get_close_matches(name.lower(), [*SPECS, *nvidia_role.TRANSLATIONS], 1, TYPO_SIMILARITY)
    return close[0] if close and not name.startswith(NO_TYPO) else ""


def for_uninstall(settings: Settings, faults: list[str]) -> tuple[Settings, list[str]]:
    absent = {f"{role}_state": "absent" for role in COMPONENT_ROLES}
    if not settings.nvidia_uninstall_confirm:
        faults = [*faults, "uninstall removes every component that is on, and needs nvidia_uninstall_confirm: true"]
    return settings.but(**absent, nvidia_validation_enabled=False), faults


def for_hold(settings: Settings) -> Settings:
    """Off means "touch nothing", which is just what a node in repair needs."""
    off = {
        f"{role}_enabled": False if SPECS[f"{role}_enabled"]["type"] == "bool" else "false" for role in COMPONENT_ROLES
    }
    return settings.but(**off, nvidia_node_auto_taint=False)


def _merge_translated(values: dict[str, Any], translated: dict[str, dict[str, Any]]) -> list[str]:
    faults = []
    for name, meant in translated.items():
        for ours, value in meant.items():
            default = DEFAULTS.get(ours)
            if default not in (value, values.get(ours)) and values[ours] != value:
                faults.append(f"{name} contradicts {ours}; remove one of them")
            elif value != default:
                values[ours] = value
    if values.pop(nvidia_role.NO_REBOOT, False) and values["nvidia_rollout_max_disruption"] == "reboot":
        values["nvidia_rollout_max_disruption"] = "reload"
    return faults


def _read_keys(layers: list[dict[str, Any]]) -> tuple[dict[str, str], list[str]]:
    keys, faults = {}, []
    for name, path in (item for layer in layers for item in layer.items() if item[0].endswith("_repo_key")):
        if path == "auto" or "://" in path:
            continue
        try:
            with on_controller(path).open("rb") as file:
                data = file.read(MAX_KEY_BYTES + 1)
        except OSError as error:
            faults.append(f"{name}: {path} on the controller: {error.strerror}. For a file on the hosts, write file://")
            continue
        if not 0 < len(data) <= MAX_KEY_BYTES:
            faults.append(f"{name}: {path} is empty or over 1 MiB, so it is no signing key")
        keys[path] = base64.b64encode(data).decode()
    return keys, faults
