"""A cluster-wide setting is compared only among the hosts that use it."""

from unittest.mock import Mock

import pytest

from ansible_collections.gpufleet.stack.plugins.plugin_utils._manifests import manifests
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.cluster import Cluster, Node
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.cluster_needs import ClusterNeeds
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.names import OPTIONAL_APIS, node_label
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.operations import SITE
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.plan import Scope
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.roles import COMMON, DEVICE_PLUGIN, DRA, EXPORTER
from ansible_collections.gpufleet.stack.plugins.plugin_utils._settings import cluster_wide
from ansible_collections.gpufleet.stack.plugins.plugin_utils._stages import objects
from ansible_collections.gpufleet.stack.plugins.plugin_utils._stages.preflight import share_cluster_wide_settings
from ansible_collections.gpufleet.stack.plugins.plugin_utils._stages.state import HostState
from tests.builders import settings

PLUGIN = {"nvidia_device_plugin_enabled": True}
SHARING = {"nvidia_device_plugin_sharing": "time_slicing"}
VERSION = {"nvidia_device_plugin_version": "v0.19.0"}
GATES = {"nvidia_dra_feature_gates": {"DynamicMIG": True}}
COUNTERS = {"nvidia_dcgm_exporter_counters": "DCGM_FI_DEV_GPU_TEMP, gauge, heat"}


@pytest.mark.parametrize(
    ("one", "other", "disputed"),
    [
        (PLUGIN | VERSION, {}, []),
        (PLUGIN | VERSION, PLUGIN, ["nvidia_device_plugin_version"]),
        (PLUGIN | SHARING, PLUGIN, []),
        (GATES, PLUGIN | {"nvidia_dcgm_exporter_enabled": False}, []),
        # The DRA driver's gates also shape the exporter's objects.
        (GATES, PLUGIN, ["nvidia_dra_feature_gates"]),
        (COUNTERS | {"nvidia_dcgm_mode": "host"}, {}, []),
        ({"nvidia_dcgm_gpu_access": "runtime"}, {"nvidia_dcgm_enabled": True}, ["nvidia_dcgm_gpu_access"]),
        ({"nvidia_cluster_namespace": "gpu"}, {}, ["nvidia_cluster_namespace"]),
        ({"nvidia_cluster_namespace": "gpu", "nvidia_cluster_enabled": False}, {}, []),
    ],
)
def test_who_has_to_agree(one, other, disputed):
    faults = cluster_wide.disagreements({"a": settings(**one), "b": settings(**other)})
    assert [fault.split()[0] for fault in faults] == disputed


def test_the_objects_get_the_values_of_the_hosts_that_use_them_whichever_host_is_first():
    first, second = (
        Mock(settings=settings(**COUNTERS, nvidia_dcgm_mode="host")),
        Mock(settings=settings(**PLUGIN, **VERSION)),
    )
    share_cluster_wide_settings([first, second])
    shared = first.settings.for_the_cluster()
    assert (shared.nvidia_device_plugin_version, shared.nvidia_dcgm_exporter_counters) == ("v0.19.0", "")
    assert first.settings.nvidia_dcgm_exporter_counters


@pytest.mark.parametrize(("other_node_has_them", "is_kept"), [(True, True), (False, False)])
def test_a_limited_run_takes_nothing_from_a_role_whose_settings_it_does_not_know(
    monkeypatch, other_node_has_them, is_kept
):
    theirs = settings(nvidia_dcgm_gpu_access="runtime", nvidia_dcgm_exporter_host_pid=True)
    needs = ClusterNeeds([DRA, EXPORTER], {EXPORTER: {"claim"}}, apis=OPTIONAL_APIS)
    live = manifests.render_role(COMMON, theirs, needs)
    labels = {node_label(role): "true" for role in (DRA, EXPORTER) if other_node_has_them}
    cluster = Cluster({"a": Node("a"), "b": Node("b", labels=labels)}, apis=OPTIONAL_APIS)
    monkeypatch.setattr(objects, "connect", Mock())
    monkeypatch.setattr(objects, "_own_objects", lambda *_: live)
    monkeypatch.setattr(objects.operands, "leaves_us_its_runtime_class", lambda *_, **__: False)
    monkeypatch.setattr(objects.objects, "differences", differences := Mock(return_value=[]))
    monkeypatch.setattr(objects.store, "write", stored := Mock())

    objects.plan([HostState("a", Scope(SITE), settings(nvidia_dcgm_exporter_enabled=False), node="a")], cluster)

    (constraints,) = (item for item in differences.call_args_list[0].args[1] if "allowHostPID" in item)
    pruned = [item["kind"] for item in stored.call_args.args[1].surplus.get(COMMON, [])]
    assert (constraints["allowHostPID"], "RuntimeClass" not in pruned) == (is_kept, is_kept)


def test_a_dispute_about_the_pools_shows_no_token_of_a_key():
    pools = [{"name": "all", "repo_key": "https://mirror.example/key.asc?token=hunter2"}]
    (fault,) = cluster_wide.disagreements({"a": settings(nvidia_driver_pools=pools), "b": settings()})
    assert "https://mirror.example/key.asc" in fault
    assert "hunter2" not in fault


@pytest.mark.parametrize(
    ("chosen", "sharing", "is_allowed"),
    [
        ({}, "time_slicing", False),
        ({}, "mps", True),
        ({"nvidia_dra_feature_gates": {"MPSSupport": True}}, "none", True),
    ],
)
def test_openshift_admits_the_mps_daemon_of_any_node(chosen, sharing, is_allowed):
    variants = {DEVICE_PLUGIN: {"true": {}, "config-1": {"nvidia_device_plugin_sharing": sharing}}}
    needs = ClusterNeeds([DRA, DEVICE_PLUGIN], apis=OPTIONAL_APIS, variants=variants)
    (constraints,) = (item for item in manifests.render_role(COMMON, settings(**chosen), needs) if "users" in item)
    assert constraints["allowHostPID"] == is_allowed


def test_a_limited_run_does_not_know_how_the_other_nodes_share_their_gpus():
    labels = {node_label(DEVICE_PLUGIN): "config-1"}
    cluster = Cluster({"a": Node("a"), "b": Node("b", labels=labels)})
    member = HostState("a", Scope(SITE), settings(nvidia_device_plugin_enabled=True), node="a")
    assert not objects._knows_all_settings([member], cluster)
