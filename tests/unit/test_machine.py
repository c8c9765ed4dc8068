"""A node's way through a change, case by case. tests/simulation tries the combinations."""

from dataclasses import replace

import pytest

from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.blockers import Blocker
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.roles import DRIVER, TOOLKIT
from ansible_collections.gpufleet.stack.plugins.plugin_utils._rollout import events, machine
from ansible_collections.gpufleet.stack.plugins.plugin_utils._rollout.budget import (
    CHANGING,
    DRAINING,
    OPENING,
    WAITING,
    Slot,
)
from ansible_collections.gpufleet.stack.plugins.plugin_utils._rollout.progress import Change, Outcome, Phase, Progress

UPGRADE = Change(roles=(DRIVER, TOOLKIT), reversible=(DRIVER,), needs_slot=True, closes=True, voids_proof=True)
FAULT = Blocker("step_failed", "it broke", status="failed")


def checked(failed=(), skipped=(), has_driver=True):
    return events.Checked(frozenset(failed), frozenset({*failed, *skipped}), " ".join(failed), has_driver)


def sick(check, *, is_curable):
    return events.Sick(Blocker("sick", ""), frozenset({check}), is_curable)


def walk(change=UPGRADE, slot=None, **surprises):
    """Return the effects and the end. By an effect's name, `surprises` lists what comes of it; then all goes well."""
    usual = {"TAKE_SLOT": events.Granted(slot.phase if slot else DRAINING, change.closes), "PROVE": checked()}
    start = machine.with_earlier_slot(slot) if slot else Progress()
    progress, done = machine.advance(change, start, events.Done()), []
    while progress.phase is not Phase.DONE:
        name = progress.effect.action.name
        done.append(f"{name} {progress.effect.role}".strip())
        event = surprises[name].pop(0) if surprises.get(name) else usual.get(name, events.Done())
        progress = machine.advance(change, progress, event)
    return done, progress


def in_order(done, *names):
    left = iter(done)
    return all(name in left for name in names)


def test_an_upgrade_downloads_before_it_closes_and_proves_before_it_opens():
    done, end = walk()
    before = ("EXAMINE", "TAKE_SLOT", "COMPARE_WITH_PLAN", "DOWNLOAD", "CORDON", "DRAIN", "VOID_PROOF", "SAVE_ROLLBACK")
    assert in_order(done, *before, "MARK_CHANGING", f"APPLY_ROLE {DRIVER}", "PROVE", "OPEN", "RELEASE_SLOT")
    assert (end.outcome, end.blocker, end.slot) == (Outcome.PROVEN, None, "")


def test_a_sick_node_gets_no_slot():
    done, end = walk(EXAMINE=[sick("health", is_curable=False)])
    assert (done, end.blocker.reason, end.outcome) == (["EXAMINE"], "sick", Outcome.NOTHING)


@pytest.mark.parametrize(("change", "is_curable"), [(UPGRADE, True), (replace(UPGRADE, takes_sick_node=True), False)])
def test_a_sick_node_that_is_changed_goes_last(change, is_curable):
    done, end = walk(change, EXAMINE=[sick("driver", is_curable=is_curable)])
    assert in_order(done, "GIVE_WAY", "TAKE_SLOT", "OPEN")
    assert end.outcome is Outcome.PROVEN  # or a fleet that is sick in one way would never widen its window


@pytest.mark.parametrize(
    ("after_change", "after_rollback", "outcome"),
    [(["cuda"], ["cuda"], Outcome.NOTHING), (["fabric"], ["cuda"], Outcome.FAILED), (["cuda"], [], Outcome.FAILED)],
)
def test_an_old_fault_counts_against_the_target_only_if_the_rollback_cures_it(after_change, after_rollback, outcome):
    _, end = walk(EXAMINE=[sick("cuda", is_curable=True)], PROVE=[checked(after_change), checked(after_rollback)])
    assert end.outcome is outcome


@pytest.mark.parametrize(("proof", "outcome"), [(checked(["health"]), Outcome.NOTHING), (checked(), Outcome.RECOVERED)])
def test_a_node_that_an_earlier_run_has_left_sick_is_no_canary(proof, outcome):
    _, end = walk(slot=Slot("a", "", "t", CHANGING, sick_with=("health",)), PROVE=[proof, proof])
    assert end.outcome is outcome


@pytest.mark.parametrize(
    "surprise",
    [
        {"EXAMINE": [sick("health", is_curable=False)]},
        {"EXAMINE": [events.Lost(FAULT)]},
        {"DOWNLOAD": [events.Failed(FAULT)]},
    ],
)
def test_a_node_that_has_waited_for_its_jobs_is_not_opened_by_a_setback(surprise):
    done, end = walk(slot=Slot("a", "", "t", WAITING), **surprise)
    assert ("OPEN" in done, end.slot) == (False, WAITING)


def test_a_node_that_was_never_closed_only_gives_its_slot_back():
    done, end = walk(DOWNLOAD=[events.Failed(FAULT)])
    assert (done[-3:], end.slot) == (["DOWNLOAD", "HAND_BACK", "RELEASE_SLOT"], "")


@pytest.mark.parametrize(
    ("answer", "effects"),
    [
        (events.Granted(OPENING, closes=False), ["NOTE_QUARANTINE", "RUN_DRAIN_TASKS", "RELEASE_SLOT"]),
        (events.SlotTaken(FAULT), []),
    ],
)
def test_a_quarantine_drains_no_node_that_another_run_may_resume(answer, effects):
    progress, done = machine.advance(UPGRADE, machine.quarantine(Progress()), answer), []
    while progress.phase is not Phase.DONE:
        done.append(progress.effect.action.name)
        progress = machine.advance(UPGRADE, progress, events.Done())
    assert (done, progress.blocker, progress.slot) == (effects, None, "")


@pytest.mark.parametrize("surprise", [{}, {"APPLY_ROLE": [events.StepFailed(FAULT, is_broken=False)]}])
def test_the_watch_keeps_quiet_during_a_first_install_and_no_longer(surprise):
    done, _ = walk(Change(roles=(DRIVER,), voids_proof=True), **surprise)
    assert (in_order(done, "SILENCE_WATCH", f"APPLY_ROLE {DRIVER}"), done[-1]) == (True, "HAND_BACK")


def test_a_check_that_was_skipped_keeps_the_node_closed():
    done, _ = walk(PROVE=[checked(skipped=["cuda"])])
    assert ("KEEP_CLOSED" in done, "OPEN" in done) == (True, False)


@pytest.mark.parametrize(
    ("second_proof", "reason"),
    [
        (checked(), "rolled_back"),
        (checked(["next_boot"]), "rolled_back"),
        (checked(["cuda"]), "rollback_unproven"),
        (checked(skipped=["cuda"]), "rollback_unproven"),
        (checked(has_driver=False), "rollback_unproven"),
    ],
)
def test_rolled_back_is_said_only_of_an_open_node(second_proof, reason):
    done, end = walk(PROVE=[checked(["cuda"]), second_proof])
    assert in_order(done, "PROVE", "COUNT_FAILURE", f"UNDO_ROLE {DRIVER}", "PROVE")
    assert (end.blocker.reason, "OPEN" in done) == (reason, reason == "rolled_back")


def test_a_rollback_that_fails_keeps_the_node_closed():
    done, end = walk(APPLY_ROLE=[events.StepFailed(FAULT, is_broken=True)], UNDO_ROLE=[events.Failed(FAULT)])
    assert (end.blocker.reason, end.outcome, "OPEN" in done) == ("rollback_failed", Outcome.FAILED, False)


@pytest.mark.parametrize("had_driver", [True, False])
def test_a_node_that_a_failure_has_left_without_its_driver_stays_closed(had_driver):
    change = replace(UPGRADE, reversible=(), had_driver=had_driver)
    done, _ = walk(change, APPLY_ROLE=[events.StepFailed(FAULT, is_broken=True)], PROVE=[checked(has_driver=False)])
    assert ("OPEN" in done) != had_driver


def test_a_drain_hook_that_fails_is_followed_by_the_resume_hook_and_counts_against_no_target():
    done, end = walk(RUN_DRAIN_TASKS=[events.Failed(FAULT)])
    assert in_order(done, "RUN_DRAIN_TASKS", "RUN_RESUME_TASKS", "RELEASE_SLOT")
    assert ("CORDON" in done, end.outcome, end.slot) == (False, Outcome.NOTHING, "")


def test_a_node_that_is_deleted_during_its_checks_is_checked_again_and_not_for_ever():
    assert walk(PROVE=[events.NodeReplaced()])[1].outcome is Outcome.PROVEN
    done, end = walk(PROVE=[events.NodeReplaced()] * 10)
    assert (done.count("PROVE"), end.blocker.reason) == (machine.MOST_PROOFS, "cluster_failed")
    assert f"UNDO_ROLE {DRIVER}" not in done


def test_a_run_that_has_lost_its_slot_touches_nothing_more():
    done, _ = walk(CONFIRM_SLOT=[events.SlotTaken(Blocker("no_slot", ""))])
    assert done[-1] == "CONFIRM_SLOT"


BURN_IN = Change(burns_in=True, needs_slot=True, closes=True, voids_proof=True)


def test_a_burn_in_closes_and_proves_the_node_and_counts_for_no_target():
    done, end = walk(BURN_IN)
    assert in_order(done, "EXAMINE", "CORDON", "DRAIN", "SILENCE_WATCH", "VOID_PROOF", "BURN_IN", "PROVE", "OPEN")
    assert not {"STOP_OUR_PODS", "SAVE_ROLLBACK"} & set(done)
    assert (end.outcome, end.slot) == (Outcome.NOTHING, "")
    assert walk(BURN_IN, BURN_IN=[events.Lost(FAULT)])[1].outcome is Outcome.NOTHING


def test_a_node_that_is_convicted_after_it_has_opened_is_closed_again_and_keeps_its_job():
    done, end = walk(replace(BURN_IN, is_convicted=True), PROVE=[checked(["health"], ["cuda"])])
    assert ("CORDON" in done, "DRAIN" in done, "OPEN" in done) == (True, False, False)
    assert (end.slot, end.sick_with) == (CHANGING, {"health"})


def test_a_canary_that_fails_its_burn_in_before_the_change_does_not_stop_the_rollout():
    done, end = walk(replace(UPGRADE, measures_canary=True), MEASURE_CANARY=[events.Setback(FAULT)])
    assert (f"APPLY_ROLE {DRIVER}" in done, "OPEN" in done, end.outcome) == (False, True, Outcome.NOTHING)
