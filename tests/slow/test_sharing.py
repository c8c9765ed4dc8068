"""Groups of Nodes whose device plugins share their GPUs in different ways. Each test follows the last."""

import pytest

from lab import client
from tests.harness import NAMESPACE, offered, play, start_lab
from tests.rollouts import watching

NODES = ("train", "serve", "notebook")
SLICED = {"nvidia_device_plugin_sharing": "time_slicing", "nvidia_device_plugin_replicas": 4}
COMMON = {"nvidia_device_plugin_enabled": True, "nvidia_driver_enabled": False, "nvidia_dcgm_exporter_enabled": False}


def site(*options, playbook="site", **variables):
    return play(playbook, *options, **COMMON | variables).succeeded()


def gpus():
    return [offered(node)["nvidia.com/gpu"] for node in NODES]


def plugins():
    return {pod["spec"]["nodeName"]: pod["metadata"]["uid"] for pod in client.get(f"pods -n {NAMESPACE}")}


def daemon_sets():
    return [item["metadata"]["name"] for item in client.get(f"daemonsets -n {NAMESPACE}")]


@pytest.fixture(scope="module", autouse=True)
def fleet():
    start_lab(*(f"{node},count=2,driver=image,containerd=2" for node in NODES))
    site()
    assert (daemon_sets(), gpus()) == (["nvidia-device-plugin"], [2, 2, 2])


def test_one_group_gets_time_slicing_and_the_others_are_not_disturbed():
    before = plugins()
    with watching() as seen:
        site(hosts={"serve": SLICED})
    assert (gpus(), set().union(*seen)) == ([2, 8, 2], {"serve"})
    assert [node for node in NODES if plugins()[node] != before[node]] == ["serve"]
    assert site(hosts={"serve": SLICED}).changed == 0


def test_a_run_for_another_group_leaves_it_its_objects():
    before = plugins()
    mps = {"nvidia_device_plugin_sharing": "mps", "nvidia_device_plugin_replicas": 3}
    site("--limit notebook", hosts={"notebook": mps})
    assert site("--limit train").changed == 0
    assert (gpus(), len(daemon_sets())) == ([2, 8, 6], 4)
    assert [plugins()[node] for node in ("train", "serve")] == [before[node] for node in ("train", "serve")]


def test_a_label_chooses_the_configuration_and_one_that_no_node_has_any_more_is_deleted():
    before = plugins()
    client.kubectl("label node serve notebook nvidia.com/device-plugin.config=sliced")
    configs = {"nvidia_device_plugin_configs": {"sliced": {"sharing": "time_slicing", "replicas": 4}}}
    site(**configs)
    assert (gpus(), len(daemon_sets()), plugins()["serve"]) == ([2, 8, 8], 2, before["serve"])
    assert set(site(playbook="plan", **configs).statuses.values()) == {"ready"}


def test_uninstall_removes_them_all():
    site(playbook="uninstall", nvidia_uninstall_confirm=True)
    assert client.get("daemonsets,configmaps -A -l app.kubernetes.io/managed-by=gpufleet") == []
