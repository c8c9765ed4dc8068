"""The playbook repair. Each test leaves the nodes proven and open."""

import gzip
import json

import pytest

from lab import client
from tests import watch
from tests.harness import (
    PROGRESS,
    end_job,
    host_state,
    play,
    reboot,
    restart_dra_plugin,
    start_job,
    start_lab,
    write_file,
)
from tests.rollouts import cordoned
from tests.watch import WATCHED, check

NODES = ["gpu1", "gpu2"]
SETTINGS = {
    "nvidia_rollout_max_disruption": "reboot",
    # An exporter that starts before DCGM's engine listens is started again after 5 s, and its check must wait for that.
    "nvidia_validation_command_timeout": 8,
    "nvidia_validation_timeout": 20,
    "env": PROGRESS,
}
HOSTS = {
    "gpu1": WATCHED,
    "ampere": {"nvidia_cluster_enabled": False},
    "sliced": {
        "nvidia_cluster_enabled": False,
        "nvidia_mig_enabled": True,
        "nvidia_mig_layout": {"3g.40gb": 2},
        "nvidia_tuning_enabled": True,
        "nvidia_tuning_power_limit": 500,
    },
    "volta": {
        "nvidia_cluster_enabled": False,
        "nvidia_dcgm_enabled": True,
        "nvidia_validation_dcgm_diag_enabled": True,
    },
}
STRICT = {"nvidia_validation_links_enabled": True}
ALL_AT_ONCE = {"nvidia_repair_max_nodes": "100%", "nvidia_rollout_max_unavailable": "100%"}
OF_NVLINKS = "nvlink-down nvlinks-down"
OF_OTHER_LINKS = "replays power-cap acs port-down port-missing port-slow port-flap port-errors"
HARMLESS = ("old-xid", "fabric-degraded", "old-firmware", "dkms", "no-clock-lock", "ecc-stuck")
# These show only under load, so that it takes a burn-in to find them.
HARMLESS += ("diag-long", "slow-gpu", "overheats", "slow-branch", "slow-nic", "nic-hang", "nccl-hang", "nccl-wrong")
# These show only on a node with GPUDirect Storage.
HARMLESS += ("gds-build", "stock-nvme")
# By default, systemd gives each unit three minutes when its nvidia-smi hangs.
IMPATIENT = "[Service]\nTimeoutStartSec=15\nTimeoutStopSec=3\n"
EVERY_REMEDY = "restart_service reset_gpu reboot person"
# Each is one run of repair. By node, the faults that it gets together, and the remedies that it is given.
# tests/unit/test_lab_faults.py sees to it that each fault of the lab is here, in SLOW_TO_SHOW or in HARMLESS.
STAYING = [
    {
        "gpu1": ("fabric", EVERY_REMEDY),
        "volta": ("cuda-hang", "reset_gpu reboot person"),
    },
    {
        "gpu1": ("sxid", "reboot person"),
        "gpu2": ("ecc no-reset", "reset_gpu reboot person"),
        "gpu3": ("lost-gpu", "reboot person"),
        "volta": ("cuda-wrong", "reset_gpu reboot person"),
    },
    {
        "gpu1": (OF_NVLINKS, "reboot person"),
        "volta": ("bad-branch", "reset_gpu reboot person"),
    },
    {
        "gpu1": (OF_OTHER_LINKS, "person"),
        "gpu2": ("remap-failed", "person"),
        "gpu3": ("unlicensed", "person"),
        "volta": ("diag", "person"),
    },
]
# These show only after a timeout. Their nodes are never cured, since a node that is sick again needs a new canary.
SLOW_TO_SHOW = {
    "gpu3": ("empty-slice", EVERY_REMEDY),
    "gpu4": ("unprepared", EVERY_REMEDY),
    "gpu5": ("missing-series", EVERY_REMEDY),
    "gpu6": ("smi-hang", "reboot person"),
}


def run(playbook, *nodes, options="", **variables):
    return play(playbook, f"--limit {','.join(nodes)}", options, hosts=HOSTS, **SETTINGS | variables)


def remedies(done, node):
    return [step["remedy"] for step in done.host(node)["plan"]["steps"] if step["action"] == "repair"]


def resets(node):
    return client.ssh(node, "cat /opt/lab/resets 2>/dev/null; rm -f /opt/lab/resets").splitlines()


def mend(*nodes, **variables):
    """What a technician does, and the record of a GPU that has never been sick."""
    for node in nodes:
        client.clear_faults(node)
    run("site", *nodes, **variables).succeeded()
    for node in nodes:
        client.ssh(node, "rm -f /var/lib/gpufleet/repairs.json /opt/lab/resets")
    assert cordoned() == set()


def show_devices(node, faults):
    if faults == "empty-slice":  # the plugin publishes its devices only as it starts
        restart_dra_plugin(node)


def repair_in_vain(sick, report_directory, **variables):
    """Give the nodes their faults, see that each ends closed after its remedies, and mend them."""
    for node, (faults, _) in sick.items():
        for fault in faults.split():
            client.set_fault(node, fault, 580 if fault == "bad-branch" else 0)
        show_devices(node, faults)
    done = run("repair", *sick, nvidia_report_dir=str(report_directory), **STRICT | ALL_AT_ONCE | variables)
    try:
        shown = run("status", *sick).status["nodes"]
        for node, (faults, tried) in sick.items():
            assert done.outcome(node) == ("failed", "needs_person"), done.output
            assert remedies(done, node) == tried.split(), done.output
            assert "kernel.log.gz" in watch.bundle(done.host(node)["bundle"])
            assert shown[node]["closed"], node
            if faults == "remap-failed":  # it waits for its person
                again = run("repair", node, nvidia_report_dir=str(report_directory))
                assert (again.outcome(node), again.changed) == (("failed", "needs_person"), 0)
        assert cordoned() == sick.keys() - {"volta"}
    finally:
        for node, (faults, _) in sick.items():
            client.clear_faults(node)
            show_devices(node, faults)
            client.ssh(node, "rm -f /run/gpufleet/links.json; systemctl restart nvidia-persistenced")
        mend(*sick, **ALL_AT_ONCE)
    return done


@pytest.fixture(scope="module", autouse=True)
def fleet():
    start_lab(
        "gpu1,containerd=2",
        "gpu2,count=2,containerd=2",
        *(f"{node},count=2,containerd=2" for node in SLOW_TO_SHOW),
        "ampere,gpu=a100,kubelet=no",
        "volta,gpu=v100,count=2,kubelet=no",
        "sliced,count=1,kubelet=no",
    )
    write_file("gpu6", "/etc/systemd/system/nvidia-.service.d/impatient.conf", IMPATIENT)
    run("site", "all", nvidia_validation_timeout=60).succeeded()


def test_a_healthy_fleet_is_not_touched():
    done = run("repair", *NODES).succeeded()
    assert (list(map(done.outcome, NODES)), done.changed) == ([("ready", "proven")] * 2, 0)


def test_check_mode_shows_the_remedy_and_a_busy_node_keeps_its_job():
    client.set_fault("gpu2", "xid")
    before = host_state("gpu2")
    shown = run("repair", "gpu2", options="--check")
    assert (remedies(shown, "gpu2"), "reset the GPU" in shown.output) == (["reset_gpu"], True), shown.output
    assert (host_state("gpu2"), cordoned()) == (before, set())
    start_job("train", "gpu2")
    busy = run("repair", "gpu2")
    end_job("train")
    assert (busy.statuses, "train" in busy.host("gpu2")["message"], resets("gpu2")) == ({"gpu2": "failed"}, True, [])
    mend("gpu2")


def test_with_too_many_sick_nodes_none_is_touched_whatever_the_limit_hides():
    for node in NODES:
        client.set_fault(node, "ecc")
    assert check("gpu1")["closed"]
    assert list(map(run("repair", *NODES).outcome, NODES)) == [("blocked", "too_many_sick")] * 2
    assert run("repair", "gpu2").outcome("gpu2") == ("blocked", "too_many_sick")
    assert (resets("gpu1"), resets("gpu2"), cordoned()) == ([], [], {"gpu1"})
    client.clear_faults("gpu1")
    check("gpu1")
    mend("gpu2")


def test_a_gpu_is_reset_alone_its_old_xid_stops_counting_and_the_third_time_it_is_condemned(tmp_path):
    for _ in range(2):
        client.set_fault("gpu1", "xid", 3)
        assert check("gpu1")["closed"]
        repaired = run("repair", "gpu1").succeeded()
        assert (repaired.outcome("gpu1"), resets("gpu1"), cordoned()) == (("ready", "repaired"), ["3"], set())
        assert ("Xid" in client.ssh("gpu1", "dmesg"), check("gpu1")["state"]) == (True, "fine")

    client.set_fault("gpu1", "xid", 3)
    condemned = run("repair", "gpu1", nvidia_report_dir=str(tmp_path))
    assert (condemned.outcome("gpu1"), resets("gpu1")) == (("failed", "condemned"), [])
    files = watch.bundle(condemned.host("gpu1")["bundle"])
    summary = json.loads(files["summary.json"])
    assert [bool(gpu["serial"]) for gpu in summary["gpus"] if gpu["sick"]] == [True]
    assert (len(summary["history"]["repairs"]), summary["findings"][0]["code"]) == (3, "xid_119")
    assert all(b"Xid" in gzip.decompress(files[name]) for name in ("kernel.log.gz", "nvidia-bug-report.log.gz"))

    client.clear_faults("gpu1")
    reboot("gpu1")
    assert check("gpu1")["code"] == "condemned"
    assert run("site", "gpu1", nvidia_validation_health_enabled=False).outcome("gpu1") == ("blocked", "condemned")
    client.ssh("gpu1", "mv /var/lib/gpufleet/repairs.json /opt")  # as after a new disk
    assert (run("site", "gpu1").statuses, cordoned()) == ({"gpu1": "failed"}, {"gpu1"})
    client.ssh("gpu1", "mv /opt/repairs.json /var/lib/gpufleet")
    run("site", "gpu1", nvidia_repair_release=True).succeeded()
    assert (cordoned(), check("gpu1")["state"]) == (set(), "fine")
    mend("gpu1")


def test_it_climbs_to_a_reboot_only_with_consent_and_the_next_run_begins_there():
    client.set_fault("gpu2", "ecc", 1, cure="reboot")
    first = run("repair", "gpu2", nvidia_rollout_max_disruption="reload")
    assert (first.outcome("gpu2"), resets("gpu2"), cordoned()) == (("deferred", "reboot_needed"), ["1"], {"gpu2"})
    second = run("repair", "gpu2").succeeded()
    assert (remedies(second, "gpu2"), cordoned()) == (["reboot"], set())
    mend("gpu2")


def test_an_image_that_cannot_be_pulled_is_no_cause_for_a_repair():
    done = run("repair", "gpu2", nvidia_validation_version="nope", nvidia_validation_timeout=8)
    assert (done.outcome("gpu2"), remedies(done, "gpu2"), cordoned()) == (("failed", "check_failed"), [], set())
    mend("gpu2")


def test_a_stopped_fabric_manager_is_started():
    client.ssh("gpu1", "systemctl stop nvidia-fabricmanager")
    assert (remedies(run("repair", "gpu1").succeeded(), "gpu1"), resets("gpu1")) == (["restart_service"], [])
    mend("gpu1")


def test_the_generation_and_the_fabric_decide_which_gpus_are_reset_together():
    client.set_fault("volta", "xid", 1)
    run("repair", "volta").succeeded()
    client.set_fault("ampere", "xid", 1)
    run("repair", "ampere").succeeded()
    client.set_fault("ampere", "ecc", 2, cure="reset_gpu")
    client.ssh("ampere", "systemctl stop nvidia-fabricmanager")
    run("repair", "ampere").succeeded()
    assert (resets("volta"), resets("ampere")) == (["0 1"], ["1", "0 1 2 3 4 5 6 7"])
    mend("volta")


def test_a_reset_restores_the_mig_layout_and_the_tuning():
    client.set_fault("sliced", "ecc", cure="reset_gpu")
    assert remedies(run("repair", "sliced").succeeded(), "sliced") == ["reset_gpu"]
    assert run("plan", "sliced").outcome("sliced") == ("ready", "proven")


@pytest.mark.parametrize("sick", STAYING, ids=lambda sick: sick["volta"][0])
def test_a_fault_that_stays_ends_closed_with_a_bundle(sick, tmp_path):
    repair_in_vain(sick, tmp_path)


def test_once_a_canary_is_cured_the_others_are_repaired_side_by_side(tmp_path):
    client.set_fault("gpu2", "xid")
    run("repair", "gpu2").succeeded()
    mend("gpu2")
    done = repair_in_vain(SLOW_TO_SHOW, tmp_path, nvidia_rollout_initial_batch=len(SLOW_TO_SHOW))
    assert "a slot for" not in done.output
    # Each remedy has brought a new pod, and only the last one is named.
    assert done.host("gpu5")["message"].count("serves no series") == 1


def test_what_only_warns_or_does_not_show_is_no_cause_for_a_repair():
    for fault in (*HARMLESS, *f"{OF_NVLINKS} {OF_OTHER_LINKS}".split()):
        client.set_fault("gpu1", fault)
    done = run("repair", "gpu1")
    assert (done.outcome("gpu1"), check("gpu1")["state"], cordoned()) == (("ready", "proven"), "fine", set())
