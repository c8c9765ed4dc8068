"""The settings that the operator keeps in ConfigMaps: GPU sharing, and the exporter's counters."""

from .._names import DEVICE_PLUGIN, EXPORTER
from .model import Import, Source
from .parsing import Parser, without_nulls

SHARING = {"timeSlicing": "time_slicing", "mps": "mps"}
COUNTERS_KEY = "dcgm-metrics.csv"


def carry_sharing(stack: Source, config_maps: list[Source], result: Import) -> None:
    """Nodes may choose another entry by label. We have one configuration, so we take the default entry."""
    holder, path = _data(stack, "devicePlugin.config", config_maps, result)
    name, entry = stack.take("devicePlugin.config.name"), stack.take("devicePlugin.config.default")
    data = holder.peek(path)
    if isinstance(data, dict) and entry is None and (len(data) == 1 or "default" in data):
        entry = "default" if "default" in data else next(iter(data))
    if not isinstance(data, dict) or not isinstance(text := data.get(str(entry)), str):
        if name or entry:
            result.warnings.append(
                f"{stack}: devicePlugin.config has no default entry in the input, so any GPU sharing is lost. "
                f"Add its ConfigMap to the input, or set {DEVICE_PLUGIN}_sharing."
            )
        return
    holder.taken.add((*path.split("."), str(entry)))
    documents = Parser().documents(text, f"{holder}: {path}.{entry}")
    if len(documents) != 1 or not isinstance(documents[0], dict):
        raise holder.fault(f"{path}.{entry}", "must hold one mapping")
    config = Source("Device plugin configuration", str(entry), without_nulls(documents[0]))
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
    holder, path = _data(stack, "dcgmExporter.config", config_maps, result)
    keys, text = tuple(path.split(".")), holder.peek(path)
    if isinstance(text, dict):
        keys, text = (*keys, COUNTERS_KEY), text.get(COUNTERS_KEY)
    if text:
        holder.taken.add(keys)
        result.variables.pop(f"{EXPORTER}_config_map", None)
        result.put(f"{EXPORTER}_counters", text, holder, path)
    if text or f"{EXPORTER}_config_map" in result.variables:
        result.leave_out_env(f"{EXPORTER}_env", "DCGM_EXPORTER_COLLECTORS", "it is a path in the operator's pod")


def _data(stack: Source, block: str, config_maps: list[Source], result: Import) -> tuple[Source, str]:
    """The chart makes the ConfigMap from its values, or it is a document of its own."""
    if stack.switch(f"{block}.create"):
        return stack, f"{block}.data"
    found = next((each for each in config_maps if each.name == stack.peek(f"{block}.name")), None)
    if found and found not in result.sources:
        result.sources.append(found)
    return found or Source("ConfigMap", "", {}), "data"
