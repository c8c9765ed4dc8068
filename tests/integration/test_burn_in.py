"""The burn-in on three small hosts with no cluster, under apt and dnf. The tests follow one another."""

import pytest

from lab import client
from lab.shell import wait_for
from tests import rollouts
from tests.burn_in import EQUIPPED, FAILED, PASSED, codes, has_a_process_on_a_gpu, outcomes
from tests.harness import PROGRESS, play, start_lab

NODES = ["gpu1", "gpu2", "gpu3"]
SETTINGS = EQUIPPED | {
    "nvidia_cluster_enabled": False,
    "nvidia_dcgm_mode": "host",
    "nvidia_rollout_max_unavailable": 3,
}


@pytest.fixture(scope="module", autouse=True)
def settings(tmp_path_factory):
    start_lab("gpu1,count=2,kubelet=no", "gpu2,count=2,kubelet=no", "gpu3,count=2,kubelet=no,os=rocky9")
    chosen = SETTINGS | {"nvidia_rollout_state_dir": str(tmp_path_factory.mktemp("state"))}
    play("site", **chosen).succeeded()
    return chosen


def test_a_killed_run_leaves_no_process_on_a_gpu(settings):
    def kill_under_load(run):
        try:
            wait_for("the load", lambda: has_a_process_on_a_gpu("gpu1"), 30)
        finally:
            rollouts.kill(run)

    client.set_fault("gpu1", "diag-long")
    rollouts.interrupted("stress", kill_under_load, "gpu1", playbook="burn_in", **settings)
    wait_for("the end of the load", lambda: not has_a_process_on_a_gpu("gpu1"), 20)
    client.clear_faults("gpu1")


def test_the_next_run_goes_on_and_a_slow_node_opens_only_for_a_burn_in_that_it_passes(settings):
    client.set_fault("gpu2", "slow-gpu", 1)
    done = play("burn_in", env=PROGRESS, **settings)
    assert outcomes(done) == {"gpu1": PASSED, "gpu2": FAILED, "gpu3": PASSED}, done.output
    assert "GPU 1: the matrix speed is" in done.host("gpu2")["checks"]["dcgm_diag"]["message"]
    assert done.report["measurements"][0]["outliers"] == {"gpu2": "fail"}

    client.clear_faults("gpu2")
    assert codes(play("site", "--limit gpu2", **settings), "gpu2", "health") == {"burn_in_failed"}
    status = play("status", **settings)
    assert ("closed: it has failed its burn-in" in status.output, "unfinished change" in status.output) == (True, False)
    done = play("burn_in", "--limit gpu2", **settings).succeeded()
    assert (done.outcome("gpu2"), done.checks("gpu2")["dcgm_diag"]) == (PASSED, "pass")
    assert not any(rollout["left_closed"] for rollout in done.report["rollouts"])
