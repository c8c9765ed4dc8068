"""What keeps a rollout over thousands of Nodes within the API server's limits."""

import contextlib
import json
import time
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from ansible_collections.gpufleet.stack.plugins.plugin_utils._kube import reading, waiting
from ansible_collections.gpufleet.stack.plugins.plugin_utils._kube.api import ClusterError
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.cluster import Node
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.names import CLOSED_ANNOTATION, QUARANTINE_TAINT
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.operations import SITE
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.plan import Scope
from ansible_collections.gpufleet.stack.plugins.plugin_utils._rollout import stores
from ansible_collections.gpufleet.stack.plugins.plugin_utils._rollout.budget import CHANGING, Slot, Tally
from ansible_collections.gpufleet.stack.plugins.plugin_utils._rollout.tracking import Rollout, short_name
from ansible_collections.gpufleet.stack.plugins.plugin_utils._stages import availability, ledgers
from ansible_collections.gpufleet.stack.plugins.plugin_utils._stages import state as store
from ansible_collections.gpufleet.stack.plugins.plugin_utils._stages.state import HostState
from tests.builders import settings

NODES = [f"ip-10-0-{number // 250}-{number % 250}.eu-central-1.compute.internal" for number in range(5000)]


class Lease:
    """An API server that has only the Lease. It refuses the first `conflicts` writes."""

    def __init__(self, conflicts=0):
        self.text, self.conflicts = "", conflicts

    def get_path(self, _path):
        return {"metadata": {"resourceVersion": "1", "annotations": {stores.ANNOTATION: self.text}}}

    def merge(self, _path, patch):
        if self.conflicts:
            self.conflicts -= 1
            raise ClusterError("The cluster answered 409.", 409)
        self.text = patch["metadata"]["annotations"][stores.ANNOTATION]


def with_slots(names):
    def change(ledger):
        ledger.slots |= {name: Slot(name, "0123abcd/4711/123456789", "a" * 16, CHANGING) for name in names}

    return change


def test_a_quarter_of_5000_nodes_fits_the_lease_at_the_end_of_a_rollout():
    lease, now = Lease(), time.time()
    done, due = list(map(short_name, NODES[:3750])), set(map(short_name, NODES[3750:]))

    def near_the_end(ledger):
        with_slots(NODES[3750:])(ledger)
        ledger.targets["a" * 16] = Tally(proven=3750, updated=now, done=done)
        ledger.rollouts["a" * 16] = Rollout(due=due, done=set(done), updated=now)
        return ledger

    written = stores.InCluster(lease).update(near_the_end)

    assert len(lease.text) < stores.LONGEST_TEXT / 2
    assert stores.InCluster(lease).read() == written


def test_finished_rollouts_make_room_the_oldest_first():
    lease, now, done = Lease(), time.time(), list(map(short_name, NODES))
    shared = stores.InCluster(lease)

    def add(target, hours_ago, due=(), failed=()):
        def change(ledger):
            then = now - 3600 * hours_ago
            ledger.targets[target] = Tally(proven=len(done), failed=list(failed), updated=then, done=done)
            ledger.rollouts[target] = Rollout(due=set(due), done=set(done), updated=then)

        shared.update(change)

    add("unfinished", 9, due=["0123abcd"])
    add("with a failure", 8, failed=["gpu1"])
    for hours_ago in (3, 2, 1):
        add(f"{hours_ago} h ago", hours_ago)
    shared.update(with_slots(NODES[:1]))

    assert len(lease.text) <= stores.LONGEST_TEXT
    assert list(shared.read().rollouts) == list(shared.read().targets) == ["unfinished", "with a failure", "1 h ago"]


def test_a_ledger_that_fits_as_it_is_stays_readable_for_release_0_2_0():
    lease = Lease()
    stores.InCluster(lease).update(with_slots(NODES[:1250]))
    stores.InCluster(lease).update(lambda ledger: [ledger.slots.pop(name) for name in NODES[500:1250]])
    assert (json.loads(lease.text)["format"], len(json.loads(lease.text)["slots"])) == (1, 500)


def test_a_full_ledger_refuses_another_slot_and_still_takes_an_outcome(monkeypatch):
    shared = stores.InCluster(Lease())
    shared.update(with_slots(NODES[:100]))
    monkeypatch.setattr(stores, "LONGEST_TEXT", 100)

    with pytest.raises(stores.BadLedger, match="Lower nvidia_rollout_max_unavailable"):
        shared.update(with_slots(NODES[100:101]))
    shared.update(lambda ledger: ledger.slots.pop(NODES[0]))

    assert list(shared.read().slots) == NODES[1:100]


def test_a_worker_keeps_its_turn_until_it_has_written_and_needs_none_to_look():
    lease, turns = Lease(conflicts=1), []

    @contextlib.contextmanager
    def turn():
        turns.append(lease.text)
        yield
        turns.append(lease.text)

    stores.InCluster(lease, turn).update(lambda _: None)
    stores.InCluster(lease, turn).update(with_slots(["gpu1"]))

    assert turns == ["", lease.text]


def test_the_wait_for_a_turn_does_not_use_up_the_time_for_the_write(monkeypatch):
    lease, clock = Lease(conflicts=1), Mock(monotonic=Mock(return_value=0))
    monkeypatch.setattr(waiting, "time", clock)

    @contextlib.contextmanager
    def late_turn():
        clock.monotonic.return_value += stores.CONTENTION_SECONDS + 1
        yield

    stores.InCluster(lease, late_turn).update(with_slots(["gpu1"]))

    assert list(stores.InCluster(lease).read().slots) == ["gpu1"]


def test_the_heartbeat_does_not_queue_behind_the_workers(monkeypatch):
    monkeypatch.setattr(ledgers, "connect", lambda _: Lease())
    monkeypatch.setattr(ledgers.shared_looks, "lock", Mock(side_effect=AssertionError("it waits for a turn")))
    monkeypatch.setattr(ledgers.liveness, "start_heartbeat", lambda _, store: store().update(with_slots(["gpu1"])))

    ledgers.start_heartbeat(HostState("gpu1", Scope(SITE), settings(), node="gpu1"))


@pytest.fixture
def large_cluster(monkeypatch, tmp_path):
    """Its Nodes by name. A list of all of them is shared for an hour, and `whole_lists` counts those."""
    cluster = SimpleNamespace(nodes={"own": Node("own")}, whole_lists=0)

    def nodes(_api, only=""):
        cluster.whole_lists += not only
        return {name: node for name, node in cluster.nodes.items() if only in ("", name)}

    def rows(*_):
        for node in cluster.nodes.values():
            status = "Ready" if node.ready else "NotReady"
            yield {"Name": node.name, "Status": f"{status},SchedulingDisabled" if node.cordoned else status}

    monkeypatch.setattr(store.constants, "DEFAULT_LOCAL_TMP", str(tmp_path))
    monkeypatch.setattr(availability, "SHARED_LOOK_SECONDS", 3600)
    monkeypatch.setattr(availability, "connect", lambda _: Mock(rows=rows))
    monkeypatch.setattr(reading, "nodes", nodes)
    store.write(availability.MEMBERS, availability.Members(set(), set(), set(), set(), cluster_size=5000))
    return cluster


def down_with(cluster, *nodes):
    cluster.nodes |= {node.name: node for node in nodes}
    return availability.down(HostState("own", Scope(SITE), settings(), node="own", latest_node=Node("own")))


def test_a_large_cluster_is_listed_seldom_and_its_cordons_and_lost_nodes_count_at_once(large_cluster):
    tainted = [Node(name, taints=[QUARANTINE_TAINT]) for name in ("tainted", "own")]

    assert down_with(large_cluster, *tainted, Node("back", ready=False)) == {"tainted", "back"}
    changed = [Node("back"), Node("lost", ready=False), Node("cordoned", cordoned=True)]
    assert down_with(large_cluster, *changed) == {"tainted", "lost", "cordoned"}
    assert large_cluster.whole_lists == 1


def test_a_node_that_opens_and_keeps_its_taint_stays_in_the_budget(large_cluster):
    closed = {"cordoned": True, "annotations": {CLOSED_ANNOTATION: "{}"}, "taints": [QUARANTINE_TAINT]}
    assert down_with(large_cluster, Node("barred", **closed), Node("proven", **closed)) == {"barred", "proven"}

    assert down_with(large_cluster, Node("barred", taints=[QUARANTINE_TAINT]), Node("proven")) == {"barred"}


@pytest.mark.parametrize(
    ("spec", "status"),
    [
        ({"resourceClaims": [{"name": "gpu", "resourceClaimName": "wanted"}]}, {}),
        ({}, {"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": "wanted"}]}),
        ({}, {"extendedResourceClaimStatus": {"resourceClaimName": "wanted"}}),
    ],
    ids=["by name", "from a template", "for an extended resource"],
)
def test_a_drain_reads_only_the_claims_of_its_nodes_pods(spec, status):
    metadata = {"name": "train", "namespace": "ml", "uid": "u"}
    pod = {"metadata": metadata, "spec": {"nodeName": "gpu1", "containers": [], **spec}, "status": status}
    results = [{"driver": "gpu.nvidia.com", "pool": "gpu1", "device": "gpu-0"}]
    held = {"allocation": {"devices": {"results": results}}, "reservedFor": [{"resource": "pods", "uid": "u"}]}

    def items(_version, kind, namespace="", field_selector=""):
        if kind == "Pod":
            return [pod]
        assert (namespace, field_selector) == ("ml", "metadata.name=wanted")
        return [{"metadata": {"name": "wanted", "namespace": "ml"}, "spec": {}, "status": held}]

    found = reading.of_node(Mock(items=items), "gpu1")

    assert [each.name for each in found.workloads("gpu1", all_kinds=False)] == ["train"]
