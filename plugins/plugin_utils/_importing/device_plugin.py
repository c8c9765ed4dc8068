"""The device plugin's configurations under the operator: their MIG strategy, and how they share GPUs."""

from typing import Any

from .._components.device_plugin.configs import LABEL, SETTING
from .._components.device_plugin.variants import SETTINGS
from .._model.roles import DEVICE_PLUGIN
from .._model.specs import DEFAULTS
from . import config_maps
from .model import HELM, BadInput, Import, Source, Variable
from .selection import Selection

BLOCK = "devicePlugin.config"
STRATEGY, ENV = f"{DEVICE_PLUGIN}_mig_strategy", f"{DEVICE_PLUGIN}_env"
# With both, the plugin uses the first.
SHARING = {"mps": "mps", "timeSlicing": "time_slicing"}


def carry(stack: Source, chosen: Selection, result: Import) -> None:
    """The entry that is in force gives the role's own settings. The others are for the Nodes whose label names them."""
    result.leave_out_env(ENV, "DEVICE_LIST_STRATEGY", "our plugin hands GPUs out by CDI")
    is_strategy_passed = _passes_a_strategy(stack, result)
    holder, path = config_maps.data_of(stack, BLOCK, chosen.config_maps, result)
    if not (stack.take(f"{BLOCK}.name") or holder.peek(path)):
        return
    data = holder.peek(path)
    entries = [name for name, text in data.items() if isinstance(text, str)] if isinstance(data, dict) else []
    in_force, labelled = _entry_in_force(stack, chosen), {labels.get(LABEL) for labels in chosen.nodes.values()}
    for entry in sorted(set(filter(None, {in_force, *labelled})) - set(entries)):
        result.warnings.append(
            f"{stack}: the entry {entry} of {BLOCK} is not in the input, so any GPU sharing is lost. "
            f"Add its ConfigMap to the input, or set {DEVICE_PLUGIN}_sharing."
        )
    if not (in_force or entries or chosen.nodes):
        result.warnings.append(
            f"{stack}: {BLOCK} has no default and its ConfigMap is not in the input, so any GPU sharing is lost."
        )
    if in_force in entries:
        _translate(_read(holder, path, in_force, result), result, is_strategy_passed=is_strategy_passed)

    configs: dict[str, dict[str, Any]] = {}
    for entry in (entry for entry in entries if entry != in_force):
        try:
            configs[entry] = _overrides(_read(holder, path, entry, result), result, is_strategy_passed)
        except BadInput as error:
            if entry in labelled:
                raise
            result.ignored.append(f"The entry {entry} of {BLOCK}, which no Node is known to have: {error}")
    if configs:
        configs |= {in_force: {}} if in_force in entries else {}
        result.variables[SETTING] = Variable(configs, f"{stack}: {BLOCK}. A Node gets the one in its label {LABEL}")


def _entry_in_force(stack: Source, chosen: Selection) -> str:
    """A Node has the entry in its label, or else the default, or else none."""
    default = str(stack.take(f"{BLOCK}.default") or "")
    on_nodes = {str(labels.get(LABEL) or default) for labels in chosen.nodes.values()}
    return on_nodes.pop() if len(on_nodes) == 1 else default


def _passes_a_strategy(stack: Source, result: Import) -> bool:
    """The operator passes mig.strategy in the environment, which beats the plugin's file and yields to the user's."""
    if strategy := result.env_value(ENV, "MIG_STRATEGY"):
        result.variables[STRATEGY] = Variable(strategy, f"{stack}: MIG_STRATEGY in devicePlugin.env")
        result.leave_out_env(ENV, "MIG_STRATEGY", f"it is {STRATEGY} here")
    # The chart has a strategy unless it is emptied.
    return STRATEGY in result.variables or (stack.kind == HELM and stack.peek("mig.strategy") != "")


def _read(holder: Source, path: str, entry: str, result: Import) -> Source:
    holder.taken.add((*path.split("."), entry))
    tree = config_maps.mapping_in(holder.peek(path)[entry], holder, f"{path}.{entry}")
    config = Source("Device plugin configuration", entry, tree)
    config.take("version")
    result.sources.append(config)
    return config


def _overrides(config: Source, result: Import, is_strategy_passed: bool) -> dict[str, Any]:
    """Return an entry's fields. It inherits nothing from the entry in force, so what that sets is set back."""
    own = Import(warnings=result.warnings, ignored=result.ignored)
    _translate(config, own, is_strategy_passed=is_strategy_passed)
    inherited = [name for name in SETTINGS if name in result.variables and (name != STRATEGY or not is_strategy_passed)]
    values = {name: DEFAULTS[name] for name in inherited} | {name: each.value for name, each in own.variables.items()}
    return {name.removeprefix(f"{DEVICE_PLUGIN}_"): value for name, value in values.items()}


def _translate(config: Source, result: Import, *, is_strategy_passed: bool) -> None:
    if not is_strategy_passed and (strategy := config.take("flags.migStrategy")):
        result.put(STRATEGY, strategy, config, "flags.migStrategy")
    if method := next((each for each in SHARING if config.peek(f"sharing.{each}.resources")), None):
        _sharing(config, method, result)


def _sharing(config: Source, method: str, result: Import) -> None:
    path = f"sharing.{method}.resources"
    resources = config.take(path)
    if not isinstance(resources, list) or not all(isinstance(entry, dict) for entry in resources):
        raise config.fault(path, "must be a list of mappings")
    counts = {str(entry.get("replicas")) for entry in resources}
    if len(counts) > 1 or not all(entry.keys() >= {"name", "replicas"} for entry in resources):
        result.warnings.append(
            f"{config}: {path} is left out, so no GPU is shared: we take only names, with one count of replicas."
        )
        return
    for key in sorted({key for entry in resources for key in entry} - {"name", "replicas"}):
        result.ignored.append(f"{key} in {config}: {path}: the plugin ignores it too")
    names = [f"nvidia.com/{str(entry['name']).removeprefix('nvidia.com/')}" for entry in resources]
    result.put(f"{DEVICE_PLUGIN}_sharing", SHARING[method], config, path)
    result.put(f"{DEVICE_PLUGIN}_replicas", counts.pop(), config, path)
    result.put(f"{DEVICE_PLUGIN}_shared_names", names, config, path)
    for key, ending in (("renameByDefault", "rename_shared"), ("failRequestsGreaterThanOne", "one_replica_per_pod")):
        if config.switch(f"sharing.{method}.{key}"):
            result.put(f"{DEVICE_PLUGIN}_{ending}", True, config, f"sharing.{method}.{key}")
    if method == "mps" and not config.switch("sharing.mps.failRequestsGreaterThanOne", True):
        result.warnings.append(f"{config} lets a pod have several MPS replicas. Here such a pod fails.")
