"""What the cluster stack and its checks must not do to jobs, to other people's objects and to a Node's gates."""

import json
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from ansible_collections.gpufleet.stack.plugins.module_utils._checks import _results
from ansible_collections.gpufleet.stack.plugins.plugin_utils._checks import grants, pod_checks, probe_pods, probe_specs
from ansible_collections.gpufleet.stack.plugins.plugin_utils._checks.grants import Grant, NoGpu
from ansible_collections.gpufleet.stack.plugins.plugin_utils._checks.probe_pods import Finished
from ansible_collections.gpufleet.stack.plugins.plugin_utils._kube import pruning
from ansible_collections.gpufleet.stack.plugins.plugin_utils._kube.api import ClusterError
from ansible_collections.gpufleet.stack.plugins.plugin_utils._manifests import manifests
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model import checks, cluster_needs, names, roles
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.blockers import Blocker, Unfit
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.cluster import Cluster, Device, Node, Pod
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.cluster_checks import CheckedNode, NotYet
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.operations import SITE, UNINSTALL, VALIDATE
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.plan import Plan, Scope
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.steps import AddPod
from ansible_collections.gpufleet.stack.plugins.plugin_utils._planning import placement
from ansible_collections.gpufleet.stack.plugins.plugin_utils._rollout.progress import Progress
from ansible_collections.gpufleet.stack.plugins.plugin_utils._stages import node_taints, prove_cluster, status_files
from ansible_collections.gpufleet.stack.plugins.plugin_utils._stages.state import HostState, Observed, Proof
from tests.builders import converged, holder, labelled_cluster, plan, reasons, settings, survey

GPU = "nvidia.com/gpu"
MPS = {"nvidia_device_plugin_enabled": True, "nvidia_device_plugin_sharing": "mps"}
PLUGIN_LABEL = names.node_label(roles.DEVICE_PLUGIN)


def rendered(**variables):
    layout = cluster_needs.ClusterNeeds(roles.CLUSTER_ROLES, {role: {"claim"} for role in roles.DCGM_ROLES})
    items = (item for items in manifests.render(settings(**variables), layout).values() for item in items)
    return {(item["kind"], item["metadata"]["name"]): item for item in items}


def pod_specs(**variables):
    items = rendered(**variables).items()
    return {name: item["spec"]["template"]["spec"] for (kind, name), item in items if kind in manifests.WORKLOADS}


def state_of(scope=None, **variables):
    return HostState(
        "gpu1",
        scope or Scope(SITE),
        settings(**variables),
        observed=Observed(survey()),
        proof=Proof(driver_version="580.1"),
    )


def test_only_the_allocators_may_preempt():
    classes = {name: spec["priorityClassName"] for name, spec in pod_specs().items()}
    assert {name for name in classes if classes[name] != names.PRIORITY_CLASS} == {
        "nvidia-dra-driver-kubelet-plugin",
        "nvidia-device-plugin",
        "nvidia-sandbox-plugin",
    }
    assert rendered()["PriorityClass", names.PRIORITY_CLASS]["preemptionPolicy"] == "Never"


def test_the_plugins_sockets_do_not_follow_the_kubelet_root():
    volumes = pod_specs(nvidia_cluster_kubelet_root="/k")["nvidia-device-plugin"]["volumes"]
    assert [each["hostPath"]["path"] for each in volumes if each["name"] == "sockets"] == [
        "/var/lib/kubelet/device-plugins"
    ]


def test_the_mps_label_is_set_only_while_the_plugin_is_off_the_node():
    assert set(pod_specs(**MPS)["nvidia-mps-control-daemon"]["nodeSelector"]) == {PLUGIN_LABEL, names.MPS_LABEL}
    closure = json.dumps({"cordoned": True, "labels": [PLUGIN_LABEL]})
    emptied = Node("gpu1", annotations={names.CLOSED_ANNOTATION: closure})
    for variables, expected in ((MPS, "true"), ({"nvidia_device_plugin_enabled": True}, None)):
        guarded = replace(state_of(**variables), progress=Progress(holds_slot=True))
        guarded.observed.node = emptied
        assert prove_cluster._labels(guarded, emptied).labels[names.MPS_LABEL] == expected
    assert (
        names.MPS_LABEL
        not in prove_cluster._labels(state_of(**MPS), replace(emptied, labels={PLUGIN_LABEL: "true"})).labels
    )


def test_mps_waits_for_a_job_outside_kubernetes():
    facts = converged()
    assert plan(facts, **MPS).blockers == []
    facts["driver"]["holders"] = [holder()]
    assert reasons(plan(facts, **MPS)) == ["busy"]


@pytest.mark.parametrize(
    ("scope", "variables", "expected"),
    [
        (Scope(SITE), {}, []),
        (Scope(SITE), {"nvidia_dcgm_exporter_enabled": False}, ["no_gpu_access"]),
        (Scope(SITE, selected=(roles.DRA,)), {}, ["no_gpu_access"]),
    ],
)
def test_dra_does_not_leave_from_under_the_exporter(scope, variables, expected):
    result = plan(converged(), labelled_cluster(), scope, nvidia_dra_state="absent", **variables)
    assert reasons(result) == expected


@pytest.mark.parametrize("was", ["driver_managed", "host_managed"])
@pytest.mark.parametrize("wanted", ["driver_managed", "host_managed"])
def test_the_imex_mode_stays_while_there_are_compute_domains(was, wanted):
    live = rendered(nvidia_dra_imex_mode=was)["DaemonSet", "nvidia-dra-driver-kubelet-plugin"]
    chosen = settings(nvidia_dra_imex_mode=wanted)
    assert bool(placement.domains_in_the_way(chosen, live, Cluster(compute_domains=["a"]))) == (was != wanted)
    assert placement.domains_in_the_way(chosen, live, Cluster()) is None


@pytest.mark.parametrize(("kind", "kept"), [("Secret", True), ("ServiceAccount", False)])
def test_a_users_object_named_default_keeps_the_namespace(kind, kept):
    api = Mock(group_versions={"v1"})
    api.kinds.return_value = {kind: {"namespaced": True, "verbs": ["list"]}}
    api.items.return_value = [{"kind": kind, "metadata": {"name": "default"}}]
    assert bool(pruning._why_keep(api, "ours")) == kept


def test_only_the_test_pods_of_the_given_nodes_are_leftovers():
    grant = Grant(GPU, by_claim=False, count=1, is_all=True, is_idle=True)

    def pod(node):
        spec = probe_specs.pod(target(Node(node)), grant, node, settings(), "image")
        return {"kind": "Pod", "metadata": {"name": node}, "spec": spec}

    claims = [{"kind": "Claim", "metadata": {"name": name}} for name in ("a", "b", "orphan")]
    api = Mock(path_of=lambda item: f"{item['kind']} {item['metadata']['name']}")
    api.items.side_effect = [[pod("a"), pod("b")], claims]
    assert probe_pods.delete_leftovers(api, {"a"})
    assert [call.args[0] for call in api.delete.call_args_list] == ["Pod a", "Claim a", "Claim orphan"]


@pytest.mark.parametrize(("blocker", "expected"), [(Unfit("gpus_missing", ""), True), (Blocker("busy", ""), False)])
def test_a_host_that_could_not_be_checked_is_quarantined(monkeypatch, blocker, expected):
    state = state_of(nvidia_validation_quarantine=True)
    state.stop(blocker)
    item = {"metadata": {"name": "gpu1", "resourceVersion": "1"}}
    api = Mock(items=lambda *_, **__: [item], merge=lambda _, patch: item | {"spec": patch.get("spec", {})})
    monkeypatch.setattr(prove_cluster, "connect", lambda _: api)
    monkeypatch.setattr(HostState, "save", lambda _: None)
    assert prove_cluster._mark_unfit([state]) == expected
    assert node_taints.is_quarantined(state.latest_node or Node("gpu1")) == expected


@pytest.mark.parametrize(("operation", "blocker"), [(VALIDATE, Unfit("gpus_missing", "")), (UNINSTALL, None)])
def test_the_status_files_go_with_the_gpus_and_with_uninstall(operation, blocker):
    task = Mock(state=lambda: replace(state_of(Scope(operation)), progress=Progress(blocker=blocker)))
    task.link.run.return_value = {}
    status_files.run(task)
    files = task.link.run.call_args.args[1]["files"]
    assert (files["driver-ready"], set(files.values())) == (None, {None})


def test_an_automatic_taint_is_lifted_once_under_its_earlier_key():
    state = state_of()
    state.plan = Plan([AddPod(role=roles.DRA, summary="")])
    earlier = {"key": "example.com/earlier", "effect": "NoSchedule"}
    node = Node(
        "gpu1", annotations=dict(node_taints._first_taint([earlier], Node("gpu1")).annotations), taints=[earlier]
    )
    patch = node_taints.after_checks(state, node).patch_for(node)
    assert patch["spec"] == {"taints": []}
    tainted_by_its_owner = replace(node, annotations=patch["metadata"]["annotations"])
    assert node_taints.after_checks(state, tainted_by_its_owner).patch_for(tainted_by_its_owner) == {}


def target(node, **fields):
    return CheckedNode(node, checks.POD_CHECKS, **{"own_roles": []} | fields)


def view(devices=(), allocated=(), taken=0):
    pods = [Pod("ml", "job", requests=((GPU, taken),))] if taken else []
    pairs = {("a", name) for name in allocated}
    return SimpleNamespace(nodes={}, devices={"a": list(devices)}, allocated=pairs, all_pods={"a": pods})


@pytest.mark.parametrize(
    ("offered", "labels", "expected"),
    [
        ({GPU: 8}, {}, (8, True)),
        ({GPU: 8}, {"nvidia.com/gpu.count": "2"}, (1, False)),
        ({GPU: 8}, {"nvidia.com/gpu.replicas": "4"}, (1, False)),
        ({GPU: 8}, {"cloud.google.com/gke-gpu-sharing-strategy": "time-sharing"}, (1, False)),
        ({f"{GPU}.shared": 8}, {}, (1, False)),
        ({GPU: 56}, {}, (32, False)),
        ({GPU: 1, "nvidia.com/mig-1g.10gb": 7}, {}, (7, False)),
    ],
)
def test_an_idle_node_can_be_proven_from_a_pod_and_a_busy_one_is_left_alone(offered, labels, expected):
    node = target(Node("a", labels=labels, offered=offered))
    grant = grants.of_idle_gpus(view(), node)
    assert (grant.count, grant.is_all) == expected
    result = pod_checks._of_all(Finished({}, grant, ""), _results.passed("fine"))
    assert result["status"] == ("pass" if grant.is_all else "warn")
    with pytest.raises(NoGpu):
        grants.of_idle_gpus(view(taken=1), node)


def test_the_checks_in_a_pod_wait_for_an_allocator():
    with pytest.raises(NotYet, match="offers no GPU"):
        grants.of_idle_gpus(view(), target(Node("a")))


def test_stale_slices_do_not_count_under_our_device_plugin():
    node = target(Node("a", offered={GPU: 1}), own_roles=[roles.DEVICE_PLUGIN])
    assert grants.of_idle_gpus(view([Device("gpu-0", "A", "gpu", "")]), node).name == GPU


def test_a_gpu_with_an_allocated_dynamic_instance_is_not_idle():
    devices = [Device(f"{uuid}-{kind}", uuid, kind, "") for uuid in "AB" for kind in ("gpu", "mig")]
    both = Grant("gpu.nvidia.com", by_claim=True, count=2, is_all=True, is_idle=True)
    one = Grant("gpu.nvidia.com", by_claim=True, count=1, is_all=False, is_idle=False)
    assert grants.of_idle_gpus(view(devices), target(Node("a"))) == both
    assert grants.of_idle_gpus(view(devices, ["A-mig"]), target(Node("a"))) == one


@pytest.mark.parametrize(
    ("count", "by_claim", "status"),
    [("2", False, "fail"), ("1", True, "pass"), ("", True, "warn"), ("", False, "pass")],
)
def test_the_gpus_that_a_pod_sees_are_counted(monkeypatch, count, by_claim, status):
    monkeypatch.setattr(pod_checks, "_gpus", lambda *_: [Mock(summary=lambda: {"uuid": "A"})])
    node = target(Node("a", labels={"nvidia.com/gpu.count": count}))
    grant = Grant(GPU, by_claim, count=1, is_all=True, is_idle=True)
    assert pod_checks._driver(node, Finished({}, grant, Mock()))["status"] == status


def test_a_gpu_that_the_plugin_withholds_is_no_pass():
    node = target(Node("a", offered={GPU: 7}, capacity={GPU: 8, f"{GPU}.shared": 16}))
    with pytest.raises(NotYet, match="holds 1 of"):
        pod_checks.run("driver", view(), node, Mock())


@pytest.mark.parametrize(("cuda", "ended"), [({"terminated": {"exitCode": 0}}, True), ({"running": {}}, False)])
def test_on_cri_o_the_bystander_ends_by_waiting(cuda, ended):
    waiting = {"reason": "CreateContainerError", "message": "executable file `nvidia-smi` not found in $PATH"}
    statuses = [{"name": "cuda-0", "state": cuda}, {"name": "bystander", "state": {"waiting": waiting}}]
    assert bool(probe_pods._endings({"status": {"phase": "Pending", "containerStatuses": statuses}})) == ended


def test_a_refused_test_pod_gives_the_servers_reason_each_time():
    api = Mock(items=lambda *_, **__: [])
    api.apply.side_effect = ClusterError("exceeded quota", 403)
    pods = probe_pods.ProbePods(api, settings())
    for _ in range(2):
        with pytest.raises(ClusterError, match="exceeded quota"):
            pods.finished(view(), target(Node("a", offered={GPU: 1})))
    assert api.apply.call_args.args[0]["spec"]["priorityClassName"] == names.PRIORITY_CLASS


def test_a_waiting_test_pod_asks_again_for_fewer_gpus_if_a_job_has_come_first():
    created = []
    api = Mock(resource_api=None, apply=created.append)
    api.items = lambda *_, **__: [pod | {"status": {"phase": "Pending"}} for pod in created[-1:]]
    pods = probe_pods.ProbePods(api, settings())
    node = target(Node("a", offered={GPU: 4}), gpus=[{"uuid": uuid} for uuid in "ABCD"])

    for taken in (0, 0, 1, 1):
        with pytest.raises(NotYet):
            pods.finished(view(taken=taken), node)

    assert [pod["spec"]["initContainers"][0]["resources"]["limits"][GPU] for pod in created] == [4, 3]
    assert api.delete.call_count == 1
