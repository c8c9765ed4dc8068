"""A converged host's checks run in the survey's module call, and only a proof that still stands counts."""

from dataclasses import replace
from unittest.mock import ANY, Mock

import pytest

from ansible_collections.gpufleet.stack.plugins.module_utils import _validation
from ansible_collections.gpufleet.stack.plugins.module_utils._checks import _inspection, _proof, _results
from ansible_collections.gpufleet.stack.plugins.module_utils._components import _registry
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.checks import options
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.operations import SITE
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.plan import Plan, Scope
from ansible_collections.gpufleet.stack.plugins.plugin_utils._rollout.budget import CHANGING, Slot
from ansible_collections.gpufleet.stack.plugins.plugin_utils._stages import prove_host
from ansible_collections.gpufleet.stack.plugins.plugin_utils._stages import survey as survey_stage
from ansible_collections.gpufleet.stack.plugins.plugin_utils._stages.state import HostState, Observed
from tests.builders import settings, survey

PROOF = _proof.blank("s") | {"checks": {"health": "pass", "cuda": "pass", "dra": "pass"}}


@pytest.fixture
def checks(monkeypatch):
    functions = {name: Mock(return_value=_results.passed("now")) for name in _registry.CHECKS_ON_HOST}
    for name, function in functions.items():
        monkeypatch.setitem(_registry.CHECKS, name, _registry.CHECKS[name]._replace(on_host=function))
    monkeypatch.setattr(_inspection.Inspection, "reading", [])
    return functions


def confirm(names=_registry.CHECKS_ON_HOST, proof=PROOF):
    return _validation.confirm(_inspection.Inspection(**options(settings())), names, proof)


def test_only_the_cheap_checks_that_are_proven_and_switched_on_run_again(checks):
    assert confirm(["cuda"])["checks"] == {"cuda": _results.recalled("pass")}
    assert confirm(proof=PROOF | {"checks": {}}) is None
    assert not any(function.called for function in checks.values())

    assert confirm()["checks"] == {"health": _results.passed("now") | {"time": ANY}, "cuda": _results.recalled("pass")}
    assert [name for name, function in checks.items() if function.called] == ["health"]


@pytest.mark.parametrize("result", [_results.failed("", "", ""), _results.warned("", "", ""), _results.skipped("")])
def test_any_other_result_confirms_nothing(checks, result):
    checks["health"].return_value = result
    assert confirm() is None


@pytest.mark.parametrize(
    ("owed", "closed", "calls"), [(["health"], False, 0), (["health", "toolkit"], False, 1), (["health"], True, 1)]
)
def test_the_host_is_asked_again_if_it_owes_more_or_is_closed(checks, owed, closed, calls):
    observed = Observed(survey(), confirmed=confirm(), slot=Slot("a", "", "", CHANGING) if closed else None)
    state = HostState("a", Scope(SITE), settings(), node="a", observed=observed)
    state.plan = replace(Plan(), checks=owed, checks_on_host=owed)
    task = Mock(link=Mock(run=Mock(return_value=confirm())))

    prove_host.check(task, state)

    assert (task.link.run.call_count, state.proof.checks["health"]["status"]) == (calls, "pass")
    assert calls or list(state.proof.checks) == owed


def test_a_check_that_crashes_leaves_the_survey_to_the_plain_module():
    state, facts = HostState("a", Scope(SITE), settings()), survey()
    task = Mock(link=Mock(run=Mock(side_effect=[{"failed": True}, {"ansible_facts": {"gpufleet": facts}}])))

    survey_stage._survey(task, state)

    assert [call.args[0] for call in task.link.run.call_args_list] == ["_survey_and_confirm", "gpu_facts"]
    assert (state.survey, state.observed.confirmed) == (facts, None)
