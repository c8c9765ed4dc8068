"""What an administrator does and sees on a running fleet. Each test leaves it converged."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import client, layout
from lab.shell import wait_for
from tests import rollouts
from tests.harness import (
    GATE,
    NEWEST_580,
    NEWEST_595,
    OLDER_580,
    PROGRESS,
    end_job,
    loaded_driver,
    play,
    reboot,
    start_job,
    start_lab,
    taints,
)
from tests.rollouts import LEAN, assert_at_rest, cordoned

NODES = ["gpu1", "gpu2"]
HOSTS = {"metal": {"nvidia_cluster_enabled": False}}


def run(playbook, *nodes, options="", hosts=None, **variables):
    limit = f"--limit {','.join(nodes)}" if nodes else ""
    by_host = {name: HOSTS.get(name, {}) | (hosts or {}).get(name, {}) for name in {*HOSTS, *(hosts or {})}}
    return play(playbook, limit, options, hosts=by_host, **LEAN | {"env": PROGRESS} | variables)


def status(node):
    return run("status").succeeded().status["nodes"][node]


@pytest.fixture(scope="module", autouse=True)
def first_install():
    start_lab(*(f"{node},count=2,containerd=2" for node in NODES), "metal,count=2,kubelet=no")
    return run("site", nvidia_driver_version=OLDER_580).succeeded()


def test_the_callback_shows_phases_a_count_and_signs_of_life(first_install):
    assert f"gpu1: installing the driver {OLDER_580}" in first_install.output
    assert "[3 of 3 changed" in first_install.output
    assert "TASK [" not in first_install.output
    client.set_fault("metal", "smi-hang")
    slow = run("validate", "metal", nvidia_validation_command_timeout=4, env=PROGRESS | {"GPUFLEET_SIGN_OF_LIFE": "1"})
    client.clear_faults("metal")
    assert re.search(r"metal: still at 'Check the host', for \d+ s", slow.output)
    verbose = run("validate", "metal", options="-v").succeeded().output
    assert "TASK [" in verbose
    assert verbose.splitlines()[-1].startswith("1 ready.")


def test_no_task_of_plan_or_validate_speaks_of_applying():
    for playbook in ("plan", "validate"):
        names = re.findall(r"^(?:TASK|PLAY) \[(.*)\]", run(playbook, "gpu1", env={}).succeeded().output, re.M)
        assert names
        assert [name for name in names if re.search("Apply|Change|Label|open", name)] == []


def test_the_status_has_the_nodes_of_the_cluster_without_ssh_and_the_other_hosts():
    shown = run("status", hosts={node: {"ansible_port": 9} for node in NODES}).succeeded()
    nodes = shown.status["nodes"]
    assert {name: (node["driver_version"], node["proven"]) for name, node in nodes.items()} == dict.fromkeys(
        [*NODES, "metal"], (OLDER_580, True)
    )
    assert re.search(rf"^gpu1 +{OLDER_580} +20\d\d-\d\d-\d\d \d\d:\d\d +open", shown.output, re.M), shown.output
    without_inventory = play("status", inventory=None, nvidia_cluster_kubeconfig=str(layout.KUBECONFIG)).succeeded()
    assert without_inventory.status["nodes"] == {node: nodes[node] for node in NODES}

    run("site").succeeded()
    assert run("status").status["nodes"] == nodes, "a converged run has renewed the time"
    run("validate").succeeded()
    assert all(node["checked_at"] > nodes[name]["checked_at"] for name, node in run("status").status["nodes"].items())


def test_plan_lists_the_driver_versions_when_asked_and_marks_old_passes():
    asked = run("plan", "gpu1", nvidia_report_driver_versions=True).succeeded()
    host = asked.host("gpu1")
    assert {OLDER_580, NEWEST_580, NEWEST_595} <= set(host["driver_versions"]), asked.output
    assert f"could take the driver: {', '.join(host['driver_versions'])}" in asked.output
    assert "(pass)" in asked.output
    assert (host["os"], bool(host["kernel"])) == ("ubuntu 24.04", True)
    assert [bool(gpu["serial"] and gpu["vbios"]) for gpu in host["known_gpus"]] == [True, True]


def test_a_lost_gpu_keeps_its_serial_number_and_neither_it_nor_a_quarantine_is_green():
    serials = [gpu["serial"] for gpu in run("validate", "gpu1").host("gpu1")["gpus"]]
    client.set_fault("gpu1", "lost-gpu", 1)
    failed = run("validate", "gpu1", nvidia_validation_quarantine=True)
    assert [gpu["serial"] for gpu in failed.host("gpu1")["known_gpus"] if gpu["missing"]] == serials[1:]
    assert f"serial number {serials[1]}" in failed.output
    assert failed.output.splitlines()[-1].startswith("1 failed. Report: ")
    assert run("plan", "gpu1", nvidia_driver_version=NEWEST_580).outcome("gpu1") == ("failed", "gpus_missing")
    assert "the driver does not see the GPU" in status("gpu1")["quarantined"]

    client.clear_faults("gpu1")
    assert run("validate", "gpu1").outcome("gpu1") == ("deferred", "quarantined")
    assert run("plan", "gpu1").outcome("gpu1") == ("deferred", "quarantined")
    run("site", "gpu1").succeeded()


def test_ci_can_tell_a_busy_node_from_a_broken_one():
    lenient = {"nvidia_driver_version": NEWEST_580, "nvidia_report_fail_on": "Failed, unreachable blocked,unproven"}
    start_job("train", "gpu1")
    busy = run("site", "gpu1", **lenient).succeeded()
    assert (busy.outcome("gpu1"), busy.report["ok"]) == (("deferred", "busy"), True)
    assert [busy.checks("gpu1")[name] for name in ("health", "dra", "cuda")] == ["pass", "pass", "skip"]
    client.set_fault("gpu1", "ecc")
    broken = run("site", "gpu1", **lenient)
    client.clear_faults("gpu1")
    end_job("train")
    assert (broken.outcome("gpu1"), broken.code) == (("failed", "check_failed"), 2)
    run("site", "gpu1").succeeded()


def test_a_node_that_is_never_idle_warns_after_a_reboot_keeps_its_gate_and_is_proven_gpu_by_gpu():
    reboot("gpu2")
    wait_for("its GPUs", lambda: client.get("resourceslices --field-selector spec.nodeName=gpu2"), 60)
    start_job("first", "gpu2")
    warned = run("validate", "gpu2").succeeded()
    cuda = warned.host("gpu2")["checks"]["cuda"]
    assert (warned.outcome("gpu2"), cuda["status"]) == (("ready", "in_service"), "warn")
    assert (cuda["measurements"], "does not prove" in cuda["message"]) == ({"devices": 1}, True)

    client.kubectl(f"taint node gpu2 {GATE}")
    assert (run("validate", "gpu2").statuses, bool(taints("gpu2"))) == ({"gpu2": "unproven"}, True)
    client.kubectl(f"taint node gpu2 {GATE}-")

    start_job("second", "gpu2")
    end_job("first")
    proven = run("validate", "gpu2").succeeded()
    end_job("second")
    assert proven.outcome("gpu2") == ("ready", "proven")
    assert "has passed earlier on this boot" in proven.host("gpu2")["checks"]["cuda"]["message"]


def test_an_abort_stops_a_run_that_is_draining_and_its_next_node_keeps_its_job():
    rollouts.deploy("serve", 2, ["gpu1"])
    start_job("train", "gpu2")
    client.kubectl("""patch pdb serve -p '{"spec": {"maxUnavailable": 0}}'""")
    pods = {pod["metadata"]["uid"] for pod in client.get("pods")}
    evicting = {"nvidia_driver_version": NEWEST_580, "nvidia_rollout_busy_nodes": "evict"}
    evicting |= {"nvidia_rollout_evict_unmanaged": True}
    with ThreadPoolExecutor() as pool:
        going = pool.submit(run, "site", "gpu1", **evicting)
        wait_for("the cordon", cordoned, 60)
        aborting = run("site", "gpu2", nvidia_rollout_abort=True, nvidia_rollout_reason="wrong version", **evicting)
        aborted = going.result(timeout=60)
    assert aborting.output.splitlines()[0].startswith("Aborted the run of "), aborting.output
    assert (aborted.outcome("gpu1"), aborting.outcome("gpu2")) == (("deferred", "aborted"),) * 2
    assert "wrong version" in aborted.host("gpu1")["message"]
    assert {pod["metadata"]["uid"] for pod in client.get("pods")} == pods
    assert [each["state"] for each in run("status").status["rollouts"]] == ["aborted"]
    client.kubectl("delete deployment/serve pdb/serve")
    end_job("train")
    wait_for("the pods to end", lambda: not client.get("pods"))
    assert_at_rest(NODES, OLDER_580)


def test_a_hold_needs_consent_and_room_and_ends_only_on_proof():
    held = {node: {"nvidia_node_hold": "OPS-7"} for node in NODES}
    first = {"gpu1": held["gpu1"]}
    start_job("train", "gpu1")
    assert run("site", "gpu1", hosts=first).outcome("gpu1") == ("deferred", "busy")
    client.set_fault("gpu1", "ecc")
    for playbook in ("site", "validate"):  # it is still in service
        assert run(playbook, "gpu1", hosts=first).outcome("gpu1") == ("failed", "check_failed")
    client.clear_faults("gpu1")
    waiting = run("site", "gpu1", hosts=first, nvidia_rollout_busy_nodes="wait", nvidia_rollout_drain_timeout=1)
    assert (waiting.outcome("gpu1"), cordoned()) == (("deferred", "waiting"), {"gpu1"})
    assert "waiting 1 s for its jobs. If they run on, it stays closed for a later run" in waiting.output
    end_job("train")
    both = run("site", *NODES, hosts=held)
    assert list(map(both.outcome, NODES)) == [("skipped", "held"), ("deferred", "no_slot")]

    client.set_fault("gpu1", "ecc")
    for playbook in ("site", "plan", "validate"):
        later = run(playbook, "gpu1", hosts=first, nvidia_driver_version=NEWEST_580).succeeded()
        assert (later.outcome("gpu1"), later.changed) == (("skipped", "held"), 0)
    assert later.host("gpu1")["message"].endswith("OPS-7")
    assert "still closed for its repair: OPS-7" in run("validate", "gpu1").output
    client.kubectl("uncordon gpu1")
    before = status("gpu1")
    assert (before["proven"], before["held"]) == (False, "OPS-7 (but someone has uncordoned it)")
    again = run("site", "gpu1", hosts=first)
    assert (again.outcome("gpu1"), again.host("gpu1")["driver_version"]) == (("skipped", "held"), OLDER_580)
    assert (run("site", "gpu1").outcome("gpu1"), cordoned()) == (("failed", "sick"), {"gpu1"})
    client.clear_faults("gpu1")
    run("site", "gpu1").succeeded()
    assert status("gpu1")["checked_at"] > before["checked_at"]
    assert_at_rest(NODES, OLDER_580)


def test_a_host_without_a_cluster_is_paused_and_held_with_its_drain_tasks(tmp_path):
    for name, state in (("drain", "touch"), ("resume", "absent")):
        task = {"ansible.builtin.file": {"path": "/run/drained", "state": state}}
        (tmp_path / f"{name}.yml").write_text(json.dumps([task]))
    own = {f"nvidia_rollout_{name}_tasks": str(tmp_path / f"{name}.yml") for name in ("drain", "resume")}
    own["nvidia_rollout_state_dir"] = str(tmp_path)
    run("pause", "metal", **own).succeeded()
    assert run("site", "metal", nvidia_driver_version=NEWEST_580, **own).outcome("metal") == ("deferred", "paused")
    run("resume", "metal", **own).succeeded()

    silent = run("site", "metal", hosts={"metal": {"nvidia_node_hold": "OPS-8", "ansible_port": 9}}, **own).succeeded()
    assert "your drain tasks have not run" in silent.output
    run("site", "metal", hosts={"metal": {"nvidia_node_hold": "OPS-8"}}, **own).succeeded()
    assert client.succeeds("metal", "test -e /run/drained")
    assert run("status", "metal", **own).status["nodes"]["metal"]["held"] == "OPS-8"

    run("site", "metal", nvidia_driver_version=NEWEST_580, **own).succeeded()
    assert (loaded_driver("metal"), client.succeeds("metal", "test -e /run/drained")) == (NEWEST_580, False)


def test_dcgm_diag_is_a_blocker_without_an_engine_and_runs_beside_the_exporters_pod():
    diag = {"nvidia_validation_dcgm_diag_enabled": True, "nvidia_dcgm_exporter_enabled": True}
    blocked = run("site", "gpu1", nvidia_driver_version=NEWEST_580, **diag)
    assert (blocked.outcome("gpu1"), blocked.changed) == (("blocked", "no_dcgm_engine"), 0)
    done = run("site", "gpu1", nvidia_dcgm_enabled=True, nvidia_dcgm_mode="engine_on_host", **diag).succeeded()
    assert [done.checks("gpu1")[name] for name in ("dcgm_diag", "metrics")] == ["pass", "pass"]
    assert client.get("pods -A -l app=nvidia-dcgm-exporter --field-selector spec.nodeName=gpu1")


def test_an_uninstalled_node_is_removed():
    assert run("uninstall", "metal", nvidia_uninstall_confirm=True).outcome("metal") == ("ready", "removed")
