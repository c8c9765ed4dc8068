"""MIG Manager's configurations as layouts. A Node chooses one by label, so the Nodes say where each applies."""

import re
from typing import Any

from ...module_utils import _mig_layouts
from .._names import MIG
from .._wording import some
from . import config_maps
from .model import STOCK_MIG_CONFIG, Import, Object, Source, Variable
from .selection import Selection

LABEL, NO_MIG, BLOCK = "nvidia.com/mig.config", "all-disabled", "migManager.config"
KEY = "config.yaml"


class NoCounterpart(Exception):
    """The message completes a sentence that starts with the configuration's name."""


def carry(stack: Source, chosen: Selection, result: Import) -> None:
    if not stack.switch("migManager.enabled", True):
        return
    custom = _custom(stack, chosen, result)
    default = str(stack.take(f"{BLOCK}.default") or NO_MIG)
    # By configuration and GPU model, the Nodes that have them.
    groups: dict[tuple[str, str], list[str]] = {}
    for node, labels in chosen.nodes.items():
        name = str(labels.get(LABEL) or default)
        model = "" if name in (*custom, NO_MIG) else str(labels.get("nvidia.com/gpu.product", ""))
        groups.setdefault((name, model), []).append(node)
    if not chosen.nodes and (stack.peek("mig") or stack.peek("migManager")):
        result.warnings.append(
            f"MIG is chosen by the label {LABEL}. Add the GPU Nodes to the input, or set {MIG}_layout."
        )
    for name in dict.fromkeys([*custom, *([] if chosen.nodes else [default])]):
        if not any(name == used for used, _ in groups):
            groups[name, ""] = []
    for (name, model), nodes in groups.items():
        try:
            layout = _layout(name, custom[name]) if name in custom else _built_in(name, model)
        except NoCounterpart as why:
            if nodes:
                result.warnings.append(
                    f"The MIG configuration {name} of {some(nodes)} {why}. Set {MIG}_layout for them."
                )
            else:
                result.ignored.append(f"MIG configuration {name}: it {why}")
            continue
        if any(entry["profiles"] for entry in layout):
            _place(name, layout, nodes, len(nodes) == len(chosen.nodes), result)


def _place(name: str, layout: list[Any], nodes: list[str], is_everywhere: bool, result: Import) -> None:
    variables = {f"{MIG}_enabled": True, f"{MIG}_layout": layout}
    if nodes and is_everywhere:
        origin = f"MIG configuration {name}, which every GPU Node has"
        result.variables |= {variable: Variable(value, origin) for variable, value in variables.items()}
    elif nodes:
        result.proposals[f"MIG configuration {name}, for {some(nodes)}"] = variables
        result.warnings.append(
            f"Only some Nodes have {LABEL}={name}: {some(nodes)}. Give their hosts its variables, which are "
            "comments in the file."
        )
    else:
        result.proposals[f"MIG configuration {name}, which no Node in the input has"] = variables


def _custom(stack: Source, chosen: Selection, result: Import) -> Object:
    name = stack.take(f"{BLOCK}.name")
    # The operator's own lists every profile of every model, and its names say enough.
    if name == STOCK_MIG_CONFIG and not stack.switch(f"{BLOCK}.create"):
        return {}
    holder, path = config_maps.data_of(stack, BLOCK, chosen.config_maps, result)
    data = holder.peek(path)
    if isinstance(data, str) and data:  # one version of the chart takes the configurations alone
        return config_maps.mapping_in(holder.take(path), holder, path)
    if not (isinstance(data, dict) and isinstance(data.get(KEY), str)):
        if name:
            result.warnings.append(f"{stack}: the ConfigMap of {BLOCK} is not in the input, so its layouts are lost.")
        return {}
    holder.taken.add((*path.split("."), KEY))
    found = config_maps.mapping_in(data[KEY], holder, f"{path}.{KEY}").get("mig-configs")
    if not isinstance(found, dict):
        raise holder.fault(f"{path}.{KEY}", "must have the mapping mig-configs")
    return found


def _layout(name: str, entries: Any) -> list[Object]:
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise NoCounterpart("is no list of mappings")
    layout = []
    for entry in entries:
        is_on = Source("MIG configuration", name, entry).switch("mig-enabled")
        if entry.get("device-filter"):
            raise NoCounterpart("depends on the GPU's model")
        if is_on and not entry.get("mig-devices"):
            raise NoCounterpart("turns MIG on with no instances")
        layout.append({"gpus": entry.get("devices"), "profiles": entry["mig-devices"] if is_on else {}})
    try:
        parsed = _mig_layouts.parse(layout)
    except _mig_layouts.LayoutError as error:
        raise NoCounterpart(str(error)) from None
    return [{"gpus": entry["gpus"] or "all", "profiles": entry["profiles"]} for entry in parsed]


def _built_in(name: str, model: str) -> list[Object]:
    """all-1g.10gb fills each GPU with that profile. How many fit depends on its memory."""
    if name == NO_MIG:
        return []
    profile, memory = name.removeprefix("all-").replace(".me", "+me"), re.search(r"(\d+)GB", model)
    tables = [table for table in _mig_layouts.KNOWN_PROFILES.values() if name.startswith("all-") and profile in table]
    same_memory = [table for table in tables if memory and f"7g.{memory[1]}gb" in table]
    counts = {table[profile]["most"] for table in same_memory or tables}
    if len(counts) != 1:
        raise NoCounterpart("is not in the input, and does not follow from its name")
    return [{"gpus": "all", "profiles": {profile: counts.pop()}}]
