"""What import_operator makes of the settings for virtual machines, vGPU guests and GPUDirect."""

import base64
import re
from types import SimpleNamespace

import pytest
import yaml

from ansible_collections.gpufleet.stack.plugins.plugin_utils._importing import reading
from ansible_collections.gpufleet.stack.plugins.plugin_utils._importing.model import BadInput
from ansible_collections.gpufleet.stack.plugins.plugin_utils._importing.translation import translate
from ansible_collections.gpufleet.stack.plugins.plugin_utils._manifests import manifests
from ansible_collections.gpufleet.stack.plugins.plugin_utils._planning import admission, placement
from tests.builders import settings
from tests.gpucluster import env
from tests.importing import DRA_CHART, SECRET, Cluster, Imported, config_map, node, resource

ON, OFF = {"enabled": True}, {"enabled": False}
ROLES = ("driver", "vfio", "vgpu", "sandbox_plugin")
STOCK = "default-vgpu-devices-config"
CONFIGURATIONS = """
version: v1
vgpu-configs:
  default:
  - {device-filter: "0x223610DE", devices: all, vgpu-devices: {A10-12Q: 2}}
  A10-4Q:
  - {devices: all, vgpu-devices: {A10-4Q: 6}}
  A100-2-10C:
  - {devices: all, vgpu-devices: {A100-2-10C: 3}}
  layered:
  - {devices: all, vgpu-devices: {RTX6000-Ada-12Q: 4}}
  - {devices: [0, 1], vgpu-devices: {RTX6000-Ada-48Q: 1}}
  - {devices: [1], vgpu-devices: {RTX6000-Ada-24Q: 2}}
  misspelt:
  - {devices: all, vgpu-devices: {A10: 6}}
"""
SIXTHS = [{"gpus": "all", "profiles": {"A10-4Q": 6}}]


def sandbox(mode=None, default=None, **blocks):
    return {"sandboxWorkloads": {"enabled": True, "mode": mode, "defaultWorkload": default}, **blocks}


def node_for(workload, name="a", config=None):
    return node(name, **{"gpu.workload.config": workload, "vgpu.config": config})


def layouts(name=STOCK):
    return config_map(name, **{"config.yaml": CONFIGURATIONS})


def roles_on(imported, workload_label):
    """Return the roles that the imported settings install on a Node with this label."""
    labelled = SimpleNamespace(labels={admission.WORKLOAD_LABEL: workload_label})
    chosen = admission.with_workload_type(settings(**imported.variables), labelled)
    return " ".join(role for role in ROLES if chosen.wants(f"nvidia_{role}"))


def proposed(imported, title):
    """Return the variables in the comments under a title. They have passed the settings check."""
    comments = imported.text.partition(f"# {title}:\n")[2].partition("\n\n")[0]
    variables = yaml.safe_load(re.sub("(?m)^# ", "", comments))
    settings(**imported.variables | variables)
    return variables


def to_do(imported):
    return "\n".join(re.findall(r"To do: (.*)", imported.said))


@pytest.mark.parametrize(
    ("document", "passthrough", "vgpu"),
    [
        (sandbox(), "vfio sandbox_plugin", "sandbox_plugin"),
        (sandbox(vgpuManager=ON, vfioManager=OFF), "sandbox_plugin", "vgpu sandbox_plugin"),
        (sandbox(sandboxDevicePlugin=OFF), "vfio", ""),
        (sandbox("kata", kataSandboxDevicePlugin=OFF), "vfio", ""),
        (resource("ClusterPolicy", "p", **sandbox()), "", ""),
        (resource("ClusterPolicy", "p", **sandbox(vfioManager=ON, kataSandboxDevicePlugin=ON)), "vfio", ""),
    ],
)
def test_each_type_of_node_gets_what_the_operator_gave_it(document, passthrough, vgpu):
    imported = Imported([document])
    labels = ("", "container", "vm-passthrough", "vm-vgpu")
    assert [roles_on(imported, label) for label in labels] == ["driver", "driver", passthrough, vgpu]


@pytest.mark.parametrize("chart", [{}, {"sandboxWorkloads": OFF}, DRA_CHART | sandbox()])
def test_the_parts_for_virtual_machines_count_only_with_sandbox_workloads(chart):
    blocks = ("vfioManager", "vgpuManager", "vgpuDeviceManager", "sandboxDevicePlugin", "ccManager", "kataManager")
    imported = Imported([chart | dict.fromkeys(blocks, ON)])
    assert (imported.variables, to_do(imported)) == (Imported([chart]).variables, to_do(Imported([chart])))
    assert all(f"# - {block}.enabled: true" in imported.text for block in blocks)


@pytest.mark.parametrize(
    ("nodes", "which"),
    [([], "the Nodes without the label nvidia.com/gpu.workload.config"), ([node_for("container"), node("b")], "b")],
)
def test_the_default_workload_overrides_no_label(nodes, which):
    imported = Imported([sandbox(default="vm-passthrough"), *nodes])
    assert roles_on(imported, "container") == "driver"
    title = f"sandboxWorkloads.defaultWorkload, only for {which}"
    assert proposed(imported, title) == {"nvidia_workload_type": "vm-passthrough"}
    assert "!nvidia.com/gpu.workload.config' nvidia.com/gpu.workload.config=vm-passthrough" in to_do(imported)


def test_a_default_workload_that_changes_nothing_needs_no_action():
    for documents in ([sandbox(default="container"), node("a")], [sandbox(default="vm-vgpu"), node_for("container")]):
        assert "nvidia_workload_type" not in Imported(documents).text


def test_a_label_that_the_operator_does_not_follow_is_pointed_out():
    ignored = Imported([{}, node_for("vm-vgpu"), node_for("container", "b"), node("c")])
    assert "ignores the label nvidia.com/gpu.workload.config of a. We follow it" in to_do(ignored)
    unknown = Imported([sandbox(default="vm-passthrough"), node_for("vm")])
    assert re.search("of a names no workload type.* Change it to vm-passthrough", to_do(unknown))


@pytest.mark.parametrize(("value", "binds"), [("true", True), (True, True), ("1", True), ("False", False), ("", False)])
def test_bind_nvswitches(value, binds):
    imported = Imported([sandbox(vfioManager={"env": [env("BIND_NVSWITCHES", value), env("OTHER", SECRET)]})])
    assert imported["vfio_nvswitches_enabled"] is binds
    assert "Ignored: OTHER in" in imported.said
    assert SECRET not in imported.text


@pytest.mark.parametrize(("mode", "image"), [("kubevirt", "for-kubevirt:v1"), ("kata", "for-kata:v2")])
def test_the_block_of_the_mode_reaches_the_plugins_pod(mode, image):
    common = {
        "repository": "mirror.example.com/nvidia",
        "imagePullSecrets": ["mirror"],
        "args": ["-v"],
        "env": [env("P_GPU_ALIAS", "gpu"), env("ENABLE_GFD", "true")],
        "resources": {"limits": {"memory": "1Gi"}},
    }
    chart = sandbox(
        mode,
        sandboxDevicePlugin=common | {"image": "for-kubevirt", "version": "v1"},
        kataSandboxDevicePlugin=common | {"image": "for-kata", "version": "v2"},
    )
    chosen = settings(**Imported([chart]).variables, nvidia_workload_type="vm-passthrough")
    rendered = manifests.render(chosen, placement.of({"a": {"nvidia_sandbox_plugin"}}, []))
    (pod,) = (item["spec"]["template"]["spec"] for item in rendered["nvidia_sandbox_plugin"] if "spec" in item)
    (container,) = pod["containers"]
    assert chosen.nvidia_sandbox_plugin_kind == mode
    assert (container["image"], container["args"]) == (f"mirror.example.com/nvidia/{image}", ["-v"])
    assert (container["resources"], pod["imagePullSecrets"]) == (common["resources"], [{"name": "mirror"}])
    assert {entry["name"] for entry in container["env"]} & {"P_GPU_ALIAS", "ENABLE_GFD"} == {"P_GPU_ALIAS"}


def test_a_mirror_is_asked_for_the_newest_image_of_the_right_plugin():
    def said(repository):
        return to_do(Imported([sandbox("kata", kataSandboxDevicePlugin={"repository": repository})]))

    assert "nvidia_sandbox_plugin, so a fresh install gets v0." in said("mirror.example.com")
    assert "nvidia_sandbox_plugin" not in said("nvcr.io/nvidia/cloud-native")


def test_the_vgpu_managers_image_asks_for_its_package(tmp_path):
    imported = Imported([sandbox(vgpuManager=ON | {"repository": "example.com"}), node_for("vm-vgpu", config="A10-4Q")])
    assert "Set nvidia_vgpu_package" in to_do(imported)
    assert "- vgpuManager.repository (see nvidia_vgpu_package)" in imported.text
    assert f"the ConfigMap {STOCK} of vgpuDeviceManager.config is not in the input" in to_do(imported)
    package = tmp_path / "NVIDIA-Linux-x86_64-580.95.02-vgpu-kvm.run"
    package.touch()
    chosen = settings(**imported.variables, nvidia_vgpu_package=str(package), nvidia_workload_type="vm-vgpu")
    assert chosen.wants("nvidia_vgpu")


def test_a_vgpu_layout_is_set_if_every_node_for_vgpus_has_it():
    chart = sandbox(default="vm-vgpu", vgpuManager=ON, vgpuDeviceManager={"config": {"name": "v", "default": "A10-4Q"}})
    nodes = [node_for("vm-vgpu", config="A10-4Q"), node("b"), node_for("container", "c", config="layered")]
    imported = Imported([chart, layouts("v"), *nodes])
    assert imported["vgpu_layout"] == SIXTHS
    assert "no Node in the input has: A100-2-10C, default, layered, misspelt" in imported.said
    assert "No counterpart" not in imported.text
    without_nodes = Imported([chart, layouts("v")])
    assert "nvidia_vgpu_layout" not in without_nodes.variables
    title = "vGPU configuration A10-4Q, which no Node in the input has"
    assert proposed(without_nodes, title) == {"nvidia_vgpu_layout": SIXTHS}


def test_vgpu_layouts_that_differ_are_proposed_and_the_last_entry_for_a_gpu_wins():
    nodes = [node_for("vm-vgpu", "a", "A10-4Q"), node_for("vm-vgpu", "b", "layered")]
    imported = Imported([sandbox(vgpuManager=ON), layouts(), *nodes])
    assert "nvidia_vgpu_layout" not in imported.variables
    assert proposed(imported, "vGPU configuration A10-4Q, for a") == {"nvidia_vgpu_layout": SIXTHS}
    assert proposed(imported, "vGPU configuration layered, for b")["nvidia_vgpu_layout"] == [
        {"gpus": "all", "profiles": {"RTX6000-ADA-12Q": 4}},
        {"gpus": [0], "profiles": {"RTX6000-ADA-48Q": 1}},
        {"gpus": [1], "profiles": {"RTX6000-ADA-24Q": 2}},
    ]


@pytest.mark.parametrize(
    ("config", "why"),
    [
        (None, "depends on the GPU's model"),
        ("A100-2-10C", "needs MIG instances"),
        ("misspelt", "has 'A10', which is no profile"),
        ("gone", "is not in the ConfigMap"),
    ],
)
def test_a_vgpu_configuration_that_we_cannot_express_is_pointed_out(config, why):
    nodes = [node_for("vm-vgpu", "a", config), node_for("vm-vgpu", "b", "A10-4Q")]
    imported = Imported([sandbox(vgpuManager=ON), layouts(), *nodes])
    assert "nvidia_vgpu_layout" not in imported.variables
    assert re.search(f"configuration {config or 'default'} of a {why}.* Set nvidia_vgpu_layout", to_do(imported))


def test_the_vgpu_device_manager_counts_only_where_it_acts():
    on_node = [layouts(), node_for("vm-vgpu", config="A10-4Q")]
    assert "vGPU" not in Imported([sandbox()]).said
    assert "vGPU" not in Imported([sandbox(), layouts(), node_for("vm-passthrough")]).said
    assert "nvidia_vgpu_layout" not in Imported([sandbox(vgpuManager=ON, vgpuDeviceManager=OFF), *on_node]).text
    hosts_own_manager = Imported([sandbox(), *on_node])
    assert (hosts_own_manager["vgpu_enabled"], hosts_own_manager["vgpu_layout"]) == (False, SIXTHS)
    assert "set nvidia_vgpu_enabled: true" in to_do(hosts_own_manager)
    assert "Set nvidia_sandbox_plugin_enabled: false for a." in to_do(Imported([sandbox("kata"), *on_node]))


@pytest.mark.parametrize(
    ("spec", "names"),
    [
        (sandbox(vgpuDeviceManager=ON), [STOCK]),
        (sandbox(vgpuDeviceManager=ON | {"config": {"name": "v"}}), ["v"]),
        ({"vgpuDeviceManager": ON, "driver": {"licensingConfig": {"configMapName": "licence"}}}, []),
    ],
)
def test_the_cluster_is_asked_for_the_vgpu_layouts_and_never_for_a_licence(spec, names):
    cluster = Cluster(resource("ClusterPolicy", "p", **spec) | {"status": {"namespace": "op"}})
    reading.from_cluster(cluster)
    asked = [selectors["field_selector"] for namespace, selectors in cluster.asked if namespace]
    assert asked == [f"metadata.name={name}" for name in names]


@pytest.mark.parametrize(
    ("document", "parts"),
    [
        (sandbox(), []),
        (sandbox("kubevirt", ccManager=ON), []),
        (sandbox("kata"), ["ccManager"]),
        (sandbox("kata", ccManager=OFF), []),
        (resource("ClusterPolicy", "p", **sandbox("kata")), []),
        (sandbox(ccManager=ON, kataManager=ON), ["ccManager", "kataManager"]),
        ({"gdrcopy": ON}, ["gdrcopy"]),
        (resource("NVIDIADriver", "d", gdrcopy=ON), ["gdrcopy"]),
    ],
)
def test_a_part_that_we_lack_is_pointed_out_if_it_is_in_force(document, parts):
    assert re.findall(r"(\w+) is not carried over\. \w+", to_do(Imported([document]))) == parts


@pytest.mark.parametrize("version", ["2.29.4", "v2.29.4-ubuntu24.04"])
def test_gds(version):
    gds = ON | {"version": version}
    for document in ({"gds": gds}, resource("ClusterPolicy", "p", gds=gds), resource("NVIDIADriver", "d", gds=gds)):
        chosen = settings(**Imported([document]).variables)
        assert (chosen.wants("nvidia_gds"), chosen.nvidia_gds_version) == (True, "2.29.4")


def test_gds_follows_the_operators_drivers():
    assert "nvidia_gds_enabled" not in Imported([{"gds": ON, "driver": OFF}]).text
    digest = Imported([{"gds": ON | {"version": "sha256:00"}}])
    assert (digest["gds_enabled"], "gds.version names no release" in to_do(digest)) == (True, True)
    mixed = Imported([{}, resource("NVIDIADriver", "storage", nodeSelector={"a": "b"}, gds=ON)])
    assert "nvidia_gds_enabled" not in mixed.variables
    assert proposed(mixed, "gds, for the hosts with the driver of NVIDIADriver storage") == {"nvidia_gds_enabled": True}


def licence(kind, gridd_conf, name="licence"):
    data = {"gridd.conf": gridd_conf, "client_configuration_token.tok": SECRET}
    if kind == "Secret":
        data = {key: base64.b64encode(text.encode()).decode() for key, text in data.items()}
    return config_map(name, **data) | {"kind": kind}


@pytest.mark.parametrize(("key", "kind"), [("secretName", "Secret"), ("configMapName", "ConfigMap")])
def test_a_licence_gives_its_type_and_never_its_token(key, kind):
    chart = {"driver": {"licensingConfig": {key: "licence"}}}
    namesake = licence("ConfigMap" if kind == "Secret" else "Secret", "FeatureType=2")
    text = f"#FeatureType=1\r\nFeatureType = 4\r\nServerAddress=\r\nProxyUserName={SECRET}\r\n"
    imported = Imported([chart, namesake, licence(kind, text)])
    assert (imported["driver_license_type"], imported["driver_enabled"]) == ("compute", False)
    for words in ("nvidia_driver_vgpu_package", "nvidia_driver_license_token", "do not carry over ProxyUserName."):
        assert words in to_do(imported)
    assert SECRET not in imported.text + imported.said
    assert base64.b64encode(SECRET.encode()).decode() not in imported.text + imported.said
    assert "gridd.conf of driver.licensingConfig is not in the input" in to_do(Imported([chart]))


def test_licences_that_differ_are_proposed():
    desks = resource("NVIDIADriver", "desks", licensingConfig={"name": "licence"})
    legacy = resource("NVIDIADriver", "legacy", licensingConfig={"name": "old", "nlsEnabled": False})
    given = [desks, legacy, licence("ConfigMap", "FeatureType=2"), licence("ConfigMap", "FeatureType=0", "old")]
    imported = Imported(given)
    assert "nvidia_driver_license_type" not in imported.variables
    title = "FeatureType in the gridd.conf of licensingConfig, for the hosts with the driver of NVIDIADriver desks"
    assert proposed(imported, title) == {"nvidia_driver_license_type": "workstation"}
    assert "NVIDIADriver legacy: licensingConfig.nlsEnabled is false" in to_do(imported)


def test_a_driver_that_is_a_vgpu_manager_asks_for_the_managers_package():
    said = to_do(Imported([resource("NVIDIADriver", "d", driverType="vgpu-host-manager")]))
    assert ("nvidia_vgpu_package" in said, "nvidia_driver_vgpu_package" in said) == (True, False)


@pytest.mark.parametrize(
    ("documents", "words"),
    [
        ([sandbox("qemu")], "sandboxWorkloads.mode must be one of kubevirt, kata"),
        ([sandbox(default=["vm"])], "sandboxWorkloads.defaultWorkload must be one of"),
        ([sandbox(vfioManager={"env": "BIND_NVSWITCHES=true"})], "vfioManager.env must be a list"),
        ([sandbox(vfioManager={"env": [env("BIND_NVSWITCHES", "ture")]})], "BIND_NVSWITCHES .* must be true or false"),
        ([sandbox(vgpuManager=ON), config_map(STOCK, **{"config.yaml": "a: b"})], "must have the mapping vgpu-configs"),
    ],
)
def test_bad_input_is_refused_with_its_cause(documents, words):
    with pytest.raises(BadInput, match=words):
        translate(documents)
