"""Tuning: its settings, what it reads from nvidia-smi, and what it plans."""

import copy
import json
from dataclasses import replace

import pytest

from ansible_collections.gpufleet.stack.plugins.module_utils._components._footprints import ROLLBACK_RECORD
from ansible_collections.gpufleet.stack.plugins.module_utils._components._nvidia_tuning import (
    TUNING_AT_BOOT,
    TUNING_RECORD,
)
from ansible_collections.gpufleet.stack.plugins.module_utils._gpu import _smi, _tuning, _tuning_limits
from ansible_collections.gpufleet.stack.plugins.module_utils._system._process import HostError
from ansible_collections.gpufleet.stack.plugins.plugin_utils._components.registry import COMPONENTS
from ansible_collections.gpufleet.stack.plugins.plugin_utils._components.tuning.unit import PATH as UNIT
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.operations import SITE
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.plan import Plan, Scope
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.steps import Disruption, LoadDriver, disruption_of
from ansible_collections.gpufleet.stack.plugins.plugin_utils._planning import rollbacks, task_order
from tests import builders
from tests.builders import H100, converged, faults, holder, labelled_cluster, mig_gpu, plan, reasons, settings, survey
from tests.machines import report
from tests.simulated_host import SimulatedHost

ROLE = "nvidia_tuning"
FIRST, SECOND = "0000:00:00.0", "0000:01:00.0"
FACTORY = {"power_limit": "700", "compute_mode": "default", "ecc_mode": "enabled"}
ALL = {"power_limit": 500, "gpu_clocks": "1200,1400", "compute_mode": "exclusive_process", "ecc_mode": False}


def gpu(address, **changes):
    return {
        "address": address,
        "product": "NVIDIA H100",
        "architecture": "Hopper",
        "is_persistent": True,
        "in_mig_mode": False,
        "values": dict(FACTORY),
        "ecc_in_effect": "enabled",
        "default_power_limit": "700",
        "ranges": {"power_limit": [200, 700], "gpu_clocks": [345, 1980], "memory_clocks": [2619, 2619]},
        "gpu_clock": 345,
        **changes,
    }


def host(**second):
    """A converged host with two untuned GPUs. The arguments change the second."""
    return converged(survey(gpus=(H100, H100))) | {"tuning": [gpu(FIRST), gpu(SECOND, **second)]}


def planned(facts, tuning, scope=None, **variables):
    own = {f"{ROLE}_{name}": value for name, value in ({"enabled": True} | tuning).items()}
    return plan(facts, labelled_cluster(), scope, **{"nvidia_rollout_max_disruption": "reboot"} | own | variables)


def steps(facts, tuning, **variables):
    result = planned(facts, tuning, **variables)
    assert result.blockers == []
    return [step for step in result.steps if step.role == ROLE]


def actions(facts, tuning):
    return [step.action for step in steps(facts, tuning)]


class TunedHost(SimulatedHost):
    """Its GPUs hold their clock limits in `locks`, which planning does not look at."""

    file_before_tuning = file_after_tuning = SimulatedHost.file

    def tune(self, step):
        for each in self.facts["tuning"]:
            for name, value in step.gpus.get(each["address"], {}).items():
                if name not in _tuning.CLOCKS:
                    each["values"][name] = FACTORY[name] if value == "default" else value
                elif value == "default":
                    each.get("locks", {}).pop(name, None)
                else:
                    each.setdefault("locks", {})[name] = value
            if each.get("locks") == {}:
                del each["locks"]

    tune_after_reboot = tune

    def reboot(self, _step):
        for each in self.facts["tuning"]:
            each["ecc_in_effect"] = each["values"]["ecc_mode"]

    def disable(self, step):
        assert UNIT in self.facts["files"], "systemd does not know the unit"
        self.service(step)


def after(facts, taken):
    simulated = TunedHost(copy.deepcopy(facts))
    for step in task_order.in_order(ROLE, taken):
        getattr(simulated, step.action)(step)
    if UNIT in simulated.facts["files"]:  # systemd finds a new file by itself
        states = ("active", "enabled", "masked", "needs_reload")
        simulated.facts["services"].setdefault(TUNING_AT_BOOT, dict.fromkeys(states, False))
    else:
        unit = simulated.facts["services"].pop(TUNING_AT_BOOT, {"enabled": False})
        assert not unit["enabled"], "the link to the deleted unit is left behind"
    return simulated.facts


def tuned(tuning, facts=None):
    facts = facts or host()
    return after(facts, steps(facts, tuning))


# Settings


@pytest.mark.parametrize(
    ("name", "spellings", "meant"),
    [
        ("power_limit", [300, 300.0, "300", "300W", " 300 w ", "300.00 W", "300 Watts"], "300"),
        ("power_limit", [287.5, "287.50W"], "287.5"),
        ("power_limit", ["Default"], "default"),
        ("power_limit", ["", " ", None], ""),
        ("gpu_clocks", ["1200,1400", "1200, 1400 MHz", "1200MHz-1400MHz", "1200 to 1400", "1200 1400"], "1200,1400"),
        ("gpu_clocks", [[1200, 1400], (1200, "1400"), "[1200, 1400]"], "1200,1400"),
        ("memory_clocks", [1215, "1215 MHZ", [1215]], "1215,1215"),
        ("compute_mode", ["EXCLUSIVE_PROCESS", "Exclusive Process", "exclusive-process", 3], "exclusive_process"),
        ("compute_mode", ["DEFAULT", 0], "default"),
        ("ecc_mode", [True, 1, "On", "ENABLED"], "enabled"),
        ("ecc_mode", [False, 0, "off", "Disabled"], "disabled"),
        ("gpus", [[1, 0], "0-1", "0, 1", "[0, 1]", (0, 1)], [0, 1]),
        ("gpus", [0, "0"], [0]),
        ("gpus", ["ALL"], "all"),
    ],
)
def test_a_value_as_people_type_it(name, spellings, meant):
    for typed in spellings:
        assert settings(**{f"{ROLE}_{name}": typed}).values[f"{ROLE}_{name}"] == meant, typed


@pytest.mark.parametrize(
    ("name", "typed", "words"),
    [
        *(("power_limit", typed, "number of watts") for typed in (0, -5, "80%", "0.3kW", 300000, True, [300], "1,000")),
        *(("gpu_clocks", typed, "clock in MHz") for typed in (0, "1.4GHz", "1,2,3", "1200,", [], {"min": 1}, False)),
        ("gpu_clocks", "1400,1200", "lowest clock first, as in 1200,1400"),
        ("compute_mode", "PROHIBITED", "could never be proven"),
        ("compute_mode", "exclusive_thread", "must be default or exclusive_process"),
        ("ecc_mode", "default", "must be enabled or disabled"),
        ("gpus", "GPU-1234", "must be all, or numbers"),
        ("gpus", [], "must be all, or numbers"),
    ],
)
def test_a_bad_value_is_refused_with_the_cause(name, typed, words):
    (fault,) = faults(**{f"{ROLE}_{name}": typed})
    assert fault.startswith(f"{ROLE}_{name} ")
    assert words in fault


# nvidia-smi


@pytest.mark.parametrize(
    ("model", "power", "gpu_clocks", "memory_clocks"),
    [
        ("a100", [100, 400], [210, 1410], [1215, 1215]),
        ("b200", [200, 1000], [120, 1965], [3402, 3996]),
        ("gb200", [200, 1200], [120, 2062], [3996, 3996]),  # the GPU's limits, and not the module's
        ("t4", [60, 70], [300, 1590], [405, 5001]),
    ],
)
def test_the_limits_of_real_gpus(captures, model, power, gpu_clocks, memory_clocks):
    state = _tuning.state_of(_smi.parse((captures / f"qx-{model}.xml").read_text())[0])
    assert state["ranges"] == {"power_limit": power, "gpu_clocks": gpu_clocks, "memory_clocks": memory_clocks}
    assert state["values"] == FACTORY | {"power_limit": str(power[1])}
    assert (state["default_power_limit"], state["ecc_in_effect"]) == (str(power[1]), "enabled")
    assert state["is_persistent"] == (model != "b200")


def state_of(xml):
    return _tuning.state_of(_smi.parse(report("1b", more=xml))[0])


@pytest.mark.parametrize(
    ("section", "asked", "enforced"),
    [
        ("power_readings", "power_limit", "enforced_power_limit"),
        ("gpu_power_readings", "requested_power_limit", "current_power_limit"),
    ],
)
def test_the_limit_that_was_set_counts_and_not_a_lower_one_that_is_enforced(section, asked, enforced):
    xml = f"<{section}><{enforced}>200.00 W</{enforced}><{asked}>262.50 W</{asked}></{section}>"
    assert state_of(xml)["values"] == {"power_limit": "262.5"}


@pytest.mark.parametrize("name", _tuning.NAMES)
def test_a_gpu_that_lacks_a_feature_refuses_it(name):
    state = state_of(
        "<compute_mode>N/A</compute_mode><ecc_mode><pending_ecc>N/A</pending_ecc></ecc_mode>"
        "<gpu_power_readings><min_power_limit>N/A</min_power_limit></gpu_power_readings>"
        "<supported_clocks>N/A</supported_clocks>"
    )
    with pytest.raises(_tuning_limits.NotAllowed, match=f"cannot be set. Remove {ROLE}_{name} "):
        _tuning_limits.require_allowed(0, state, {name: "1"})


UNSUPPORTED = "Setting it is not supported for GPU 00000000:1B:00.0.\nTreating as warning and moving on.\nAll done.\n"


@pytest.mark.parametrize(
    ("values", "answer", "code", "words"),
    [
        ({"gpu_clocks": "0,1400"}, UNSUPPORTED, 0, "does not take the GPU clocks 0 to 1400 MHz: Setting it is not"),
        ({"gpu_clocks": "default"}, "Insufficient Permissions", 4, "Insufficient Permissions"),
        ({"compute_mode": "exclusive_process"}, "All done.", 0, "no error, but the compute mode of GPU 0 is default"),
    ],
)
def test_a_setting_that_has_not_taken_is_an_error(machine, values, answer, code, words):
    machine.prints("nvidia-smi -q -x", report("1b", more="<compute_mode>Default</compute_mode>"))
    machine.prints("nvidia-smi -i *", answer, code)
    with pytest.raises(HostError, match=words):
        _tuning.change({0: values}, _tuning.read("/", 10), "/")


def test_clocks_that_a_gpu_cannot_lock_do_not_keep_the_rest_from_being_put_back(machine):
    machine.prints("nvidia-smi -i 0000:1b:00.0 -rmc", UNSUPPORTED)
    machine.prints("nvidia-smi -i 0000:1b:00.0 -rgc", "it got this far", 255)
    with pytest.raises(HostError, match="it got this far"):
        _tuning.change({0: {"memory_clocks": "default", "gpu_clocks": "default"}}, _tuning.read("/", 10), "/")


def test_nothing_is_read_while_a_gpu_is_missing(machine):
    machine.plug("0a")
    with pytest.raises(HostError, match="sees 1 of the 2 GPUs"):
        _tuning.read("/", 10)


# Blockers

PLUGIN = {"nvidia_device_plugin_enabled": True}
EXCLUSIVE = {"compute_mode": "exclusive_process"}


def refusal(facts, tuning, **variables):
    result = planned(facts, tuning, **variables)
    assert not [step for step in result.steps if step.role == ROLE]
    (blocker,) = (each for each in result.blockers if "tuning" in each.reason or each.reason == "bad_record")
    return f"{blocker.reason}: {blocker.message}. {blocker.fix}"


@pytest.mark.parametrize(
    ("second", "tuning", "words"),
    [
        (
            {"ranges": {"power_limit": [60, 70]}, "product": "Tesla T4"},
            {"power_limit": 300},
            "bad_tuning: nvidia_tuning_power_limit is 300 W, and GPU 1 (Tesla T4) allows 60 to 70 W. Set nvidia_tun",
        ),
        ({}, {"gpu_clocks": "0,2100"}, "is 0 to 2100 MHz, and GPU 0 (NVIDIA H100) allows 345 to 1980 MHz"),
        ({}, {"gpu_clocks": "100,1400"}, "allows 345 to 1980 MHz"),
        ({}, {"memory_clocks": 2619}, "the memory clocks of GPU 0 (NVIDIA H100) cannot be set"),
        ({"architecture": "Pascal"}, {"gpu_clocks": 1000}, "the GPU clocks of GPU 1"),
        ({"is_persistent": False}, {"power_limit": 300}, "persistence mode is off on GPU 1"),
        ({"in_mig_mode": True}, EXCLUSIVE, "GPU 1 (NVIDIA H100) cannot have the compute mode"),
        ({}, {"power_limit": 300, "gpus": "1-2"}, "names GPU 2, and the host has GPUs 0 to 1"),
    ],
)
def test_what_a_gpu_does_not_allow_blocks_the_host(second, tuning, words):
    assert words in refusal(host(**second), tuning)


@pytest.mark.parametrize(
    ("tuning", "variables", "words"),
    [
        ({"compute_mode": "default"}, PLUGIN | {"nvidia_device_plugin_sharing": "mps"}, "MPS daemon sets"),
        (EXCLUSIVE, PLUGIN | {"nvidia_device_plugin_sharing": "time_slicing"}, "time-slicing shares"),
        (EXCLUSIVE, {"nvidia_dra_feature_gates": {"TimeSlicingSettings": True}}, "TimeSlicingSettings sets"),
        (EXCLUSIVE, {"nvidia_dra_feature_gates": {"ConsumableShares": True}}, "ConsumableShares shares"),
        (EXCLUSIVE, {"nvidia_mig_enabled": True, "nvidia_mig_layout": {"1g.10gb": 7}}, "splits GPU 0"),
        ({"power_limit": 300}, {"nvidia_driver_persistence_enabled": False}, "persistence_enabled: true"),
    ],
)
def test_what_does_not_fit_the_stack_is_refused_before_there_is_a_driver(tuning, variables, words):
    assert words in refusal(survey(), tuning, **variables)


def test_a_gpu_may_leave_mig_and_become_exclusive_in_one_run():
    facts = host(in_mig_mode=True) | {"mig": [mig_gpu(0), mig_gpu(1, _1g_10gb=7)]}
    whole = {"nvidia_mig_enabled": True, "nvidia_mig_layout": [{"gpus": "all", "profiles": {}}]}
    assert disruption_of(steps(facts, EXCLUSIVE, **whole)) == Disruption.RELOAD


def test_persistence_mode_that_this_run_turns_on_counts():
    facts = host(is_persistent=False)
    facts["services"]["nvidia-persistenced.service"]["active"] = False
    assert "tune" in actions(facts, {"power_limit": 300})


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        '{"format": 2, "gpus": {}, "ecc_before": {}, "is_finished": true}',
        json.dumps({"format": 1, "gpus": {FIRST: {"gpu_clocks": 5}}, "ecc_before": {}, "is_finished": True}),
        json.dumps({"format": 1, "gpus": {}, "ecc_before": {FIRST: "on"}, "is_finished": True}),
    ],
)
def test_a_damaged_record_is_named(text):
    facts = host()
    facts["files"][TUNING_RECORD] = text
    assert refusal(facts, ALL).startswith(f"bad_record: {TUNING_RECORD}")


def test_gpus_that_do_not_answer_block_a_change_but_not_the_removal_of_the_driver():
    facts = tuned(ALL) | {"tuning": "nvidia-smi did not answer within 60 s"}
    assert refusal(facts, ALL).startswith("tuning_unreadable")
    result = planned(facts, {"state": "absent"}, nvidia_driver_state="absent")
    assert [step.action for step in result.steps if step.role == ROLE] == ["disable", "cleanup", "file_after_tuning"]
    assert any("the ECC mode stays as it is" in note for note in result.notes)


# Changes


def test_a_change_is_a_reload_and_converges():
    tuning = {"power_limit": 500, "gpu_clocks": "0,1400"}
    result = planned(host(), tuning, nvidia_rollout_max_disruption="reload")
    assert (result.blockers, result.needs_slot, disruption_of(result.steps)) == ([], True, Disruption.RELOAD)
    assert "give GPU 0, 1 the power limit 500 W, GPU clocks 0 to 1400 MHz" in [step.summary for step in result.steps]
    facts = tuned(tuning)
    assert [line for line in facts["files"][UNIT].splitlines() if line.startswith("Exec")] == [
        f"ExecStart=-nvidia-smi -i {address} {option}"
        for address in (FIRST, SECOND)
        for option in ("-pl 500", "-lgc 0,1400")
    ]
    assert steps(facts, tuning) == []


def test_a_busy_node_is_deferred():
    facts = host()
    facts["driver"]["holders"] = [holder()]
    assert reasons(planned(facts, {"power_limit": 500})) == ["busy"]


def test_another_ecc_mode_is_a_reboot_and_needs_no_unit():
    tuning = {"ecc_mode": False}
    (blocker,) = planned(host(), tuning, nvidia_rollout_max_disruption="reload").blockers
    assert (blocker.reason, "the ECC mode changes" in blocker.message) == ("disruption_not_allowed", True)
    assert actions(host(), tuning) == ["file_before_tuning", "tune", "reboot", "tune_after_reboot", "file_after_tuning"]


@pytest.mark.parametrize(("wanted", "disruption"), [("disabled", Disruption.REBOOT), ("enabled", Disruption.RELOAD)])
def test_an_ecc_mode_that_is_pending(wanted, disruption):
    facts = host(values=FACTORY | {"ecc_mode": "disabled"})
    tuning = {"ecc_mode": wanted, "gpus": 1}
    assert disruption_of(steps(facts, tuning)) == disruption
    second = tuned(tuning, facts)["tuning"][1]
    assert (second["ecc_in_effect"], second["values"]["ecc_mode"]) == (wanted, wanted)


def test_what_a_gpu_has_already_is_taken_over_with_no_disruption():
    taken = steps(host(values=FACTORY | {"power_limit": "500"}), {"power_limit": 500, "ecc_mode": True, "gpus": 1})
    assert [step.action for step in taken] == ["file", "service", "file_after_tuning"]
    assert disruption_of(taken) == Disruption.NONE


@pytest.mark.parametrize(
    ("drift", "summaries"),
    [
        ({"values": FACTORY | {"power_limit": "650"}}, ["give GPU 1 the power limit 500 W"]),
        ({"gpu_clock": 1980}, ["give GPU 1 the GPU clocks 1200 to 1400 MHz"]),
        ({"gpu_clock": 1410}, []),
    ],
)
def test_drift_is_noticed(drift, summaries):
    tuning = {"power_limit": 500, "gpu_clocks": "1200,1400"}
    facts = tuned(tuning)
    facts["tuning"][1] |= drift
    assert [step.summary for step in steps(facts, tuning) if step.action == "tune"] == summaries


def test_what_is_taken_out_is_put_back_and_what_was_never_set_is_not_touched():
    facts = tuned({"power_limit": 500, "gpu_clocks": 1400}, host(values=FACTORY | {"compute_mode": "prohibited"}))
    first, second = tuned({"power_limit": 500, "gpus": [0]}, facts)["tuning"]
    assert first == gpu(FIRST, values=FACTORY | {"power_limit": "500"})
    assert second == gpu(SECOND, values=FACTORY | {"compute_mode": "prohibited"})


@pytest.mark.parametrize("tuning", [ALL | {"state": "absent"}, {}])
def test_removal_leaves_the_host_as_it_was_found(tuning):
    found = host(values=FACTORY | {"ecc_mode": "disabled"}, ecc_in_effect="disabled")
    assert tuned(tuning, tuned(ALL | {"ecc_mode": True}, tuned(ALL, found))) == found
    assert steps(found, tuning) == []


CHANGES = [({}, ALL), (ALL, {"gpu_clocks": 900}), ({"gpu_clocks": 900}, ALL), (ALL, {"state": "absent"})]


@pytest.mark.parametrize(("earlier", "later"), CHANGES)
def test_a_rollback_from_any_step_restores_the_host(earlier, later):
    before = tuned(earlier)
    result = planned(before, later)
    # As a later run would read it from the host.
    recorded = before | {"files": {ROLLBACK_RECORD: rollbacks.record(result.rollbacks)}}
    resumed = Plan()
    rollbacks.reconcile_with_record(replace(builders.host(recorded), unfinished_target=""), resumed)
    undo = resumed.rollbacks[ROLE]
    taken = steps(before, later)
    for count in range(len(taken) + 1):
        assert after(after(before, taken[:count]), undo) == before, count


@pytest.mark.parametrize(("earlier", "later"), CHANGES)
def test_a_killed_run_is_finished_or_taken_back_by_the_next(earlier, later):
    before = tuned(earlier)
    taken = steps(before, later)
    for count in range(len(taken)):
        killed = after(before, taken[:count])
        for tuning, expected in ((later, tuned(later, before)), (earlier, before), ({"state": "absent"}, host())):
            assert tuned(tuning, killed) == expected, (count, tuning)


# With the other roles


def test_a_first_install_takes_no_slot_and_leaves_another_ecc_mode_to_the_next_run():
    result = planned(survey(), ALL)
    (tune,) = (step for step in result.steps if step.action == "tune")
    assert (result.blockers, result.needs_slot, tune.if_ecc_differs) == ([], False, "defer")
    assert result.steps.index(tune) > result.steps.index(result.steps_of(LoadDriver, Scope(SITE))[0])


def test_alone_on_a_host_with_no_driver_it_waits():
    result = planned(survey(), ALL, Scope(SITE, (ROLE,), (ROLE,)))
    assert result.set_aside[ROLE].reason == "no_driver"


def test_a_new_driver_runs_the_unit_and_the_tuning_is_confirmed():
    result = planned(tuned(ALL), ALL, nvidia_driver_version="595.91.07")
    (load,) = result.steps_of(LoadDriver, Scope(SITE))
    assert TUNING_AT_BOOT in set(load.restore) & set(load.undo[0].restore)
    assert [step.action for step in result.steps if step.role == ROLE] == ["tune"]
    assert disruption_of(result.steps) == Disruption.RELOAD


def test_it_is_put_back_before_the_driver_leaves_and_for_good():
    result = planned(tuned(ALL), {"state": "absent"}, nvidia_driver_state="absent")
    order = [step.action for step in result.steps]
    assert order.index("tune_after_reboot") < order.index("unload")
    assert ROLE not in result.rollbacks


def test_while_it_is_off_it_asks_nothing_plans_nothing_and_shapes_no_target():
    off = planned(tuned(ALL), {"enabled": False, "power_limit": 300})
    assert [step for step in off.steps if step.role == ROLE] == []
    assert off.target == plan(host(), labelled_cluster()).target
    assert COMPONENTS[ROLE].survey_options(settings(), Scope(SITE)) == {"include_tuning": False}


def test_the_target_follows_the_values_and_not_their_spelling():
    one, same, other = (planned(host(), {"power_limit": typed}).target for typed in (300, "300 W", 350))
    assert one == same != other
