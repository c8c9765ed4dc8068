"""The settings that the operator keeps in ConfigMaps: GPU sharing, the exporter's counters and module options."""

import re

from .._names import DEVICE_PLUGIN, EXPORTER
from .._wording import some
from .model import Import, Object, Source
from .parsing import Parser, without_nulls
from .selection import Selection

SHARING = {"timeSlicing": "time_slicing", "mps": "mps"}
COUNTERS_KEY = "dcgm-metrics.csv"
SHARING_LABEL = "nvidia.com/device-plugin.config"
# By the key that the driver's container reads, the prefix of that module's options here.
MODULES = {"nvidia.conf": "", **{f"nvidia-{name}.conf": f"nvidia_{name}." for name in ("uvm", "modeset", "peermem")}}


def carry_sharing(stack: Source, chosen: Selection, result: Import) -> None:
    """Nodes may choose another entry by label. We have one configuration, so we take theirs only if they agree."""
    holder, path = data_of(stack, "devicePlugin.config", chosen.config_maps, result)
    name, entry = stack.take("devicePlugin.config.name"), stack.take("devicePlugin.config.default")
    data = holder.peek(path)
    if isinstance(data, dict) and entry is None and (len(data) == 1 or "default" in data):
        entry = "default" if "default" in data else next(iter(data))
    by_node = {node: str(labels.get(SHARING_LABEL) or entry or "") for node, labels in chosen.nodes.items()}
    if len(set(by_node.values())) == 1 and name:
        entry = next(iter(by_node.values()))
    elif name and (others := [node for node, choice in by_node.items() if choice != str(entry or "")]):
        result.warnings.append(
            f"The label {SHARING_LABEL} gives {some(others)} another configuration. Here all nodes share one."
        )
    if not isinstance(data, dict) or not isinstance(text := data.get(str(entry)), str):
        if name or entry:
            result.warnings.append(
                f"{stack}: devicePlugin.config has no default entry in the input, so any GPU sharing is lost. "
                f"Add its ConfigMap to the input, or set {DEVICE_PLUGIN}_sharing."
            )
        return
    holder.taken.add((*path.split("."), str(entry)))
    config = Source("Device plugin configuration", str(entry), mapping_in(text, holder, f"{path}.{entry}"))
    result.sources.append(config)
    config.take("version")
    if strategy := config.take("flags.migStrategy"):
        result.put(f"{DEVICE_PLUGIN}_mig_strategy", strategy, config, "flags.migStrategy")
    if method := next((method for method in SHARING if config.peek(f"sharing.{method}.resources")), None):
        _sharing(config, method, result)


def _sharing(config: Source, method: str, result: Import) -> None:
    path = f"sharing.{method}.resources"
    resources = config.take(path)
    if not isinstance(resources, list) or not all(isinstance(entry, dict) for entry in resources):
        raise config.fault(path, "must be a list of mappings")
    counts = {str(entry.get("replicas")) for entry in resources}
    if len(counts) > 1 or any(entry.keys() != {"name", "replicas"} for entry in resources):
        result.warnings.append(
            f"{config}: {path} is left out, so no GPU is shared: we take only names, with one count of replicas."
        )
        return
    result.put(f"{DEVICE_PLUGIN}_sharing", SHARING[method], config, path)
    result.put(f"{DEVICE_PLUGIN}_replicas", counts.pop(), config, path)
    result.put(f"{DEVICE_PLUGIN}_shared_names", [entry["name"] for entry in resources], config, path)
    for key, ending in (("renameByDefault", "rename_shared"), ("failRequestsGreaterThanOne", "one_replica_per_pod")):
        if config.switch(f"sharing.{method}.{key}"):
            result.put(f"{DEVICE_PLUGIN}_{ending}", True, config, f"sharing.{method}.{key}")


def carry_counters(stack: Source, config_maps: list[Source], result: Import) -> None:
    """As text where the input has it, since the ConfigMap is in the operator's namespace and goes with its chart."""
    holder, path = data_of(stack, "dcgmExporter.config", config_maps, result)
    keys, text = tuple(path.split(".")), holder.peek(path)
    if isinstance(text, dict):
        keys, text = (*keys, COUNTERS_KEY), text.get(COUNTERS_KEY)
    if text:
        holder.taken.add(keys)
        result.variables.pop(f"{EXPORTER}_config_map", None)
        result.put(f"{EXPORTER}_counters", text, holder, path)
    if text or f"{EXPORTER}_config_map" in result.variables:
        result.leave_out_env(f"{EXPORTER}_env", "DCGM_EXPORTER_COLLECTORS", "it is a path in the operator's pod")


def module_options(driver: Source, block: str, config_maps: list[Source], result: Import) -> dict[str, str]:
    if not driver.take(f"{block}.name"):
        return {}
    holder, path = data_of(driver, block, config_maps, result)
    data = holder.peek(path)
    if not isinstance(data, dict):
        result.warnings.append(
            f"{driver}: the ConfigMap of {block} is not in the input, so its options are lost. "
            "Add it, or give the pool module_options."
        )
        return {}
    options = {}
    for key in (key for key in MODULES if key in data):
        holder.taken.add((path, key))
        for word in re.findall(r'(?:[^\s"]|"[^"]*")+', re.sub(r"(?m)^\s*#.*", "", str(data[key]))):
            option, is_pair, value = word.partition("=")
            if not is_pair:
                raise holder.fault(f"{path}.{key}", "must hold only options such as NVreg_EnableGpuFirmware=0")
            options[MODULES[key] + option] = value
    return options


def mapping_in(text: str, holder: Source, path: str) -> Object:
    documents = Parser().documents(text, f"{holder}: {path}")
    if len(documents) != 1 or not isinstance(documents[0], dict):
        raise holder.fault(path, "must hold one mapping")
    return dict(without_nulls(documents[0]))


def data_of(stack: Source, block: str, config_maps: list[Source], result: Import) -> tuple[Source, str]:
    """The chart makes the ConfigMap from its values, or it is a document of its own."""
    if stack.switch(f"{block}.create"):
        return stack, f"{block}.data"
    found = next((each for each in config_maps if each.name == stack.peek(f"{block}.name")), None)
    if found and found not in result.sources:
        result.sources.append(found)
    return found or Source("ConfigMap", "", {}), "data"
