"""The classic device plugin, which hands GPUs to pods that ask for nvidia.com/gpu."""

from collections.abc import Mapping

from ..._model import names, workloads
from ..._model.cluster import Node, Object
from ..._model.cluster_checks import ClusterCheck
from ..._model.cluster_needs import ClusterNeeds
from ..._model.plan import Host, Plan
from ..._model.roles import COMMON, DEVICE_PLUGIN, VALIDATION
from ..._model.rules import Rule
from ..._model.settings import Settings
from ..._model.steps import Step
from .. import allocators
from ..component import Component
from ..toolkit import requirements
from . import check, configs, rules, variants


class DevicePlugin(Component):
    image_pattern = r"nvidia.*(k8s|(?<!kubevirt-)gpu)-device-plugin"
    privileged_accounts = ("nvidia-device-plugin",)
    variant_settings = variants.SETTINGS

    def rules(self) -> list[Rule]:
        return [*rules.RULES, Rule(configs.parse, configs.SETTING)]

    def plan_pods(self, host: Host, result: Plan, node: Node) -> list[Step]:
        allocators.require_to_be_alone(host, node, DEVICE_PLUGIN)
        requirements.require_handler(host, result, DEVICE_PLUGIN)
        requirements.require_cdi(host, result, DEVICE_PLUGIN)
        wanted_variant = host.variants.get(DEVICE_PLUGIN, names.PLAIN_VARIANT)
        if node.has(DEVICE_PLUGIN) and node.variant(DEVICE_PLUGIN) != wanted_variant:
            return [allocators.replacement(DEVICE_PLUGIN, "give the device plugin another configuration")]
        if allocators.has_outdated_pod(host, node, DEVICE_PLUGIN):
            return [allocators.replacement(DEVICE_PLUGIN)]
        if _starts_mps_beside_others(host, node):
            return [allocators.replacement(DEVICE_PLUGIN, "start the MPS control daemon")]
        if _lacks_device_root(host, node):
            if not _is_known_to_work(host, node):
                return [allocators.replacement(DEVICE_PLUGIN)]
            result.notes.append(f"the device plugin gets {names.DEVICE_ROOT_VARIABLE}=/ when its pod is next replaced")
        return []

    def assign_variants(
        self, wanting: Mapping[str, Settings], nodes: Mapping[str, Node], daemon_sets: list[Object]
    ) -> Mapping[str, str]:
        return variants.assign(wanting, nodes, daemon_sets)

    def template_variables(self, role: str, settings: Settings, needs: ClusterNeeds) -> dict[str, object]:
        if role == COMMON:
            of_nodes = [settings.but(**own) for own in needs.variants.get(DEVICE_PLUGIN, {}).values()] or [settings]
            return {"some_plugin_uses_mps": any(each.nvidia_device_plugin_sharing == "mps" for each in of_nodes)}
        if role == DEVICE_PLUGIN:
            return {"config": variants.config_file(settings), "config_digest": variants.config_digest(settings)}
        return {}

    def containers(self) -> Mapping[str, str]:
        return {"device-plugin": DEVICE_PLUGIN}

    def cluster_checks(self) -> Mapping[str, ClusterCheck]:
        return {"device_plugin": check.run}


def _starts_mps_beside_others(host: Host, node: Node) -> bool:
    """Whether the control daemon is to come onto a Node whose GPUs something may be using."""
    if host.settings.nvidia_device_plugin_sharing != "mps" or names.MPS_LABEL in node.labels:
        return False
    return node.runs(DEVICE_PLUGIN) or bool(workloads.processes_in_the_way(host, all_kinds=False))


def _lacks_device_root(host: Host, node: Node) -> bool:
    """A plugin from release 0.2.0 looks for the device nodes under the driver's root, which not every root has."""
    plugins = [pod for pod in host.cluster.own_pods(node.name, DEVICE_PLUGIN) if pod.owner == variants.NAME]
    return host.settings.nvidia_driver_root != "/" and not all(pod.has_device_root for pod in plugins)


def _is_known_to_work(host: Host, node: Node) -> bool:
    """Where the workload check is off, the administrator vouches for it."""
    is_checked = host.settings.is_on(VALIDATION) and host.settings.check_switch("workload") != "false"
    serves_a_job = any(pod.requests and not pod.trouble for pod in host.cluster.pods[node.name])
    return serves_a_job or node.has_run_a_workload or not is_checked


COMPONENT = DevicePlugin(DEVICE_PLUGIN)
