"""Upgrades of a busy cluster of eight nodes. Each test follows the last."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import client
from lab.shell import wait_for
from tests import rollouts
from tests.harness import NEWEST_580, OLDER_580, PROGRESS, host_state, least_privilege_kubeconfig, play, start_lab
from tests.rollouts import LEAN, assert_at_rest, cordoned

NODES = [f"gpu{number}" for number in range(1, 9)]
BUSY = ["gpu3", "gpu4", "gpu7"]


@pytest.fixture(scope="module")
def site():
    start_lab(*(f"{node},{rollouts.NODE}" for node in NODES))
    defaults = LEAN | {"nvidia_cluster_kubeconfig": least_privilege_kubeconfig()}

    def run(nodes=NODES, playbook="site", **variables):
        return play(playbook, f"--limit {','.join(nodes)}", **defaults | variables)

    run(nvidia_driver_version=OLDER_580).succeeded()
    assert rollouts.ledger()["slots"] == {}
    rollouts.deploy("serve", len(BUSY), BUSY)
    return run


def users_pods():
    return {pod["metadata"]["uid"]: pod["spec"].get("nodeName") for pod in client.get("pods")}


def test_a_bad_version_stops_at_the_canary_which_is_rolled_back_proven_and_open(site):
    for node in NODES:
        client.set_fault(node, "bad-branch", 595)
    before, pods = {node: host_state(node) for node in NODES}, users_pods()

    run = site(nvidia_driver_branch=595)
    again = site(nvidia_driver_branch=595)

    (canary,) = [node for node in NODES if run.statuses[node] == "failed"]
    assert (run.host(canary)["reason"], run.checks(canary)["workload"]) == ("rolled_back", "pass"), run.output
    assert "the kernel gave a wrong result" in run.host(canary)["message"]
    assert {again.host(node)["reason"] for node in NODES} == {"busy", "rollout_stopped"}
    assert [node for node in NODES if host_state(node) != before[node]] == [canary]
    assert_at_rest(NODES, OLDER_580)
    # With the defaults, no pod is evicted.
    assert users_pods() == pods
    assert {node for node in NODES if run.host(node)["reason"] == "busy"} == set(pods.values())
    reasons = [
        event["reason"] for event in client.get(f"events --field-selector involvedObject.name={canary},source=gpufleet")
    ]
    assert set(reasons) == {"Cordoned", "Changing", "RollingBack", "Reopened"}


def test_with_wait_our_cordon_stays_until_it_is_aborted(site):
    node = next(iter(users_pods().values()))
    waiting = {
        "nvidia_driver_version": NEWEST_580,
        "nvidia_rollout_busy_nodes": "wait",
        "nvidia_rollout_drain_timeout": 1,
    }
    assert (site([node], **waiting).outcome(node), cordoned()) == (("deferred", "waiting"), {node})
    assert site([node], nvidia_rollout_abort=True, **waiting).outcome(node) == ("deferred", "aborted")
    assert_at_rest([node], OLDER_580)


def test_two_runs_that_evict_upgrade_all_nodes_within_one_budget(site):
    evicting = {"nvidia_driver_version": NEWEST_580, "nvidia_rollout_busy_nodes": "evict"}
    with rollouts.watching() as seen, ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda half: site(half, **evicting), (NODES[:4], NODES[4:])))
    assert [run.succeeded().statuses[node] for run in runs for node in run.statuses] == ["ready"] * 8
    assert max(map(len, seen)) == 2  # 25% of 8
    first = next(nodes for nodes in seen if nodes)
    assert next(nodes for nodes in seen[seen.index(first) :] if nodes != first) == set(), "the canary went alone"
    assert_at_rest(NODES, NEWEST_580)
    client.kubectl("rollout status deployment/serve --timeout=30s")


def test_a_rollout_is_seen_paused_and_resumed_from_another_process(site):
    def this_one(listed):
        """The last test's rollout is still shown, as finished."""
        by_target = {each["target"]: each for each in listed}
        going = by_target.pop(f"driver {OLDER_580}")
        assert {target: each["state"] for target, each in by_target.items()} == {f"driver {NEWEST_580}": "finished"}
        return going

    def rollout():
        return this_one(site(playbook="status").succeeded().status["rollouts"])

    evicting = {"nvidia_driver_version": OLDER_580, "nvidia_rollout_busy_nodes": "evict"}
    with rollouts.watching() as seen, ThreadPoolExecutor() as pool:
        going = pool.submit(site, env=PROGRESS, **evicting)
        wait_for("the canary", cordoned, 120)
        (canary,) = cordoned()
        first = rollout()
        assert (first["canary"], first["total"]) == (canary, 8)
        assert (first["state"], len(first["run_by"])) == ("running", 1)
        wait_for("the next nodes", lambda: cordoned() - {canary}, 120)

        site(playbook="pause", nvidia_rollout_reason="latency alerts").succeeded()
        closed_before = set().union(*seen)
        wait_for("the nodes in progress to finish", lambda: not rollouts.ledger()["slots"], 120)
        time.sleep(15)  # several times what a node needs to close
        paused = rollout()
        assert (set().union(*seen), going.done()) == (closed_before, False)
        assert (paused["state"], paused["done"], paused["canary_proven"]) == ("paused", len(closed_before), True)
        assert paused["done"] < 8
        assert "latency alerts" in paused["cause"]

        assert "goes on" in site(playbook="resume").succeeded().output
        run = going.result().succeeded()
    assert "[8 of 8 changed" in run.output
    ended = this_one(run.report["rollouts"])
    assert (ended["state"], ended["done"]) == ("finished", 8)
    assert_at_rest(NODES, OLDER_580)
