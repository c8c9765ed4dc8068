"""What a run must leave to other runs, to administrators and to users."""

import json
from dataclasses import replace

import pytest

from ansible_collections.gpufleet.stack.plugins.plugin_utils import _names
from ansible_collections.gpufleet.stack.plugins.plugin_utils._cluster import closing, reading
from ansible_collections.gpufleet.stack.plugins.plugin_utils._cluster.model import Node
from ansible_collections.gpufleet.stack.plugins.plugin_utils._planning.model import Obstacle, Plan, Scope
from ansible_collections.gpufleet.stack.plugins.plugin_utils._rollout import budget
from ansible_collections.gpufleet.stack.plugins.plugin_utils._rollout.budget import CHANGING, DRAINING, WAITING, Slot
from ansible_collections.gpufleet.stack.plugins.plugin_utils._stages import gates, ledgers
from ansible_collections.gpufleet.stack.plugins.plugin_utils._stages.state import HostState
from tests.builders import settings

CLOSURE = {_names.CLOSED_ANNOTATION: json.dumps({"format": 1, "cordoned": True, "labels": []})}
STATE = HostState("a", Scope("site"), settings(), driver_version="580.1")
LIMITS = budget.Limits("abcd", "100%", "fixed", 1, 2)


def test_only_the_run_with_the_slot_opens_a_closed_node():
    node = Node("a", annotations=CLOSURE, cordoned=True)
    states = STATE, replace(STATE, slot=Slot("a", "run", "t", CHANGING))
    assert [gates.opening(state, node).cordoned for state in states] == [None, False]


@pytest.mark.parametrize(("manager", "cordoned"), [("gpufleet", False), ("kubectl", None)])
def test_a_cordon_that_has_replaced_ours_stays(manager, cordoned):
    fields = [{"manager": manager, "fieldsV1": {"f:spec": {"f:unschedulable": {}}}}]
    metadata = {"name": "a", "resourceVersion": "1", "annotations": CLOSURE, "managedFields": fields}
    assert closing.reopening(reading.node({"metadata": metadata, "spec": {"unschedulable": True}})).cordoned is cordoned


@pytest.mark.parametrize(("kind", "is_operand"), [("Job", False), ("DaemonSet", True)])
def test_a_job_that_selects_on_the_operators_label_is_still_a_job(kind, is_operand):
    metadata = {"namespace": "ml", "name": "a", "uid": "1", "ownerReferences": [{"kind": kind, "name": "a"}]}
    spec = {"containers": [], "nodeSelector": {"nvidia.com/gpu.deploy.driver": "true"}}
    assert bool(reading.pod({"metadata": metadata, "spec": spec, "status": {}}).operand) == is_operand


def test_a_node_that_a_failure_has_left_without_its_driver_stays_closed():
    failed = replace(STATE, driver_version="", halt=Obstacle("step_failed", ""))
    assert [gates.may_open(replace(failed, had_driver=had)) for had in (True, False)] == [False, True]


def test_a_rolled_back_node_opens_only_on_proof():
    state = replace(STATE, halt=Obstacle("rolled_back", ""), entered=[_names.DRIVER], plan=Plan(checks=["cuda"]))
    assert [gates.may_open(replace(state, proven=proven)) for proven in ({}, {"cuda": "pass"})] == [False, True]


@pytest.mark.parametrize(
    ("target", "phase", "entitled"),
    [("upgrade", CHANGING, ["site"]), ("upgrade", WAITING, ["site"]), ("maintain-1", WAITING, ["maintain"])],
)
def test_a_held_slot_is_left_to_a_run_that_can_finish_it(target, phase, entitled):
    scopes = {
        "site": Scope("site"),
        "tags": Scope("site", selected=(_names.EXPORTER,)),
        "maintain": Scope("site", (), maintains="2"),
        "validate": Scope("validate"),
    }
    state = replace(STATE, found_slot=Slot("a", "", target, phase))
    assert [name for name in scopes if not ledgers.is_for_another_run(replace(state, scope=scopes[name]))] == entitled


def take(node, ledger, limits=LIMITS, down=()):
    return budget.take(ledger, node, Slot(node, "me", "t", DRAINING), limits, lambda: down, lambda slot: bool(slot.run))


def test_a_canary_that_stays_closed_holds_the_budget_and_not_the_window():
    ledger = budget.Ledger({"a": Slot("a", "", "t", CHANGING)}, {"t": budget.Progress(failed=["a"])})
    assert "budget of 1" in take("b", ledger, replace(LIMITS, max_unavailable="1")).message
    assert take("b", ledger) is None


def test_a_node_that_has_waited_keeps_to_the_window():
    held = {"a": Slot("a", "me", "t", CHANGING), "b": Slot("b", "me", "t", WAITING)}
    assert "window is full" in take("b", budget.Ledger(held, {"t": budget.Progress(1)}), down="ab").message


def test_without_a_cluster_the_other_half_of_the_inventory_counts():
    ledger = budget.Ledger(targets={"t": budget.Progress(failed=["y", "z"])})
    assert take("a", ledger, replace(LIMITS, is_whole=False)).reason == "rollout_stopped"
