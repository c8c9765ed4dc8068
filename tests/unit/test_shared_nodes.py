"""What a run must leave to other runs, to administrators and to users."""

import json
from dataclasses import replace

import pytest

from ansible_collections.gpufleet.stack.plugins.plugin_utils._kube import cordons, reading
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model import names, roles
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.cluster import Node
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.operations import MAINTAIN, SITE, VALIDATE
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.plan import Scope
from ansible_collections.gpufleet.stack.plugins.plugin_utils._rollout import budget
from ansible_collections.gpufleet.stack.plugins.plugin_utils._rollout.budget import CHANGING, DRAINING, WAITING, Slot
from ansible_collections.gpufleet.stack.plugins.plugin_utils._rollout.progress import Progress
from ansible_collections.gpufleet.stack.plugins.plugin_utils._stages import ledgers, node_taints
from ansible_collections.gpufleet.stack.plugins.plugin_utils._stages.state import HostState, Observed
from tests.builders import settings

CLOSURE = {names.CLOSED_ANNOTATION: json.dumps({"format": 1, "cordoned": True, "labels": []})}
STATE = HostState("a", Scope(SITE), settings())
LIMITS = budget.Limits("abcd", "100%", "fixed", 1, 2)


def test_a_closed_node_is_left_to_the_run_that_has_its_slot():
    node = Node("a", annotations=CLOSURE, cordoned=True)
    states = STATE, replace(STATE, progress=Progress(holds_slot=True))
    assert [node_taints.is_anothers(state, node) for state in states] == [True, False]


@pytest.mark.parametrize(("manager", "cordoned"), [("gpufleet", False), ("kubectl", None)])
def test_a_cordon_that_has_replaced_ours_stays(manager, cordoned):
    fields = [{"manager": manager, "fieldsV1": {"f:spec": {"f:unschedulable": {}}}}]
    metadata = {"name": "a", "resourceVersion": "1", "annotations": CLOSURE, "managedFields": fields}
    node = reading.node({"metadata": metadata, "spec": {"unschedulable": True}})
    assert cordons.reopening(node, is_proven=True).cordoned is cordoned


@pytest.mark.parametrize(("kind", "is_operand"), [("Job", False), ("DaemonSet", True)])
def test_a_job_that_selects_on_the_operators_label_is_still_a_job(kind, is_operand):
    metadata = {"namespace": "ml", "name": "a", "uid": "1", "ownerReferences": [{"kind": kind, "name": "a"}]}
    spec = {"containers": [], "nodeSelector": {"nvidia.com/gpu.deploy.driver": "true"}}
    assert bool(reading.pod({"metadata": metadata, "spec": spec, "status": {}}).operand) == is_operand


@pytest.mark.parametrize(
    ("target", "phase", "entitled"),
    [("upgrade", CHANGING, ["site"]), ("upgrade", WAITING, ["site"]), ("maintain-1", WAITING, ["maintain"])],
)
def test_a_held_slot_is_left_to_a_run_that_can_finish_it(target, phase, entitled):
    scopes = {
        "site": Scope(SITE),
        "tags": Scope(SITE, selected=(roles.EXPORTER,)),
        "maintain": Scope(replace(MAINTAIN, user_tasks="2"), ()),
        "validate": Scope(VALIDATE),
    }
    state = replace(STATE, observed=Observed(slot=Slot("a", "", target, phase)))
    states = {name: replace(state, scope=scope) for name, scope in scopes.items()}
    assert [name for name in states if not ledgers.is_for_another_run(states[name], ledgers.Ledger())] == entitled


def take(node, ledger, limits=LIMITS, down=()):
    return budget.take(
        ledger, node, Slot(node, "me", "t", DRAINING), limits, lambda: down, lambda slot: bool(slot.run), now=0
    )


def test_a_canary_that_stays_closed_holds_the_budget_and_not_the_window():
    ledger = budget.Ledger({"a": Slot("a", "", "t", CHANGING)}, {"t": budget.Tally(failed=["a"])})
    assert "budget of 1" in take("b", ledger, replace(LIMITS, max_unavailable="1")).message
    assert take("b", ledger) is None


def test_a_node_that_has_waited_keeps_to_the_window():
    held = {"a": Slot("a", "me", "t", CHANGING), "b": Slot("b", "me", "t", WAITING)}
    assert "window is full" in take("b", budget.Ledger(held, {"t": budget.Tally(1)}), down="ab").message


def test_without_a_cluster_the_other_half_of_the_inventory_counts():
    ledger = budget.Ledger(targets={"t": budget.Tally(failed=["y", "z"])})
    assert take("a", ledger, replace(LIMITS, is_whole=False)).reason == "rollout_stopped"
