"""What import_operator makes of each kind of input."""

import json
import re
from contextlib import nullcontext
from functools import reduce

import pytest
import yaml
from ansible.parsing.dataloader import DataLoader

from ansible_collections.gpufleet.stack.plugins.plugin_utils._components.device_plugin import configs
from ansible_collections.gpufleet.stack.plugins.plugin_utils._importing import fields, output, parsing, reading
from ansible_collections.gpufleet.stack.plugins.plugin_utils._importing.model import BadInput
from ansible_collections.gpufleet.stack.plugins.plugin_utils._importing.translation import translate
from ansible_collections.gpufleet.stack.plugins.plugin_utils._stages.import_operator import save
from lab.layout import CHECKOUT
from tests import gpucluster
from tests.builders import settings
from tests.harness import play
from tests.importing import DRA_CHART, SECRET, Cluster, Imported, config_map, node, resource

TEMPLATES = [gpucluster.AWKWARD, "{{ 6 * 7 }}", "{% if 1 %}x{% endif %}", "a{# b #}", "#jinja2:trim_blocks:1\nx\n\n"]
SLICES = "version: v1\nsharing:\n  timeSlicing:\n    resources:\n    - {name: nvidia.com/gpu, replicas: 4}\n"
COUNTERS = "DCGM_FI_DEV_GPU_TEMP, gauge, Heat."


def split(name, config, model="NVIDIA-A100-SXM4-80GB"):
    return node(name, **{"mig.config": config, "gpu.product": model})


LAYOUTS = """
halves:
- {devices: [0, 1], mig-enabled: true, mig-devices: {3g.40gb: 2}}
- {devices: [2], mig-enabled: false}
by-model:
- {device-filter: ["0x20B010DE"], devices: all, mig-enabled: true, mig-devices: {1g.5gb: 7}}
"""
PARTED = yaml.safe_dump({"version": "v1", "mig-configs": yaml.safe_load(LAYOUTS)})
HALVES = [{"gpus": [0, 1], "profiles": {"3g.40gb": 2}}, {"gpus": [2], "profiles": {}}]
MIXED = {"mig": {"strategy": "mixed"}}
VALUES = {
    "driver": {"version": "580.178.04", "kernelModuleType": "open", "rdma": {"enabled": True}},
    "toolkit": {"version": "v1.20.0-ubuntu20.04", "env": [gpucluster.env("TOKEN", SECRET)]},
    "devicePlugin": {"config": {"create": True, "name": "c", "default": "any", "data": {"any": SLICES, "b": "x"}}},
    "dcgmExporter": {"env": [gpucluster.env("A", "🚀")], "serviceMonitor": {"enabled": False, "interval": "5s"}},
    "daemonsets": {"podSecurityContext": {"runAsNonRoot": False}},
    "gds": {"enabled": True},
}
POLICY = resource("ClusterPolicy", "p", driver={"version": "580.178.04"}, mig={"strategy": "mixed"})
POOL = resource("NVIDIADriver", "new", version="595", nodeSelector={"pool": "new"}, usePrecompiled=True)


@pytest.fixture
def read(tmp_path):
    def from_file(content):
        path = tmp_path / "input"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return reading.from_path(path, tmp_path / "output.yml")

    return from_file


def test_the_import_and_the_docs_have_the_same_table():
    rows = re.findall(r"^\| `(.+?)` \| `(.+?)`", (CHECKOUT / "docs/gpucluster.md").read_text(), re.M)
    assert dict(rows) == fields.WITH_DRA


def test_each_gpucluster_field_reaches_its_object():
    spec = {}
    for field, _, value, *_ in gpucluster.FIELDS:
        *blocks, key = field.split(".")
        if key == "healthcheck":
            value = {"port": value} if value > 0 else {"enabled": False}
        elif key == "env":
            value = [gpucluster.env(*pair) for pair in value.items()]
        elif key in ("interval", "scrapeTimeout"):
            value = {60: "1m", 20: "20s"}[value]
        reduce(lambda block, name: block.setdefault(name, {}), blocks, spec)[key] = value
    imported = Imported([resource("GPUCluster", "gpu-cluster", **spec)])
    assert gpucluster.missing(imported.objects) == []
    assert "No counterpart" not in imported.text


@pytest.mark.parametrize(
    ("documents", "on"),
    [
        ([{}], "driver toolkit device_plugin dcgm_exporter"),
        ([{"driver": {"enabled": False}, "toolkit": {"enabled": "no"}}], "device_plugin dcgm_exporter"),
        ([DRA_CHART], "dra dcgm_exporter"),
        ([DRA_CHART | {"driver": {"nvidiaDriverCRD": {"enabled": True}}}], "driver dra dcgm_exporter"),
        ([POLICY], "driver toolkit device_plugin dcgm dcgm_exporter"),
        ([resource("GPUCluster", "g")], "dra"),
        ([resource("GPUCluster", "g", dcgmExporter={}, dcgm={}), POOL], "driver dra dcgm_exporter"),
        ([POOL], "driver toolkit dra dcgm_exporter"),
    ],
)
def test_what_is_left_out_gets_the_operators_default(documents, on):
    imported = Imported(documents)
    assert imported.on == set(on.split())
    assert any(item["kind"] == "DaemonSet" for item in imported.objects)


def test_compute_domains_are_on_only_with_their_block():
    documents = ([resource("GPUCluster", "g", draDriver=block)] for block in ({}, {"computeDomains": {}}))
    assert [Imported(each)["dra_compute_domains_enabled"] for each in (*documents, [DRA_CHART])] == [False, True, True]


def test_helm_values():
    imported = Imported([{"driver": {"version": "570.1", "env": [{"name": "X"}]}}, VALUES])
    pool = {"name": "default", "default": True, "version": "580.178.04", "flavor": "open", "peermem_enabled": True}
    assert imported["driver_pools"] == [pool]
    assert imported["toolkit_version"] == "1.20.0"
    assert (imported["device_plugin_sharing"], imported["device_plugin_replicas"]) == ("time_slicing", 4)
    assert imported["dcgm_exporter_service_monitor_scrape_timeout"] == 5
    assert imported.text.endswith("in Helm values:\n# - driver.env: X\n# - toolkit.env: TOKEN\n")


def test_each_driver_becomes_a_pool():
    assert Imported([POOL, POLICY])["driver_pools"] == [
        {"name": "default", "default": True, "version": "580.178.04"},
        {"name": "new", "node_selector": {"pool": "new"}, "branch": "595"},
    ]
    policy = {"maxParallelUpgrades": 3, "maxUnavailable": "10%", "podDeletion": {"force": True}}
    default = resource("NVIDIADriver", "rest", default=True, version="sha256:00", upgradePolicy=policy)
    imported = Imported([POLICY, POOL, default, resource("NVIDIADriver", "grid", driverType="vgpu")])
    assert [pool["name"] for pool in imported["driver_pools"]] == ["rest", "new"]
    rollout = [imported[f"rollout_{name}"] for name in ("initial_batch", "max_unavailable", "evict_unmanaged")]
    assert rollout == [3, "10%", True]
    assert "nvidia_rollout_busy_nodes" not in imported.variables
    for words in ("grid gives no pool", "version names no release", "- driver.version", "- usePrecompiled"):
        assert words in imported.said


def test_the_oldest_gpucluster_counts_and_may_have_the_earlier_shape():
    paths = {"rootFS": "/host", "driverInstallDir": "/run/nvidia/driver"}
    plugin = {"gpus": {"kubeletPlugin": {"healthcheckPort": 7000}}}
    old = resource("GPUCluster", "z", "2026-01-01T00:00:00Z", draDriver=plugin, hostPaths=paths)
    kyverno = POLICY | {"apiVersion": "kyverno.io/v1"}
    imported = Imported(
        [resource("GPUCluster", "a"), resource("GPUCluster", "b", "2026-02-01T00:00:00Z"), old, kyverno]
    )
    values = [imported[name] for name in ("dra_gpus_healthcheck_port", "cluster_host_root", "driver_root")]
    assert values == [7000, "/host", "/"]
    assert re.findall(r"Ignored: (.*?):", imported.said) == ["ClusterPolicy p", "GPUCluster b", "GPUCluster a"]
    assert "Ignored: GPUCluster z: ClusterPolicy p takes precedence" in Imported([old, POLICY]).said


def test_config_maps_are_read_or_asked_for():
    exporter = {"config": {"name": "m"}, "env": [gpucluster.env("DCGM_EXPORTER_COLLECTORS", "/theirs.csv")]}
    policy = resource(
        "ClusterPolicy", "p", devicePlugin={"config": {"name": "c", "default": "any"}}, dcgmExporter=exporter
    )
    alone = Imported([policy])
    assert "any GPU sharing is lost" in alone.said
    assert "nvidia_dcgm_exporter_config_map names objects that you must copy" in alone.said
    whole = Imported([policy, config_map("c", any=SLICES), config_map("m", **{"dcgm-metrics.csv": COUNTERS})])
    assert (whole["device_plugin_replicas"], whole["dcgm_exporter_counters"]) == (4, COUNTERS)
    assert whole["dcgm_exporter_env"] == []
    uneven = config_map("c", any=SLICES + "    - {name: nvidia.com/mig-1g.10gb, replicas: 2}\n")
    assert "no GPU is shared" in Imported([policy, uneven]).said


def test_the_nodes_labels_choose_the_sharing():
    policy = resource("ClusterPolicy", "p", devicePlugin={"config": {"name": "c", "default": "plain"}})
    given = [
        policy,
        config_map("c", plain="version: v1", sliced=SLICES),
        node("a", **{"device-plugin.config": "sliced"}),
    ]
    assert Imported(given)["device_plugin_replicas"] == 4
    mixed = Imported([*given, node("b")])
    assert "nvidia_device_plugin_sharing" not in mixed.variables
    assert sharing_on_nodes(mixed, "sliced", "plain", "") == [("time_slicing", 4), ("none", 2), ("none", 2)]


def sharing_on_nodes(imported, *labels):
    """Return what a Node with each of these labels gets from the imported settings."""
    on_nodes = (configs.chosen(settings(**imported.variables), {configs.LABEL: label}) for label in labels)
    return [(each.nvidia_device_plugin_sharing, each.nvidia_device_plugin_replicas) for each in on_nodes]


def test_another_entry_inherits_no_sharing_from_the_default():
    policy = resource("ClusterPolicy", "p", devicePlugin={"config": {"name": "c", "default": "sliced"}})
    imported = Imported([policy, config_map("c", plain="version: v1", sliced=SLICES)])
    assert sharing_on_nodes(imported, "", "sliced", "plain") == [("time_slicing", 4), ("time_slicing", 4), ("none", 2)]


def test_an_entry_that_cannot_be_read_stops_the_import_only_if_a_node_has_it():
    policy = resource("ClusterPolicy", "p", devicePlugin={"config": {"name": "c", "default": "sliced"}})
    given = [policy, config_map("c", broken="x", sliced=SLICES), node("a")]
    assert "Ignored: The entry broken" in Imported(given).said
    with pytest.raises(BadInput, match="broken"):
        Imported([*given, node("b", **{"device-plugin.config": "broken"})])


def with_plugin_file(text, entry="one", **config):
    return {"config": {"create": True, "name": "c", "data": {entry: text}, **config}}


@pytest.mark.parametrize("entry", ["only", "default"])
def test_an_entry_that_is_not_the_default_holds_only_where_a_label_says(entry):
    chart = {"devicePlugin": with_plugin_file(SLICES, entry)}
    shared = node("dev", **{"device-plugin.config": entry})
    for nodes in ([], [shared, node("train")]):
        assert sharing_on_nodes(Imported([chart, *nodes]), entry, "") == [("time_slicing", 4), ("none", 2)]
    assert "nvidia_device_plugin_sharing" not in Imported([chart, node("train")]).variables
    assert Imported([chart, shared])["device_plugin_sharing"] == "time_slicing"


def test_the_plugins_environment_beats_mig_strategy_and_that_beats_its_file():
    def strategy(document):
        return settings(**Imported([document]).variables).nvidia_device_plugin_mig_strategy

    plugin = with_plugin_file("flags: {migStrategy: none}", default="one")
    assert strategy(MIXED | {"devicePlugin": plugin}) == "mixed"
    assert strategy({"devicePlugin": plugin}) == "single"
    assert strategy({"mig": {"strategy": ""}, "devicePlugin": plugin}) == "none"
    assert strategy(resource("ClusterPolicy", "p", devicePlugin=plugin)) == "none"
    imported = Imported(
        [{"mig": {"strategy": "none"}, "devicePlugin": {"env": [gpucluster.env("MIG_STRATEGY", "mixed")]}}]
    )
    assert (imported["device_plugin_mig_strategy"], imported["device_plugin_env"]) == ("mixed", [])


def test_sharing_is_read_as_the_plugin_reads_it():
    text = SLICES + "  mps:\n    failRequestsGreaterThanOne: false\n"
    text += "    resources: [{name: gpu, replicas: 2, devices: [0], rename: half}]\n"
    imported = Imported([{"devicePlugin": with_plugin_file(text, default="one")}])
    values = [imported[f"device_plugin_{name}"] for name in ("sharing", "replicas", "shared_names")]
    assert values == ["mps", 2, ["nvidia.com/gpu"]]
    assert re.findall(r"Ignored: (\w+) in", imported.said) == ["devices", "rename"]
    assert "lets a pod have several MPS replicas" in imported.said


@pytest.mark.parametrize(
    "sign",
    [
        {"licensingConfig": {"secretName": "licence"}},
        {"licensingConfig": {"configMapName": "licence"}},
        {"licensingConfig": {"name": "licence"}},
        {"image": "vgpu-guest-driver"},
        {"version": "580.95.05-grid"},
    ],
)
def test_a_vgpu_guests_driver_gives_no_pool(sign):
    driver = {"version": "580.95.05"} | sign
    for document in (
        {"driver": driver},
        resource("ClusterPolicy", "p", driver=driver),
        resource("NVIDIADriver", "d", **driver),
    ):
        imported = Imported([document])
        assert (imported["driver_enabled"], "nvidia_driver_pools" in imported.variables) == (False, False)
        assert re.search("To do: .* gives no pool", imported.said)


def test_the_charts_empty_licence_is_no_sign_of_vgpu():
    driver = {"licensingConfig": {"secretName": "", "nlsEnabled": True}, "repository": "example.com/grid"}
    assert Imported([{"driver": driver}])["driver_enabled"]


@pytest.mark.parametrize(
    ("line", "is_taken"),
    [
        ("dcgm_power_usage, gauge, Watts.", True),
        ("dcgm_fi_prof_sm_active,gauge,", True),
        (COUNTERS, True),  # twice
        ('DCGM_FI_DEV_FB_USED, gauge,"Memory, as ""used""."', True),
        ("dcgm_fi_dev_fb_used, gauge, Memory.", False),
        ('DCGM_FI_DEV_FB_USED, gauge, "Memory"', False),
        ('DCGM_FI_DEV_FB_USED, gauge, 5"', False),
        ("DCGM_FI_DEV_FB_USED,\tgauge, Memory.", False),
    ],
)
def test_counters_are_taken_if_the_exporter_takes_them(line, is_taken):
    text = f"{COUNTERS}\n{line}"
    imported = Imported([{"dcgmExporter": {"config": {"create": True, "name": "m", "data": text}}}])
    assert imported.variables.get("nvidia_dcgm_exporter_counters") == (text if is_taken else None)


def test_counters_that_the_exporter_fetched_itself():
    chart = {"dcgmExporter": {"env": [gpucluster.env("DCGM_EXPORTER_CONFIGMAP_DATA", "operator:m")]}}
    imported = Imported([chart, config_map("m", metrics=COUNTERS)])
    assert (imported["dcgm_exporter_counters"], imported["dcgm_exporter_env"]) == (COUNTERS, [])
    assert "its counters are lost" in Imported([chart]).said


def test_the_charts_extra_objects_count():
    extra = [config_map("c", any=SLICES), yaml.safe_dump(POOL), "kind: {{ .Values.kind }}"]
    imported = Imported([{"devicePlugin": {"config": {"name": "c", "default": "any"}}, "extraObjects": extra}])
    assert imported["device_plugin_replicas"] == 4
    assert [pool["name"] for pool in imported["driver_pools"]] == ["default", "new"]
    assert "a template in extraObjects is left out" in imported.said


def test_module_options_go_to_their_pool():
    files = {
        "nvidia.conf": '# why\r\nNVreg_A=0\r\nNVreg_B="x=1; y=2"\n',
        "nvidia-uvm.conf": "uvm_disable_hmm=1",
        "x": "y",
    }
    policy = resource("ClusterPolicy", "p", driver={"version": "580", "kernelModuleConfig": {"name": "k"}})
    pool = resource("NVIDIADriver", "new", version="595", nodeSelector={"a": "b"}, kernelModuleConfig={"name": "gone"})
    imported = Imported([policy, pool, config_map("k", **files)])
    options = {"NVreg_A": "0", "NVreg_B": '"x=1; y=2"', "nvidia_uvm.uvm_disable_hmm": "1"}
    assert [each.get("module_options") for each in imported["driver_pools"]] == [options, None]
    assert "NVIDIADriver new: the ConfigMap of kernelModuleConfig is not in the input" in imported.said
    assert "in ConfigMap k:\n# - data.x\n" in imported.text
    with pytest.raises(BadInput, match=r"ConfigMap k: data\.nvidia\.conf must hold only options"):
        translate([policy, config_map("k", **{"nvidia.conf": "options nvidia NVreg_A=0"})])


@pytest.mark.parametrize(
    "documents",
    [
        [MIXED | {"migManager": {"config": {"create": True, "name": "m", "data": {"config.yaml": PARTED}}}}],
        [MIXED | {"migManager": {"config": {"create": True, "name": "m", "data": LAYOUTS}}}],
        [
            resource("ClusterPolicy", "p", migManager={"config": {"name": "m"}}, **MIXED),
            config_map("m", **{"config.yaml": PARTED}),
        ],
    ],
)
def test_a_mig_layout_is_set_if_every_node_has_it_and_proposed_otherwise(documents):
    everywhere = Imported([*documents, split("a", "halves"), split("b", "halves")])
    assert (everywhere["mig_enabled"], everywhere["mig_layout"]) == (True, HALVES)
    assert "Ignored: MIG configuration by-model: it depends on the GPU's model" in everywhere.said
    assert "No counterpart" not in everywhere.text
    for nodes, title in (([split("a", "halves"), node("b")], "for a"), ([], "which no Node in the input has")):
        imported = Imported([*documents, *nodes])
        assert "nvidia_mig_enabled" not in imported.variables
        assert "nvidia.com/mig.config" in imported.said
        comments = imported.text.partition(f"# MIG configuration halves, {title}:\n")[2].partition("\n\n")[0]
        proposed = yaml.safe_load(re.sub("(?m)^# ", "", comments))
        assert proposed == {"nvidia_mig_enabled": True, "nvidia_mig_layout": HALVES}
        assert settings(**imported.variables, **proposed).wants("nvidia_mig")


@pytest.mark.parametrize(
    ("config", "model", "profiles"),
    [
        ("all-1g.10gb", "NVIDIA-H100-80GB-HBM3", {"1g.10gb": 7}),
        ("all-1g.10gb", "NVIDIA-A100-SXM4-40GB-MIG-1g.10gb", {"1g.10gb": 4}),
        ("all-1g.5gb.me", "", {"1g.5gb+me": 1}),
        ("all-3g.71gb", "NVIDIA-H200", {"3g.71gb": 2}),
        ("all-1g.10gb", "", None),
        ("all-1g.10gb", "NVIDIA-H100-PCIe", {"1g.10gb": 7}),
        ("all-1g.10gb", "NVIDIA-H800-MIG-1g.10gb-SHARED", {"1g.10gb": 7}),
        ("all-1g.10gb", "A100-PCIE-40GB", {"1g.10gb": 4}),
        ("all-1g.10gb", "NVIDIA-X1-80GB", {"1g.10gb": 7}),
        ("all-1g.35gb", "NVIDIA-H200-NVL", {"1g.35gb": 4}),
        ("all-1g.35gb", "NVIDIA-GB300", {"1g.35gb": 7}),
        ("all-2g.12gb", "NVIDIA-A30", {"2g.12gb": 2}),
        ("all-1g.24gb.gfx", "NVIDIA-RTX-PRO-6000-Blackwell-Server-Edition", {"1g.24gb+gfx": 4}),
        ("all-1g.24gb-me", "", {"1g.24gb-me": 4}),
        ("all-2g.48gb.me.all", "", {"2g.48gb+me.all": 1}),
        ("all-balanced", "NVIDIA-H200", {"1g.18gb": 2, "2g.35gb": 1, "3g.71gb": 1}),
        ("all-balanced", "NVIDIA-A30", {"1g.6gb": 2, "2g.12gb": 1}),
        ("all-balanced", "", None),
        ("all-1g.5gb", "NVIDIA-H100-NVL", None),
        ("all-enabled", "NVIDIA-H200", None),
    ],
)
def test_the_operators_own_mig_configurations(config, model, profiles):
    imported = Imported([{}, split("a", config, model)])
    assert imported.variables.get("nvidia_mig_layout") == (profiles and [{"gpus": "all", "profiles": profiles}])
    assert (f"To do: The MIG configuration {config} of a" in imported.said) == (not profiles)


def with_layouts(text):
    return MIXED | {"migManager": {"config": {"create": True, "name": "m", "data": text}}}


def test_a_device_filter_is_held_against_the_nodes_model():
    chart = with_layouts("""
    small:
    - {device-filter: 0x20b010de, devices: all, mig-enabled: true, mig-devices: {1g.5gb: 7}}
    - {device-filter: ["0x233010DE", "0x233110DE"], devices: all, mig-enabled: true, mig-devices: {1g.10gb: 7}}
    - {device-filter: "0x233510DE:0x18BE10DE", devices: all, mig-enabled: true, mig-devices: {1g.18gb: 7}}
    """)
    hoppers = [split("a", "small", "NVIDIA-H100-PCIe"), split("b", "small", "NVIDIA-H100-80GB-HBM3")]
    assert Imported([chart, *hoppers])["mig_layout"] == [{"gpus": "all", "profiles": {"1g.10gb": 7}}]
    assert Imported([chart, split("a", "small", "A100-SXM4-40GB")])["mig_layout"][0]["profiles"] == {"1g.5gb": 7}
    assert "nvidia_mig_layout" not in Imported([chart, split("a", "small", "Tesla-T4")]).variables
    assert "depends on the GPU's subsystem ID" in Imported([chart, split("a", "small", "NVIDIA-H200")]).said


def test_the_last_mig_entry_for_a_gpu_wins():
    chart = with_layouts("""
    layered:
    - {devices: [7], mig-enabled: true, mig-devices: {7g.80gb: 1}}
    - {devices: all, mig-enabled: true, mig-devices: {1g.10gb: 7}}
    - {devices: [0, 1, 2], mig-enabled: true, mig-devices: {3g.40gb: 2}}
    - {devices: [2], mig-enabled: false}
    """)
    rest = {"gpus": "all", "profiles": {"1g.10gb": 7}}
    assert Imported([chart, split("a", "layered")])["mig_layout"] == [rest, *HALVES]


def test_a_default_mig_configuration_splits_no_node():
    imported = Imported([MIXED | {"migManager": {"config": {"default": "all-3g.40gb"}}}, node("a")])
    assert "nvidia_mig_enabled" not in imported.variables
    assert "- migManager.config.default" in imported.said


def test_nodes_without_mig_change_nothing():
    assert Imported([{}, split("a", "all-disabled"), node("b")]).text == Imported([{}]).text


def test_the_operators_defaults_that_differ_from_ours():
    chart = Imported([{}])
    assert (chart["rollout_drain_timeout"], chart["daemonsets_max_unavailable"]) == (300, "1")
    assert [entry["key"] for entry in chart["daemonsets_tolerations"]] == ["nvidia.com/gpu"]
    assert "nvidia_daemonsets_tolerations" not in Imported([{"daemonsets": {"tolerations": []}}]).variables


def test_an_image_keeps_its_version_and_one_without_is_pointed_out_where_a_newer_matters():
    def unnamed(values):
        return re.findall(r"To do: No version is given for nvidia_(\w+),", Imported([values]).said)

    assert unnamed({}) == ["dcgm_exporter"]
    mirrored = {"repository": "mirror.example.com/nvidia"}
    assert unnamed({"devicePlugin": mirrored, "dcgm": mirrored, "dcgmExporter": {"enabled": False}}) == [
        "device_plugin"
    ]
    pinned = {"dcgmExporter": {"version": "4.6.0-4.8.3-distroless"}}
    assert unnamed(pinned) == []
    assert [name for name in Imported([pinned]).variables if name.endswith("_version")] == [
        "nvidia_dcgm_exporter_version"
    ]


def test_what_would_get_more_than_under_the_operator_is_pointed_out():
    assert (
        "always hands out GPUs" in Imported([resource("GPUCluster", "g", draDriver={"gpus": {"enabled": False}})]).said
    )
    by_objects = resource("ClusterPolicy", "p", driver={"useNvidiaDriverCRD": True})
    assert "Here it gets the default pool's" in Imported([by_objects, POOL]).said


def test_what_would_break_a_node_here_is_pointed_out():
    env = [gpucluster.env("DEVICE_LIST_STRATEGY", "envvar"), gpucluster.env("DEVICE_ID_STRATEGY", "index")]
    sandbox = {"enabled": True, "defaultWorkload": "vm-passthrough"}
    imported = Imported([{"devicePlugin": {"env": env}, "sandboxWorkloads": sandbox}])
    assert imported["device_plugin_env"] == env[1:]
    assert "Ignored: DEVICE_LIST_STRATEGY" in imported.said
    assert "Set nvidia_workload_type" in imported.said


def test_the_charts_own_labels_do_not_cost_the_users_theirs():
    chart = {"helm.sh/chart": "gpu-operator-v26.7.0", "app.kubernetes.io/managed-by": "gpu-operator"}
    imported = Imported([resource("ClusterPolicy", "p", daemonsets={"labels": chart | {"team": "vision"}})])
    assert imported["daemonsets_labels"] == {"team": "vision"}
    assert re.findall(r"Ignored: (\S+) in", imported.said) == list(chart)
    plain = Imported([resource("ClusterPolicy", "p", daemonsets={"labels": chart})])
    assert "nvidia_daemonsets_labels" not in plain.variables
    assert "labels is left out" not in plain.said


def test_a_switch_that_gives_no_variable_leaves_a_trace():
    assert "sandboxWorkloads" not in Imported([{"sandboxWorkloads": {"enabled": False}}]).said
    assert "autoUpgrade is false" in Imported([POLICY]).said
    assert "autoUpgrade is false" in Imported([{"driver": {"upgradePolicy": {"autoUpgrade": False}}}]).said


def test_a_selector_on_a_label_that_goes_with_the_operator_is_pointed_out():
    selector = {"feature.node.kubernetes.io/system-os_release.ID": "ubuntu", "nvidia.com/gpu.product": "NVIDIA-L4"}
    said = Imported([resource("NVIDIADriver", "l4", version="580", nodeSelector=selector)]).said
    assert re.findall(r"To do: NVIDIADriver l4 selects on (\S+),", said) == list(selector)[:1]


def test_a_value_that_we_refuse_is_reported_and_no_secret_is_shown():
    dra = {"repository": f"me:{SECRET}@example.com", "featureGates": {"DynamicMIG": True, "MPSSupport": True}}
    dcgm = {"env": [f"TOKEN={SECRET}"], "args": {"a": SECRET}, "password": SECRET, "version": "v9"}
    secret = {"kind": "Secret", "metadata": {"name": "s"}, "stringData": {"a": SECRET}}
    imported = Imported([resource("GPUCluster", "g", draDriver=dra, dcgm=dcgm), secret])
    left_out = re.findall(r"To do: GPUCluster g: (\S+) is left out", imported.said)
    assert left_out == ["draDriver.repository", "draDriver.featureGates", "dcgm.env", "dcgm.args"]
    assert imported["dcgm_version"] == "v9"
    assert SECRET not in imported.text + imported.said


@pytest.mark.parametrize("line_break", ["\n", "\r", "\x85", "\u2028", "\u2029", "\x00\x1b\n"])
def test_nothing_breaks_out_of_a_comment(line_break):
    name = f"x{line_break}ansible_user: mallory"
    imported = Imported([resource("GPUCluster", name, **{name: 1}), {"kind": name}])
    assert imported.variables == Imported([resource("GPUCluster", "g")]).variables


def test_imported_text_stays_text():
    texts = [*TEMPLATES, "true", "1.10", "~", "a\n...\n---\nb: c\n\n", "x " * 200, "\u2028\x85"]
    assert Imported([{"dcgm": {"args": texts}}])["dcgm_args"] == texts


CLEAN = yaml.safe_dump(VALUES, allow_unicode=True)
VARIANTS = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "bom": f"\ufeff{CLEAN}",
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "quoted": CLEAN.replace(": true", ': "True"').replace(": false", ": 'off'"),
    "empty keys": CLEAN.replace("driver:\n", "driver:\n  enabled:\n  image: ''\n") + "dcgm:\ngfd:\n  env: []\n---\n",
    "helm get values": f"USER-SUPPLIED VALUES:\n{CLEAN}",
    "json": "\ufeff" + json.dumps(VALUES, indent="\t"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_files_as_people_save_them(read, variant):
    assert output.as_text(translate(read(VARIANTS[variant]))) == output.as_text(translate([VALUES]))


def test_documents_lists_and_directories(read, tmp_path):
    listing = {"apiVersion": "v1", "kind": "List", "items": [POLICY, POOL]}
    for text in (yaml.safe_dump_all([POLICY, POOL]), yaml.safe_dump(listing), json.dumps(listing)):
        assert read(text) == [POLICY, POOL]
    for name, document in {"a.json": POLICY, "b.YAML": POOL, "output.yml": {"nvidia_dra_enabled": False}}.items():
        (tmp_path / name).write_text(json.dumps(document))
    assert reading.from_path(tmp_path, tmp_path / "output.yml") == [POLICY, POOL]
    with pytest.raises(BadInput, match="is no file"):
        reading.from_path(tmp_path / "missing.yml", tmp_path / "output.yml")
    with pytest.raises(BadInput, match="must differ"):
        reading.from_path(tmp_path / "a.json", tmp_path / "a.json")


def aliases(levels, width):
    return "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * width}]\n" for n in range(levels))


REFUSED = {
    "holds no YAML or JSON document": "# nothing\n",
    "neither Helm values nor": SECRET,
    "no key of the GPU Operator's chart": f"password: {SECRET}",
    "has no Helm values, ClusterPolicy, .* only 'Pod'": "kind: Pod",
    "a spec but no kind": "spec: {driver: {}}",
    "driver is outside spec": "kind: ClusterPolicy\nspec:\ndriver: {enabled: false}",
    "line 2: this is not YAML": f"driver:\n\tpassword: {SECRET}",
    "control character": f"driver: {SECRET}\0",
    "not text in UTF-8": b"driver: \xe9",
    "ansible-vault": "$ANSIBLE_VAULT;1.1;AES256\n00",
    "line 2: this key is there twice": "driver: {}\ndriver: {}",
    "starts with !": f"driver: !{SECRET}",
    "refers to itself or to nothing": f"driver: &{SECRET} [*{SECRET}]",
    "driver.enabled must be true or false": "driver: {enabled: flase}",
    "driver must be a mapping": f"driver: {SECRET}",
    "driver.version was read as a number": "driver: {version: 580.10}",
    "dcgm.version has a value that was not read as text": "dcgm: {version: 4.10}",
    "dcgm.resources has text where": f"dcgm: {{resources: {{limits: {json.dumps(aliases(12, 9))}}}}}",
    "must be true, not both": "gpuCluster: {deployCR: true}",
    "may have one default": yaml.safe_dump_all(resource("NVIDIADriver", name, default=True) for name in "ab"),
    "limit of 4 MiB.$": "#" * (parsing.MAX_BYTES + 1),
    "limit of 4 MiB, with aliases": f"a: &a {'x' * 100_000}\nb: [{'*a,' * 50}]",
    "line 1: the nesting is over the limit of 64 levels": "[" * 1_000_000,
    "line 64: the nesting": aliases(70, 1),
    "limit of 100,000 keys and values": aliases(12, 9),
}


@pytest.mark.parametrize("words", REFUSED)
def test_bad_input_is_refused_with_its_cause(read, words):
    with pytest.raises(BadInput, match=words) as refusal:
        translate(read(REFUSED[words]))
    assert SECRET not in str(refusal.value)


def test_the_cluster_gives_the_objects_their_config_maps_and_the_gpu_nodes():
    policy = resource("ClusterPolicy", "p", devicePlugin={"config": {"name": "c"}}) | {"status": {"namespace": "op"}}
    cluster = Cluster(policy, POOL, config_map("c", any=SLICES), node("a"))
    assert reading.from_cluster(cluster) == list(cluster.objects)
    nodes = ("", {"label_selector": "nvidia.com/gpu.present=true"})
    assert cluster.asked[-2:] == [("op", {"field_selector": "metadata.name=c"}), nodes]
    pool = resource("NVIDIADriver", "d", kernelModuleConfig={"name": "k"}) | {"status": {"namespace": "op"}}
    cluster = Cluster(pool, config_map("k"))
    assert reading.from_cluster(cluster) == list(cluster.objects)
    with pytest.raises(BadInput, match="has no ClusterPolicy"):
        reading.from_cluster(Cluster())


def test_a_file_is_replaced_only_on_request_and_never_in_check_mode(tmp_path):
    path = tmp_path / "group_vars/gpu_nodes.yml"
    assert save(path, "a", overwrite=False, check_mode=True)
    assert list(tmp_path.iterdir()) == []
    assert [save(path, "a", overwrite=False, check_mode=False) for _ in range(2)] == [True, False]
    for check_mode in (True, False):
        with pytest.raises(BadInput, match="nvidia_import_overwrite"):
            save(path, "b", overwrite=False, check_mode=check_mode)
    assert save(path, "b", overwrite=True, check_mode=True)
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("a", 0o600)
    assert save(path, "b", overwrite=True, check_mode=False)
    assert path.read_text() == "b"
    with pytest.raises(BadInput, match="no regular file"):
        save(tmp_path, "b", overwrite=True, check_mode=False)


@pytest.mark.parametrize(
    ("there", "written", "clashes"),
    [
        ("gpu_nodes.yml", "gpu_nodes/imported.yml", True),
        ("gpu_nodes/main.yml", "gpu_nodes.yml", True),
        ("gpu_nodes.yaml", "gpu_nodes.yml", True),
        ("gpu_nodes/main.yml", "gpu_nodes/imported.yml", False),
    ],
)
def test_no_file_is_written_that_would_hide_the_groups_variables_or_be_hidden(there, written, clashes, tmp_path):
    there, written = tmp_path / "group_vars" / there, tmp_path / "group_vars" / written
    there.parent.mkdir(parents=True)
    there.touch()
    with pytest.raises(BadInput, match="would read only one of") if clashes else nullcontext():
        save(written, "a", overwrite=True, check_mode=False)
    assert written.exists() != clashes
    written.parent.mkdir(exist_ok=True)
    written.touch()
    assert len(DataLoader().find_vars_files(str(tmp_path / "group_vars"), "gpu_nodes")) == (1 if clashes else 2)


def test_the_playbook_writes_group_vars_that_render_takes(tmp_path):
    source, inventory, objects = tmp_path / "values.yml", tmp_path / "inventory", tmp_path / "objects.yml"
    source.write_text(yaml.safe_dump(VALUES | {"dcgmExporter": {"args": [*TEMPLATES, SECRET]}}))
    paths = {"nvidia_import_path": str(source), "nvidia_import_output": str(inventory / "group_vars/gpu_nodes.yml")}
    run = play("import_operator", "-vvv", "--diff", inventory=None, **paths).succeeded()
    assert run.changed == 1
    assert "Settings with no counterpart" in run.output
    assert SECRET not in run.output
    (inventory / "hosts").write_text("[gpu_nodes]\ngpu1.invalid\n")
    play("render", inventory=inventory, nvidia_render_path=str(objects)).succeeded()
    pods = [item["spec"]["template"]["spec"] for item in yaml.safe_load_all(objects.read_text()) if is_exporter(item)]
    assert [pod["containers"][0]["args"] for pod in pods] == [[*TEMPLATES, SECRET]]


def test_an_inventory_that_ansible_cannot_read_does_not_pass_for_none(tmp_path):
    inventory, source, written = tmp_path / "hosts.ini", tmp_path / "values.yml", tmp_path / "imported.yml"
    inventory.write_text("\ufeff[gpu_nodes]\ngpu1.invalid\n")
    source.write_text("{}")
    run = play(
        "import_operator", inventory=inventory, nvidia_import_path=str(source), nvidia_import_output=str(written)
    )
    assert run.code != 0
    assert "saved with a BOM" in run.output
    assert not written.exists()


KINDS = {
    "policy.yml": (yaml.safe_dump_all([POLICY, split("a", "all-3g.40gb")]), "device-plugin"),
    "gpucluster.json": (json.dumps(resource("GPUCluster", "g", dcgm={"enabled": True})), "dcgm"),
    "drivers.yml": (yaml.safe_dump({"kind": "List", "items": [POOL]}), "dra-driver"),
}


@pytest.mark.parametrize("name", KINDS)
def test_render_takes_what_each_kind_of_object_gives(name, read, tmp_path):
    text, workload = KINDS[name]
    variables, objects = tmp_path / "imported.yml", tmp_path / "objects.yml"
    variables.write_text(output.as_text(translate(read(text))))
    play("render", f"-e @{variables}", inventory=None, nvidia_render_path=str(objects)).succeeded()
    rendered = yaml.safe_load_all(objects.read_text())
    assert any(item["kind"] == "DaemonSet" and workload in item["metadata"]["name"] for item in rendered)


def is_exporter(item):
    return item["kind"] == "DaemonSet" and "exporter" in item["metadata"]["name"]
