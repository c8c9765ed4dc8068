"""The playbook burn_in on eight nodes. Each test leaves them proven and open."""

import json
import time

import pytest

from lab import client, layout
from lab.shell import wait_for
from tests import burn_in, rollouts
from tests.burn_in import EQUIPPED, FAILED, PASSED, codes, has_a_process_on_a_gpu, outcomes
from tests.harness import (
    GATE,
    NEWEST_580,
    NEWEST_595,
    PROGRESS,
    end_job,
    loaded_driver,
    play,
    reboot,
    start_job,
    start_lab,
    taints,
)
from tests.rollouts import cordoned, ledger

NODES = [f"gpu{number}" for number in range(1, 9)]
ALL_FIT = {"nvidia_rollout_max_unavailable": "100%"}


def run(playbook, *nodes, options="", **variables):
    return play(playbook, f"--limit {','.join(nodes or NODES)}", options, env=PROGRESS, **EQUIPPED | variables)


def release(*nodes):
    for node in nodes:
        client.clear_faults(node)
    run("site", *nodes, nvidia_repair_release=True).succeeded()
    assert (cordoned(), ledger()["slots"]) == (set(), {})


@pytest.fixture(scope="module", autouse=True)
def fleet():
    start_lab(*(f"{node},{burn_in.NODE}" for node in NODES))
    run("site", nvidia_driver_version=NEWEST_580).succeeded()


def test_under_the_default_budget_a_node_that_had_no_peers_yet_is_closed_again():
    client.set_fault("gpu1", "slow-gpu", 1)
    with rollouts.watching() as seen:
        done = run("burn_in")
    assert outcomes(done)["gpu1"] == FAILED, done.output
    assert (max(map(len, seen)), cordoned()) == (2, {"gpu1"})
    # The one slot that is left is too few for a pair.
    assert done.outcome("gpu8") == ("deferred", "no_slot")
    assert "a pair takes 2 slots at once, and the budget of 2" in done.host("gpu8")["message"]
    assert {outcome[0] for name, outcome in outcomes(done).items() if name != "gpu1"} == {"ready", "deferred"}

    client.clear_faults("gpu1")
    done = run("burn_in", nvidia_rollout_max_unavailable=3).succeeded()
    assert "gpu3: under stress" not in done.output
    assert (set(outcomes(done).values()), cordoned()) == ({PASSED}, set())


def test_a_healthy_fleet_passes_in_one_round_with_fewer_forks_than_nodes():
    done = run("burn_in", options="--forks 3", **ALL_FIT).succeeded()
    assert set(outcomes(done).values()) == {PASSED}
    assert ("round 1, in 4 groups" in done.output, "round 2" in done.output) == (True, False)
    assert {done.checks(node)[check] for node in NODES for check in ("dcgm_diag", "nccl", "nccl_pairs")} == {"pass"}
    for measurement in done.report["measurements"]:
        assert (sorted(measurement["values"]), measurement["outliers"]) == (NODES, {})
    assert len({each["values"]["gpu1"] - each["values"]["gpu2"] for each in done.report["measurements"]}) > 3  # noise
    assert (cordoned(), ledger()["slots"]) == (set(), {})


@pytest.mark.parametrize(
    ("node", "fault", "check", "code"),
    [
        ("gpu3", "slow-gpu", "dcgm_diag", "behind_peers"),
        ("gpu6", "slow-nic", "nccl_pairs", "bad_between_nodes"),
        ("gpu2", "nccl-hang", "nccl", "nccl_timed_out"),
        ("gpu7", "nic-hang", "nccl_pairs", "bad_between_nodes"),
    ],
)
def test_each_fault_convicts_its_node_and_no_other(node, fault, check, code):
    client.set_fault(node, fault, 1)
    done = run("burn_in", nvidia_report_dir=str(layout.OUTPUT / fault), **ALL_FIT)
    assert outcomes(done) == dict.fromkeys(NODES, PASSED) | {node: FAILED}, done.output
    assert code in codes(done, node, check)
    assert cordoned() == {node}
    assert not any(map(has_a_process_on_a_gpu, NODES))
    weaker = run("burn_in", node, nvidia_burn_in_level=2, nvidia_validation_nccl_enabled=False)
    assert weaker.outcome(node) == ("blocked", "cannot_burn_in")
    release(node)


def test_several_faults_at_once_under_half_the_budget():
    faults = {"gpu2": "slow-nic", "gpu7": "overheats", "gpu8": "nccl-wrong"}
    for node, fault in faults.items():
        client.set_fault(node, fault, 1)
    with rollouts.watching() as seen:
        done = run("burn_in", nvidia_rollout_max_unavailable=5)
    assert outcomes(done) == dict.fromkeys(NODES, PASSED) | dict.fromkeys(faults, FAILED), done.output
    assert "hardware_slowdown" in codes(done, "gpu7", "dcgm_diag")
    assert "wrong sums on GPU 1" in done.host("gpu8")["checks"]["nccl"]["message"]
    assert max(map(len, seen)) <= 5
    release(*faults)


def test_if_no_pair_passes_nobody_is_convicted_and_pairs_stay_in_their_group():
    racks = {node: {"nvidia_burn_in_group": f"rack {int(node[3]) % 2}"} for node in NODES[:4]}
    floors = {"nccl_pairs_gb_s": 1000}
    done = run("burn_in", *racks, hosts=racks, nvidia_burn_in_floors=floors, nvidia_burn_in_level=1, **ALL_FIT)
    assert set(outcomes(done).values()) == {("unproven", "burn_in_unfinished")}, done.output
    assert (
        "no pair has passed, so nobody is convicted (with gpu3" in done.host("gpu1")["checks"]["nccl_pairs"]["message"]
    )
    assert cordoned() == set()


def test_a_bad_variable_convicts_nobody_and_a_busy_node_is_left_alone():
    start_job("train", "gpu3")
    done = run(
        "burn_in", *NODES[:3], nvidia_validation_nccl_env={"NCCL_SOCKET_IFNAME": "none0"}, nvidia_rollout_retry=True
    )
    assert list(outcomes(done).values()) == [("failed", "check_failed")] * 2 + [("deferred", "busy")], done.output
    assert (codes(done, "gpu1", "nccl"), cordoned()) == ({"nccl_unusable"}, set())
    end_job("train")


def test_only_the_unfinished_burn_in_counts_and_an_abort_opens_a_node_that_waits():
    start_job("train", "gpu3")
    waiting = {"nvidia_rollout_busy_nodes": "wait", "nvidia_rollout_drain_timeout": 1}
    done = run("burn_in", "gpu3", nvidia_rollout_retry=True, **waiting)
    assert (done.outcome("gpu3"), cordoned()) == (("deferred", "waiting"), {"gpu3"}), done.output
    done = run("burn_in", "gpu3", nvidia_rollout_abort=True, **waiting)
    assert (done.outcome("gpu3"), cordoned()) == (("deferred", "aborted"), set()), done.output
    end_job("train")
    assert "gpu3: under stress" in run("burn_in", "gpu3").succeeded().output


def test_one_returned_node_is_compared_with_the_fleet_and_repair_sends_it_to_a_person(tmp_path):
    client.set_fault("gpu5", "slow-gpu", 0)
    done = run("burn_in", "gpu5", nvidia_rollout_retry=True)
    assert done.outcome("gpu5") == FAILED, done.output
    assert "like nodes" in done.host("gpu5")["checks"]["dcgm_diag"]["message"]
    assert len(done.report["measurements"][0]["earlier"]) >= 4

    done = run("repair", "gpu5", nvidia_report_dir=str(tmp_path))
    assert (done.outcome("gpu5"), bool(done.host("gpu5")["bundle"])) == (("failed", "needs_person"), True), done.output
    run("site", "gpu5", nvidia_node_hold="RMA 17").succeeded()
    client.clear_faults("gpu5")
    client.ssh("gpu5", "rm /var/lib/gpufleet/repairs.json")  # it has got a new disk
    assert "burn_in_failed" in codes(run("site", "gpu5"), "gpu5", "health")
    assert cordoned() == {"gpu5"}
    assert run("burn_in", "gpu5", "gpu6").succeeded().outcome("gpu5") == PASSED
    assert (cordoned(), ledger()["slots"]) == (set(), {})


def test_a_run_that_is_killed_in_a_hung_pair_leaves_no_process_and_the_next_goes_on():
    def kill_while_both_wait(run):
        try:
            wait_for("the all-reduce", lambda: all(map(has_a_process_on_a_gpu, NODES[:2])), 30)
            time.sleep(5)
        finally:
            rollouts.kill(run)

    client.set_fault("gpu2", "nic-hang")
    variables = EQUIPPED | {"nvidia_validation_nccl_timeout": 600, "nvidia_rollout_retry": True}
    rollouts.interrupted("pairs", kill_while_both_wait, "gpu1,gpu2", playbook="burn_in", **variables)
    wait_for("the end of the all-reduce", lambda: not any(map(has_a_process_on_a_gpu, NODES[:2])), 20)
    assert cordoned() == {"gpu1", "gpu2"}
    client.clear_faults("gpu2")
    done = run("burn_in", "gpu1", "gpu2").succeeded()
    assert ("under stress" in done.output, "round 1" in done.output) == (False, True)
    assert (set(outcomes(done).values()), cordoned()) == ({PASSED}, set())


def test_a_node_that_is_lost_under_load_is_not_opened_by_site():
    def crash(_run):
        wait_for("the load", lambda: has_a_process_on_a_gpu("gpu1"), 30)
        reboot("gpu1")

    client.set_fault("gpu1", "diag-long")
    rollouts.interrupted("stress", crash, "gpu1", playbook="burn_in", nvidia_node_timeout=20, **EQUIPPED)
    assert rollouts.reported("gpu1")["status"] == "unreachable"
    client.clear_faults("gpu1")
    assert ("burn_in_failed" in codes(run("site", "gpu1"), "gpu1", "health"), cordoned()) == (True, {"gpu1"})
    release("gpu1")


def test_new_nodes_keep_their_gate_until_they_have_passed_and_need_no_budget():
    new, strict = NODES[:5], {"nvidia_rollout_burn_in": True, "nvidia_rollout_max_unavailable": 1}
    for node in new:
        client.kubectl(f"taint node {node} {GATE}")
        client.kubectl(f"annotate node {node} gpufleet.stack/burn-in-")
    assert set(outcomes(run("site", *new, **strict).succeeded()).values()) == {("pending", "awaits_burn_in")}
    assert all(map(taints, new))

    client.set_fault("gpu5", "slow-nic")
    done = run("burn_in", nvidia_rollout_retry=True, **strict)
    assert [done.outcome(node) for node in new] == [PASSED] * 4 + [FAILED], done.output
    assert done.outcome("gpu8") == ("blocked", "budget_too_small")
    assert [node for node in NODES if taints(node)] == ["gpu5"]
    client.clear_faults("gpu5")
    run("site", "gpu5", nvidia_repair_release=True, **strict).succeeded()
    assert taints("gpu5") == []


def test_a_canary_that_a_new_driver_makes_slower_is_rolled_back():
    nodes, upgrade = NODES[:2], {"nvidia_rollout_burn_in": True, "nvidia_driver_version": NEWEST_595}
    for node in nodes:
        client.set_fault(node, "slow-branch", 595)
    done = run("site", *nodes, **upgrade)
    assert sorted(outcomes(done).values()) == [("deferred", "rollout_stopped"), ("failed", "rolled_back")], done.output
    assert f"below what it had with the driver {NEWEST_580}" in done.output
    assert ({loaded_driver(node) for node in nodes}, cordoned()) == ({NEWEST_580}, set())

    client.ssh("gpu1", "systemctl stop nvidia-dcgm")
    done = run("site", "gpu1", nvidia_rollout_retry=True, nvidia_dcgm_enabled=False, **upgrade)
    assert "the canary's burn-in could not be made" in done.host("gpu1")["message"], done.output
    client.ssh("gpu1", "systemctl start nvidia-dcgm")

    done = run("site", *nodes, nvidia_rollout_retry=True, nvidia_burn_in_tolerance="30%", **upgrade).succeeded()
    assert done.output.count("under stress") == 2  # the canary alone, before and after
    stored = (client.get(f"node {node}")["metadata"]["annotations"]["gpufleet.stack/burn-in"] for node in nodes)
    assert {json.loads(text)["burn_ins"][-1]["driver"] for text in stored} == {NEWEST_580, NEWEST_595}
