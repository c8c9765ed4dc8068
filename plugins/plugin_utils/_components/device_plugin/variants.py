"""Gives each configuration of the plugin a DaemonSet of its own, so that a change of one leaves the others alone.

The value of the Node's label says which it runs. A fleet with one configuration has only the plain DaemonSet.
"""

import json
from collections.abc import Iterable, Mapping

from ....module_utils._checks._proof import digest
from ..._model.cluster import Node, Object
from ..._model.names import PLAIN_VARIANT, VARIANT_PREFIX
from ..._model.roles import DEVICE_PLUGIN as ROLE
from ..._model.settings import Settings

NAME = "nvidia-device-plugin"
# Each follows the role's name.
FIELDS = ("mig_strategy", "sharing", "replicas", "shared_names", "rename_shared", "one_replica_per_pod")
SETTINGS = tuple(f"{ROLE}_{name}" for name in FIELDS)


def config_file(settings: Settings) -> str:
    """Return the plugin's own configuration. Any change to this text replaces its pods."""
    lines = ["version: v1", f"flags: {{migStrategy: {settings.nvidia_device_plugin_mig_strategy}}}"]
    if settings.nvidia_device_plugin_sharing != "none":
        is_mps, replicas = settings.nvidia_device_plugin_sharing == "mps", settings.nvidia_device_plugin_replicas
        one_per_pod = is_mps or settings.nvidia_device_plugin_one_replica_per_pod
        lines += [
            "sharing:",
            f"  {'mps' if is_mps else 'timeSlicing'}:",
            f"    renameByDefault: {json.dumps(settings.nvidia_device_plugin_rename_shared)}",
            f"    failRequestsGreaterThanOne: {json.dumps(one_per_pod)}",
            "    resources:",
            *(f"      - {{name: {name}, replicas: {replicas}}}" for name in settings.nvidia_device_plugin_shared_names),
        ]
    return "\n".join(lines) + "\n"


def config_digest(settings: Settings) -> str:
    return digest(config_file(settings))[:10]


def assign(wanting: Mapping[str, Settings], nodes: Mapping[str, Node], daemon_sets: Iterable[Object]) -> dict[str, str]:
    """Return, by Node, the value of its label. `wanting` has the Nodes that this run gives the plugin."""
    configs = {name: config_digest(settings) for name, settings in wanting.items()}
    # The plain DaemonSet takes another configuration only if every Node that runs it is known to want that one.
    users = [name for name, node in nodes.items() if node.variant(ROLE) == PLAIN_VARIANT] or list(configs)
    wishes = {configs.get(name) for name in users}
    plain = wishes.pop() if len(wishes) == 1 and None not in wishes else _applied_to_plain(daemon_sets)
    variants = {}
    for name, config in configs.items():
        own = VARIANT_PREFIX + config
        runs_its_own = name in nodes and nodes[name].variant(ROLE) == own
        variants[name] = PLAIN_VARIANT if config == plain and not runs_its_own else own
    return variants


def _applied_to_plain(daemon_sets: Iterable[Object]) -> str:
    """Its ConfigMap is named by that digest."""
    for item in (item for item in daemon_sets if item["metadata"]["name"] == NAME):
        for volume in item["spec"]["template"]["spec"].get("volumes", []):
            if "configMap" in volume:
                return str(volume["configMap"]["name"]).removeprefix(f"{NAME}-")
    return ""
