"""For tests of import_operator: a GPU Operator's objects, and what the import makes of them."""

import re

from ansible.parsing.dataloader import DataLoader
from ansible.template import Templar, trust_as_template
from ansible.utils.vars import transform_to_native_types

from ansible_collections.gpufleet.stack.plugins.plugin_utils._importing import output, reading
from ansible_collections.gpufleet.stack.plugins.plugin_utils._importing.translation import translate
from ansible_collections.gpufleet.stack.plugins.plugin_utils._kube.api import Api
from ansible_collections.gpufleet.stack.plugins.plugin_utils._manifests import manifests
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.roles import CLUSTER_ROLES
from ansible_collections.gpufleet.stack.plugins.plugin_utils._planning import placement as planning_placement
from tests.builders import settings

SECRET = "hunter2"
HOST_ROLES = ("nvidia_driver", "nvidia_toolkit")
DRA_CHART = {"gpuCluster": {"deployCR": True}, "clusterPolicy": {"deployCR": False}}


def resource(kind, name, created=None, **spec):
    metadata = {"name": name, **({"creationTimestamp": created} if created else {})}
    return {"apiVersion": reading.API_VERSIONS[kind], "kind": kind, "metadata": metadata, "spec": spec}


def config_map(name, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


def node(name, **labels):
    labels = {f"nvidia.com/{key}": value for key, value in {"gpu.present": "true", **labels}.items()}
    return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}}


class Imported:
    """The file as Ansible loads it. It has passed the settings check and is rendered."""

    def __init__(self, documents):
        result = translate(documents)
        self.text = output.as_text(result)
        self.said = output.summary(result, "") + "\n".join(re.findall(r"^#.*", self.text, re.M))
        source = Templar().template(DataLoader().load(trust_as_template(self.text)))
        self.variables = transform_to_native_types(source)
        chosen = settings(**self.variables)
        placement = {"node": set(filter(chosen.wants_pods, CLUSTER_ROLES))}
        layout = planning_placement.of(placement, ["resource.k8s.io/v1", "monitoring.coreos.com/v1"])
        self.objects = [item for items in manifests.render(chosen, layout).values() for item in items]
        self.on = {role.removeprefix("nvidia_") for role in (*CLUSTER_ROLES, *HOST_ROLES) if chosen.wants(role)}

    def __getitem__(self, name):
        return self.variables[f"nvidia_{name}"]


class Cluster(Api):
    server = "https://cluster.invalid"

    def __init__(self, *objects):
        self.objects, self.asked = objects, []

    def items(self, api_version, kind, namespace="", **selectors):
        self.asked.append((namespace, selectors))
        return (item for item in self.objects if (item["apiVersion"], item["kind"]) == (api_version, kind))
