"""The settings and plans of nodes for virtual machines, and which pods are guests."""

import json
from dataclasses import replace

import pytest

from ansible_collections.gpufleet.stack.plugins.module_utils._gpu import _vfio
from ansible_collections.gpufleet.stack.plugins.module_utils._system._files import checksum
from ansible_collections.gpufleet.stack.plugins.plugin_utils._components.driver import guest, own_packages
from ansible_collections.gpufleet.stack.plugins.plugin_utils._components.gds import planning as gds
from ansible_collections.gpufleet.stack.plugins.plugin_utils._components.registry import COMPONENTS
from ansible_collections.gpufleet.stack.plugins.plugin_utils._kube import operands, reading
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.cluster import Cluster, Node, Pod
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.roles import COMPONENT_ROLES
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.steps import Disruption, disruption_of
from ansible_collections.gpufleet.stack.plugins.plugin_utils._planning import check_selection
from ansible_collections.gpufleet.stack.plugins.plugin_utils._planning import host as planning
from tests.builders import H100, KERNEL, converged, faults, holder, host, labelled_cluster, plan, settings, survey

FIRST, SECOND = "0000:00:00.0", "0000:01:00.0"
PASSTHROUGH = {"nvidia_workload_type": "vm-passthrough", "nvidia_vfio_enabled": True}
MAY_REBOOT = {"nvidia_rollout_max_disruption": "reboot"}
MANAGER = "nvidia-vgpu-ubuntu-580_580.95.02_amd64.deb"
NEWER_MANAGER = "nvidia-vgpu-ubuntu-595_595.58.02_amd64.deb"
RUNNING = {"active": True, "enabled": True, "masked": False, "needs_reload": False}


def vm_host(facts=None, *, driver="", maker="intel", is_on=True, running=(), coming=(), tool="update-grub"):
    """A survey of two GPUs, each alone in its group, and both bound to `driver`."""
    facts = facts or survey(gpus=(H100, H100))
    device = {"kind": "gpu", "driver": driver, "driverctl_override": "", "group": [], "virtual_functions": 0}
    facts["gpus"] = [gpu | {"driver": driver} for gpu in facts["gpus"]]
    facts["for_vms"] = {
        "iommu": {"maker": maker, "is_on": is_on},
        "boot_loader": {"tool": tool, "running_arguments": list(running), "next_arguments": list(coming)},
        "devices": {address: dict(device) for address in (FIRST, SECOND)},
        "vgpus": {address: {"interface": "", "types": [], "vgpus": {}} for address in (FIRST, SECOND)},
        "python": "/usr/bin/python3",
    }
    return facts


def with_our_container_stack():
    return vm_host(converged(survey(gpus=(H100, H100))), driver="nvidia")


def steps(result, action):
    assert result.blockers == []
    return [step for step in result.steps if getattr(step, "action", "") == action]


def with_a_manager(record=MANAGER):
    """Each GPU has its virtual functions and four vGPUs. With no `record`, someone else has installed the manager."""
    facts, version = vm_host(driver="nvidia"), "580.95.02"
    module = {"version": version, "flavor": "proprietary"}
    facts["driver"] |= {"loaded_version": version, "library_version": version, "modules": {KERNEL: module}}
    facts["driver"]["holders"] = [holder(name="nvidia-vgpu-mgr", unit="nvidia-vgpu-mgr.service")]
    facts["services"]["nvidia-vgpu-mgr.service"] = RUNNING
    facts["packages"] |= {"nvidia-vgpu-ubuntu-580": version, "dkms": "3.2.2-1"}
    if record:
        facts["files"]["/var/lib/gpufleet/nvidia_vgpu.json"] = json.dumps({"format": 1, "package": record}) + "\n"
    for address in (FIRST, SECOND):
        facts["for_vms"]["devices"][address]["virtual_functions"] = 32
        facts["for_vms"]["vgpus"][address] = {"interface": "mdev", "types": ["L40S-12Q"], "vgpus": {"L40S-12Q": 4}}
    return facts


@pytest.fixture
def vgpu_host(tmp_path):
    (tmp_path / MANAGER).touch()
    return {
        "nvidia_workload_type": "vm-vgpu",
        "nvidia_vgpu_enabled": True,
        "nvidia_vgpu_package": str(tmp_path / MANAGER),
    }


@pytest.mark.parametrize(
    ("typed", "bound"),
    [
        ("all", [FIRST, SECOND]),
        ("0-1", [FIRST, SECOND]),
        (1, [SECOND]),
        ("[1]", [SECOND]),
        ("01:00.0", [SECOND]),
        ("00000000:01:00.0", [SECOND]),
        (f"{SECOND}, {FIRST}", [FIRST, SECOND]),
    ],
)
def test_gpus_are_named_as_people_and_nvidia_smi_write_them(typed, bound):
    (step,) = steps(plan(vm_host(), **PASSTHROUGH, nvidia_vfio_gpus=typed), "bind")
    assert step.devices == bound


@pytest.mark.parametrize(
    ("typed", "words"), [([0, FIRST], "either numbers or"), ([1080.0], "quote it"), ("first", "must be all")]
)
def test_other_names_are_refused(typed, words):
    (fault,) = faults(nvidia_vfio_enabled=True, nvidia_vfio_gpus=typed)
    assert words in fault


def test_a_gpu_that_the_host_lacks_blocks_it():
    (blocker,) = plan(vm_host(), **PASSTHROUGH, nvidia_vfio_gpus="2").blockers
    assert (blocker.reason, SECOND in blocker.message) == ("bad_vfio_devices", True)


def test_an_intel_iommu_that_is_off_takes_arguments_and_a_reboot():
    result = plan(vm_host(is_on=False), **PASSTHROUGH, **MAY_REBOOT)
    (step,) = steps(result, "kernel_arguments")
    assert (step.words, disruption_of(result.steps)) == (["intel_iommu=on", "iommu=pt"], Disruption.REBOOT)


def test_someone_elses_value_of_an_argument_stays():
    facts = vm_host(is_on=False, running=["iommu=nopt"], coming=["iommu=nopt"])
    (step,) = steps(plan(facts, **PASSTHROUGH, **MAY_REBOOT), "kernel_arguments")
    assert step.words == ["intel_iommu=on"]


@pytest.mark.parametrize("maker", ["intel", "amd", "arm"])
def test_an_iommu_that_is_on_by_itself_takes_neither(maker):
    result = plan(vm_host(maker=maker), **PASSTHROUGH)
    assert (steps(result, "kernel_arguments"), steps(result, "reboot")) == ([], [])


@pytest.mark.parametrize(
    "state",
    [{"maker": ""}, {"maker": "amd"}, {"running": ["intel_iommu=on"]}, {"coming": ["iommu=off"]}, {"tool": ""}],
    ids=str,
)
def test_a_reboot_that_could_not_help_is_not_planned(state):
    result = plan(vm_host(is_on=False, **state), **PASSTHROUGH, **MAY_REBOOT)
    assert [blocker.reason for blocker in result.blockers] == ["no_iommu"]


def test_the_roles_for_containers_make_way_only_for_a_role_of_ours():
    def removed(**variables):
        return set(filter(settings(nvidia_workload_type="vm-passthrough", **variables).removes, COMPONENT_ROLES))

    assert removed() == set()
    assert removed(nvidia_vfio_enabled=True) >= {"nvidia_driver", "nvidia_toolkit", "nvidia_dra"}
    assert "nvidia_driver" not in removed(nvidia_vfio_enabled=True, nvidia_driver_enabled=False)


def test_a_hand_over_removes_the_driver_before_it_binds_and_has_no_rollback():
    result = plan(with_our_container_stack(), labelled_cluster(), **PASSTHROUGH)

    order = [(step.role, step.action) for step in result.steps if hasattr(step, "action")]
    assert order.index(("nvidia_driver", "purge")) < order.index(("nvidia_vfio", "bind"))
    assert (result.changes_workload_type, result.needs_slot, result.rollbacks) == (True, True, {})


def test_a_hand_over_that_would_leave_our_allocator_behind_is_blocked():
    result = plan(with_our_container_stack(), labelled_cluster(), **PASSTHROUGH, nvidia_dra_enabled=False)
    assert (result.blockers[0].reason, "nvidia_dra_enabled" in result.blockers[0].fix) == ("partial_hand_over", True)


def test_a_guest_that_kubernetes_does_not_know_is_in_the_way_back():
    facts = vm_host(driver="vfio-pci") | {"guests": [holder(name="qemu-system-x86")]}
    facts["files"][_vfio.RECORD] = json.dumps({"format": 1, "devices": [FIRST, SECOND]})

    (blocker,) = plan(facts, nvidia_vfio_enabled=True).blockers

    assert (blocker.reason, "qemu-system-x86" in blocker.message) == ("busy", True)


@pytest.mark.parametrize(
    ("resource", "labels", "is_a_workload"),
    [
        ("nvidia.com/pgpu", {}, True),
        ("nvidia.com/nvswitch", {}, True),
        ("nvidia.com/GA102GL_A10", {}, True),
        ("nvidia.com/NVIDIA_A10-12Q", {}, True),
        ("nvidia.com/2330", {}, True),
        ("nvidia.com/a-name-of-ours", {"kubevirt.io": "virt-launcher"}, True),
        ("nvidia.com/hostdev", {}, False),
        ("devices.kubevirt.io/kvm", {"kubevirt.io": "virt-launcher"}, False),
    ],
)
def test_a_virtual_machines_pod_is_a_gpu_workload(resource, labels, is_a_workload):
    metadata = {"name": "vm", "namespace": "default", "uid": "u", "labels": labels}
    spec = {"nodeName": "gpu1", "containers": [{"name": "compute", "resources": {"limits": {resource: "1"}}}]}
    pod = reading.pod({"metadata": metadata, "spec": spec, "status": {"phase": "Running"}})
    assert bool(Cluster(pods={"gpu1": [pod]}).workloads("gpu1", all_kinds=False)) == is_a_workload


@pytest.mark.parametrize(
    ("enabled", "roles"),
    [
        (["vfioManager", "vgpuManager"], []),
        (["sandboxWorkloads"], []),
        (["sandboxWorkloads", "vfioManager"], ["nvidia_vfio"]),
        (["sandboxWorkloads", "vgpuManager"], ["nvidia_vgpu"]),
    ],
)
def test_an_operator_runs_its_parts_for_guests_only_if_told_to(enabled, roles):
    spec = {part: {"enabled": True} for part in enabled}
    assert [role for role in ("nvidia_vfio", "nvidia_vgpu") if COMPONENTS[role].is_run_by_operator(spec)] == roles


def test_an_operators_vgpu_manager_leaves_after_the_pods_that_use_it(monkeypatch):
    node = Node("gpu1", labels={f"nvidia.com/gpu.deploy.{name}": "true" for name in ("vgpu-manager", "cc-manager")})
    turned_off = []
    monkeypatch.setattr(operands.nodes, "get", lambda *_: node)
    monkeypatch.setattr(operands.nodes, "update", lambda _, old, change: (old, turned_off.append(change(old).labels)))
    monkeypatch.setattr(operands.cordons, "wait_until_gone", lambda *_: None)

    operands.turn_off(None, "gpu1", ["ClusterPolicy"], 1, print)

    order = [[key.rpartition(".")[2] for key in labels] for labels in turned_off]
    assert order == [["cc-manager"], ["vgpu-manager"], ["operands"]]


@pytest.mark.parametrize(
    ("name", "version"),
    [
        (MANAGER, "580.95.02"),
        ("NVIDIA-vGPU-rhel-9.6-580.95.02.x86_64.rpm", "580.95.02"),
        ("NVIDIA-vGPU-rhel-8.4-418.240.x86_64.rpm", "418.240"),
        ("NVIDIA-Linux-x86_64-550.127.06-vgpu-kvm-aie.run", "550.127.06"),
        ("nvidia-linux-grid-550-550.127.05-1.x86_64.rpm", "550.127.05"),
    ],
)
def test_the_version_is_read_from_each_of_nvidias_names(name, version):
    assert own_packages.version_in(name) == version


@pytest.mark.parametrize("name", ["manager.deb", "NVIDIA-Linux-x86_64-580.95.05-grid.run"])
def test_a_file_that_is_not_the_manager_by_its_name_is_refused(tmp_path, name):
    (tmp_path / name).touch()
    (fault,) = faults(nvidia_vgpu_enabled=True, nvidia_vgpu_package=str(tmp_path / name))
    assert "under NVIDIA's own name" in fault


@pytest.mark.parametrize(
    "typed", [{"L40S-12Q": 4}, "{nvidia l40s-12q: 4}", {"NVIDIA_L40S-12Q": "4"}, {"NVIDIA Ada L40S-12Q": 4}]
)
def test_a_bare_host_gets_dkms_the_manager_and_its_layout(vgpu_host, typed):
    result = plan(vm_host(), **vgpu_host, nvidia_vgpu_layout=typed)

    assert [step.members for step in steps(result, "packages")] == [["dkms"]]
    assert [step.name for step in steps(result, "own_package")] == [MANAGER]
    assert [step.layout for step in steps(result, "vgpus")] == [{FIRST: {"L40S-12Q": 4}, SECOND: {"L40S-12Q": 4}}]


def test_a_package_for_another_system_blocks_the_host(vgpu_host):
    facts = vm_host(survey(("rocky", "9.6", ""), (H100, H100)))
    assert [blocker.reason for blocker in plan(facts, **vgpu_host).blockers] == ["unsupported_os"]


def test_katas_plugin_is_refused_on_a_host_for_vgpus(vgpu_host):
    result = plan(vm_host(), **vgpu_host, nvidia_sandbox_plugin_enabled=True, nvidia_sandbox_plugin_kind="kata")
    assert [blocker.reason for blocker in result.blockers] == ["kata_has_no_vgpus"]


@pytest.mark.parametrize(
    ("kind", "image"),
    [
        ("kubevirt", "mirror.example.com/nvidia/kubevirt-gpu-device-plugin:v1.6.1"),
        ("kata", "mirror.example.com/nvidia/cloud-native/nvidia-sandbox-device-plugin:v0.0.6"),
    ],
)
def test_the_kind_chooses_the_plugins_image(kind, image):
    chosen = settings(nvidia_sandbox_plugin_kind=kind, nvidia_image_registry="mirror.example.com")
    assert chosen.image("nvidia_sandbox_plugin") == image


def test_a_guests_token_is_in_no_summary_and_no_rollback(tmp_path):
    package = tmp_path / "nvidia-linux-grid-580_580.95.05_amd64.deb"
    package.touch()

    result = plan(nvidia_driver_vgpu_package=str(package), nvidia_driver_license_token="made-up-token")

    assert [step.token for step in steps(result, "license")] == ["made-up-token"]
    assert "made-up-token" not in repr(result)


def test_someone_elses_vgpu_manager_is_never_stopped_for_the_driver():
    result = plan(with_a_manager(record=""), nvidia_driver_adopt=True, nvidia_driver_state="absent")
    assert [(each.reason, "nvidia-vgpu-mgr" in each.message) for each in result.blockers] == [("busy", True)]


def test_a_reload_of_the_driver_leaves_alone_the_guest_of_a_gpu_that_is_not_ours():
    cluster = labelled_cluster(
        pods={"gpu1": [Pod(namespace="default", name="vm", uid="u", node="gpu1", is_guest=True)]}
    )
    result = plan(converged(), cluster, nvidia_driver_version="595.91.07")
    assert (result.needs_slot, result.workloads, result.blockers) == (True, [], [])


def test_nvswitches_are_not_taken_from_under_a_guest():
    facts = vm_host(driver="vfio-pci") | {"guests": [holder(name="qemu-system-x86")]}
    devices = facts["for_vms"]["devices"]
    devices["0000:05:00.0"] = devices[FIRST] | {"kind": "nvswitch", "driver": "nvidia-nvswitch"}
    result = plan(facts, **PASSTHROUGH, nvidia_vfio_nvswitches_enabled=True)
    assert [blocker.reason for blocker in result.blockers] == ["busy"]


def test_virtual_functions_that_we_will_not_turn_off_block_the_binding():
    result = plan(with_a_manager(record=""), **PASSTHROUGH, nvidia_vgpu_enabled=True, nvidia_driver_enabled=False)
    assert "has virtual functions" in result.blockers[0].message


@pytest.mark.parametrize("adopts", [False, True])
def test_our_manager_does_not_pass_for_a_driver_while_its_role_is_off(adopts):
    blocker = plan(with_a_manager(), nvidia_driver_adopt=adopts).blockers[0]
    assert (blocker.reason, "nvidia_vgpu_enabled" in blocker.fix) == ("partial_hand_over", True)


def test_an_upgrade_says_which_vgpus_are_lost_and_a_resumed_one_keeps_the_rollbacks_file(vgpu_host, tmp_path):
    (tmp_path / NEWER_MANAGER).touch()
    upgrading = vgpu_host | {"nvidia_vgpu_package": str(tmp_path / NEWER_MANAGER)}

    first = plan(with_a_manager(), **upgrading)
    resumed = planning.plan(replace(host(with_a_manager(NEWER_MANAGER), **upgrading), unfinished_target=first.target))

    assert f"without the vGPUs on {FIRST}, {SECOND}" in str(first.notes)
    assert [steps(each, "own_package")[0].keep for each in (first, resumed)] == [[NEWER_MANAGER, MANAGER], ["*"]]


@pytest.mark.parametrize(("next_kernel", "built_for"), [(KERNEL, []), ("6.13.0-1-amd64", [["6.13.0-1-amd64"]])])
def test_maintain_builds_nvidia_fs_for_a_new_kernel(next_kernel, built_for):
    facts = survey(next_kernel=next_kernel, packages={"nvidia-fs-dkms": "2.28.4-1"})
    assert [step.kernels for step in gds.plan_after_maintenance(host(facts, nvidia_gds_enabled=True))] == built_for


def test_passthrough_needs_no_system_that_the_driver_supports():
    assert steps(plan(vm_host(survey(("ol", "9.5", ""), (H100, H100))), **PASSTHROUGH), "bind")


@pytest.mark.parametrize(
    ("stored", "is_unread", "expected"),
    [
        ("new", False, []),
        ("new", True, [("service", Disruption.NONE)]),
        ("old", False, [("license", Disruption.RESTART), ("service", Disruption.NONE)]),
    ],
)
def test_a_new_token_follows_the_canary_and_is_read_also_after_a_killed_run(stored, is_unread, expected):
    facts = survey(services={"nvidia-gridd.service": RUNNING})
    facts["driver"]["license"] = {"token_checksum": checksum(stored), "feature_type": "1", "is_unread": is_unread}
    found = guest.plan_license(host(facts, nvidia_driver_license_token="new"), [])
    assert [(step.action, step.disruption) for step in found] == expected


def test_the_path_of_a_token_is_refused():
    (fault,) = faults(nvidia_driver_license_token="~/vgpu/client_configuration_token.tok")
    assert "not the path of its file" in fault


def test_a_host_whose_new_layout_is_deferred_is_not_checked_against_it(vgpu_host):
    node = Node("gpu1", labels={"gpufleet.stack/sandbox-plugin": "true"})
    wishes = vgpu_host | {"nvidia_sandbox_plugin_enabled": True, "nvidia_vgpu_layout": {"L40S-12Q": 2}}
    result = plan(with_a_manager(), Cluster({"gpu1": node}), **wishes)
    assert result.checks == ["vgpu", "sandbox_plugin"]

    check_selection.keep_harmless(result, node)

    assert result.checks == []


def test_our_manager_makes_way_for_the_driver_and_is_not_taken_for_someone_elses():
    facts = with_a_manager()
    facts["files"]["/etc/gpufleet-vgpu.json"] = "{}"
    result = plan(facts, nvidia_vgpu_enabled=True)
    assert [len(steps(result, action)) for action in ("stop_vgpus", "remove_own_package", "load")] == [1, 1, 1]
