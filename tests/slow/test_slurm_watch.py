"""The watch, the quarantine and repair under Debian's Slurm. Each test leaves the nodes proven and in service."""

import pytest

from lab import client
from lab.shell import wait_for
from tests import slurm, watch
from tests.harness import reboot, start_lab
from tests.watch import INTERVAL, WATCHED, check

NODES = ["slurm1", "slurm2"]


def run(playbook, node, **variables):
    return slurm.play_example(playbook, node, **WATCHED | variables)


@pytest.fixture(scope="module", autouse=True)
def cluster():
    start_lab(*(f"{node},count=1,runtime=none,kubelet=no,slurm=yes" for node in NODES))
    run("site", ",".join(NODES), nvidia_rollout_max_unavailable=2).succeeded()


def test_a_fatal_xid_drains_the_node_its_job_finishes_and_repair_resumes_it():
    job = slurm.start_job("slurm1")
    client.set_fault("slurm1", "xid")
    slurm.wait_for_state("slurm1", "ALLOCATED+DRAIN", 2 * INTERVAL)
    assert slurm.node_reason("slurm1") == "gpufleet-check: xid_119: GPU 0: Xid 119 since this boot"
    next_job = slurm.submit("slurm1")
    assert f"job {job}" in run("repair", "slurm1").host("slurm1")["message"]
    slurm.end_job(job)
    assert (slurm.job_state(job), slurm.job_state(next_job)) == ("COMPLETED", "PENDING")

    assert run("repair", "slurm1").succeeded().outcome("slurm1") == ("ready", "repaired")
    wait_for("the next job to run", lambda: slurm.job_state(next_job) == "RUNNING", 30)
    slurm.end_job(next_job)
    client.clear_faults("slurm1")


def test_a_node_that_boots_with_no_module_takes_no_job_and_a_healthy_one_resumes():
    with watch.no_module("slurm2"):
        reboot("slurm2")
        job = slurm.submit("slurm2")
        slurm.wait_for_state("slurm2", "IDLE+DRAIN")
        assert slurm.node_reason("slurm2").startswith("gpufleet-check: driver_not_loaded")
        assert (watch.has_checked_before("slurm2", "slurmd"), slurm.job_state(job)) == (True, "PENDING")
    reboot("slurm2")
    wait_for("the job to run", lambda: slurm.job_state(job) == "RUNNING", 60)
    slurm.end_job(job)


@pytest.mark.parametrize(("state", "then"), [("DRAIN", "IDLE+DRAIN"), ("FAIL", "IDLE+FAIL"), ("DOWN", "DOWN+DRAIN")])
def test_someone_elses_reason_outlives_the_fault(state, then):
    slurm.set_state("slurm2", state, "new cables")
    client.set_fault("slurm2", "ecc")
    assert check("slurm2")["state"] == "problem"
    client.clear_faults("slurm2")
    assert check("slurm2")["state"] == "fine"
    assert slurm.standing("slurm2") == (then, "new cables")
    slurm.set_state("slurm2", "RESUME")
    slurm.wait_for_state("slurm2", "IDLE")


def test_it_serves_as_the_health_check_program():
    client.ssh("slurm2", "systemctl stop gpufleet-check.timer")
    with slurm.configured(HealthCheckProgram="/usr/local/sbin/gpufleet-check", HealthCheckInterval=2):
        client.set_fault("slurm2", "ecc")
        slurm.wait_for_state("slurm2", "IDLE+DRAIN")
        client.clear_faults("slurm2")
        slurm.wait_for_state("slurm2", "IDLE")
    client.ssh("slurm2", "systemctl start gpufleet-check.timer")


def test_a_quarantine_drains_with_its_reason_and_only_site_ends_it():
    client.set_fault("slurm2", "cuda-wrong")
    assert run("validate", "slurm2", nvidia_validation_quarantine=True).outcome("slurm2") == ("failed", "check_failed")
    client.clear_faults("slurm2")
    check("slurm2")
    assert run("validate", "slurm2").outcome("slurm2") == ("deferred", "quarantined")
    state, reason = slurm.standing("slurm2")
    assert (state, reason.startswith("gpufleet: "), "wrong result" in reason) == ("IDLE+DRAIN", True, True)
    run("site", "slurm2").succeeded()
    slurm.wait_for_state("slurm2", "IDLE")


def test_after_absent_a_node_that_it_had_drained_is_resumed_only_on_proof():
    client.set_fault("slurm2", "ecc")
    assert check("slurm2")["closed"]
    assert run("site", "slurm2", nvidia_watch_state="absent").outcome("slurm2") == ("failed", "check_failed")
    assert (watch.traces("slurm2"), slurm.node_state("slurm2")) == ([], "IDLE+DRAIN")
    client.clear_faults("slurm2")
    run("site", "slurm2", nvidia_watch_state="absent").succeeded()
    slurm.wait_for_state("slurm2", "IDLE")
