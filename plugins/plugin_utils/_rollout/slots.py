"""One run's entries for one node in the ledger. Pure, and safe to repeat: a write whose reply is lost is made again."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from .._model.blockers import Blocker
from .._model.cluster import Node
from .._model.wording import some
from . import budget, events
from .budget import CHANGING, DRAINING, OPENING, WAITING, Ledger, Limits, NoRoom, Slot
from .orders import Order
from .progress import Outcome, Progress

# In place of a run, for a half-changed node that has no outcome yet. It keeps its place in the window.
UNFINISHED = "unfinished"
RUN_AGAIN = "Run again to go on."
RESUME = "Run the playbook resume, and then this one again."


def as_it_stands(stored: Slot | None, host: str, node: Node | None) -> Slot | None:
    """Return the node's slot, corrected by what its Node shows. `stored` is the ledger's entry."""
    if not node:
        return stored
    if not stored:
        if not node.closure:
            return None
        stored = Slot(host, "", "", DRAINING if node.closure.get("untouched") else CHANGING)  # the Lease was deleted
    if stored.phase == DRAINING and (hold := stored.hold or node.hold):  # release 0.2.0 drops it from the ledger
        return replace(stored, hold=hold)  # whoever has opened the Node has not proven it
    if not stored.closes:
        return stored
    if stored.phase == CHANGING:
        # A Node that has registered anew lacks our annotation too, but then it also lacks a proof.
        was_opened = not node.closure and node.has_standing_proof
    else:
        was_opened = not (node.closure and node.cordoned)
    return replace(stored, phase=OPENING, hold="") if was_opened else stored


@dataclass(frozen=True)
class Fleet:
    """What decides whether there is room."""

    limits: Limits
    # The nodes that are unavailable now.
    down: Callable[[], Collection[str]]
    is_active: Callable[[Ledger, Slot], bool]


@dataclass(frozen=True)
class Claim:
    # The node's name in the ledger, and its name in the inventory.
    node: str
    host: str
    run: str
    target: str
    progress: Progress
    # The abort that the ledger may have, and that is not meant for this run.
    earlier_abort: Order | None = None

    def reason_to_wait(self, ledger: Ledger, wanted: Slot, fleet: Fleet, now: float) -> NoRoom | None:
        """Say whether other nodes have to finish first. Unlike `take`, this changes nothing and needs no Node."""
        held = ledger.slots.get(self.node)
        is_as_expected = (held.phase if held else "") == self.progress.slot
        if not is_as_expected or self.abort(ledger) or (self._own_slot(ledger) and self.progress.slot != WAITING):
            return None
        is_active = partial(fleet.is_active, ledger)
        no_room = budget.lack_of_room(ledger, self.node, wanted, fleet.limits, fleet.down, is_active, now)
        return no_room if no_room and no_room.may_pass else None

    def take(
        self, ledger: Ledger, wanted: Slot | None, live: Node | None, fleet: Fleet, now: float
    ) -> events.Event | NoRoom:
        """Take the slot that is `wanted` or, with None, take over the one that the node has. `live` is its Node."""
        is_active = partial(fleet.is_active, ledger)
        mine = self._own_slot(ledger)
        if mine and not (self.progress.holds_slot and mine.phase == WAITING):
            return events.Granted(mine.phase, mine.closes)
        if self.progress.holds_slot and not mine:
            return _taken()
        if wanted and (aborted := self.abort(ledger)):
            return aborted
        if no_room := budget.held_by_another(ledger, self.node, self.run, is_active):
            return no_room
        found = as_it_stands(ledger.slots.get(self.node), self.host, live)
        phase, is_held = (found.phase, bool(found.hold)) if found else ("", False)
        if (phase, is_held) != (self.progress.slot, self.progress.is_held):
            return outdated("another run has worked on it")
        if found:
            ledger.slots[self.node] = found
        if wanted is None:
            ledger.slots[self.node].run = self.run
        elif no_room := budget.take(ledger, self.node, replace(wanted), fleet.limits, fleet.down, is_active, now):
            return no_room
        ledger.heartbeats[self.run] = round(now)
        return events.Granted(ledger.slots[self.node].phase, ledger.slots[self.node].closes)

    def take_briefly(self, ledger: Ledger, now: float) -> events.Event:
        """Take a slot for a node that has none, only to open it or to put it in quarantine. That needs no room."""
        if self.node in ledger.slots and not self._own_slot(ledger):
            return events.SlotTaken(outdated("another run has begun to work on it").blocker)
        ledger.slots[self.node] = Slot(self.host, self.run, "", OPENING, closes=False)
        ledger.heartbeats[self.run] = round(now)
        return events.Granted(OPENING, closes=False)

    def abort(self, ledger: Ledger) -> events.Deferred | None:
        """Return the setback if this run has been aborted. A node that may be half changed is finished all the same."""
        if ledger.abort in (None, self.earlier_abort) or self.progress.slot == CHANGING:
            return None
        return events.Deferred(Blocker("aborted", f"this run was aborted {ledger.abort}", RUN_AGAIN, "deferred"))

    def may_go_on(self, ledger: Ledger) -> events.Event:
        """Look again before the node is closed, and before it is changed. Downloads and drains take long."""
        if not self._own_slot(ledger):
            return _taken()
        if aborted := self.abort(ledger):
            return aborted
        if ledger.pause and not self.progress.is_surely_closed:
            return events.Paused(Blocker("paused", budget.paused(ledger.pause).message, RESUME, "deferred"))
        return events.Done()

    def mark_held(self, ledger: Ledger, reason: str) -> events.Event:
        if slot := self._own_slot(ledger):
            slot.phase, slot.hold = CHANGING if slot.phase == CHANGING else DRAINING, reason
        return self._confirm(ledger)

    def mark_changing(self, ledger: Ledger) -> events.Event:
        if slot := self._own_slot(ledger):
            slot.phase, slot.target, slot.hold = CHANGING, self.target, ""
            slot.sick_with = tuple(sorted(self.progress.sick_with))
        return self._confirm(ledger)

    def count_failure(self, ledger: Ledger, now: float) -> events.Event:
        if self._own_slot(ledger) and self.progress.outcome is Outcome.FAILED:
            blocker = self.progress.blocker
            budget.count_failure(ledger, self.node, now, blocker.message if blocker else "it has not passed its checks")
        return self._confirm(ledger)

    def mark_opening(self, ledger: Ledger, now: float) -> events.Event:
        if slot := self._own_slot(ledger):
            slot.phase, slot.hold = OPENING, ""
        return self.count_failure(ledger, now)

    def release(self, ledger: Ledger, now: float, *, is_open: bool) -> events.Event:
        """A success counts only now, when all has gone well. A node that is not open keeps its slot."""
        slot, outcome = self._own_slot(ledger), self.progress.outcome
        if not slot:
            return events.Done()
        self.count_failure(ledger, now)
        slot.sick_with = tuple(sorted(self.progress.sick_with))
        if is_open and outcome in (Outcome.PROVEN, Outcome.RECOVERED):
            budget.count_success(ledger, self.node, now, stands_for_others=outcome is Outcome.PROVEN)
        is_known_to_be_sick = self.progress.sick_with or self.progress.condemned
        if is_open:
            del ledger.slots[self.node]
        elif slot.phase == CHANGING and outcome is Outcome.NOTHING and not (is_known_to_be_sick or slot.hold):
            slot.run = UNFINISHED
        else:
            slot.run, slot.condemned = "", self.progress.condemned
        return events.Done()

    def _confirm(self, ledger: Ledger) -> events.Event:
        return events.Done() if self._own_slot(ledger) else _taken()

    def _own_slot(self, ledger: Ledger) -> Slot | None:
        slot = ledger.slots.get(self.node)
        return slot if slot and slot.run == self.run else None


class Request(NamedTuple):
    """The arguments of Claim.take, for one of several nodes."""

    claim: Claim
    wanted: Slot | None
    live: Node | None


def take_together(
    ledger: Ledger, requests: Sequence[Request], fleet: Fleet, now: float
) -> dict[str, events.Event] | NoRoom:
    """Take all the slots, or none. Return each node's Granted, or the setback of the one that cannot go on."""
    before = dict(ledger.slots)
    ledger.slots.update({claim.node: replace(before[claim.node]) for claim, *_ in requests if claim.node in before})
    granted: dict[str, events.Event] = {}
    for claim, wanted, live in requests:
        answer = claim.take(ledger, wanted, live, fleet, now)
        if isinstance(answer, events.Granted):
            granted[claim.node] = answer
            continue
        ledger.slots = before
        if isinstance(answer, NoRoom) and answer.waits_for == (claim.node,):
            answer = outdated("another run has begun to work on it")
        elif isinstance(answer, NoRoom) and granted and not answer.pause:
            answer = _room_for_too_few(ledger, answer, granted, fleet)
        return answer if isinstance(answer, NoRoom) else {claim.node: answer}
    return granted


def _room_for_too_few(ledger: Ledger, no_room: NoRoom, granted: Collection[str], fleet: Fleet) -> NoRoom:
    """The slots that were given back are neither worth naming nor worth waiting for."""
    closed = {*fleet.down(), *(node for node, slot in ledger.slots.items() if slot.closes)}
    others = sorted(node for node in closed if fleet.limits.covers(node) and node not in granted)
    message = f"the budget of {fleet.limits.budget} unavailable node(s) has room for only {len(granted)} of them"
    message += f", beside {some(others)}" if others else ""
    return NoRoom(no_room.reason, message, tuple(node for node in no_room.waits_for if node not in granted))


def outdated(what: str) -> events.Outdated:
    message = f"{what} since this run made its plan"
    return events.Outdated(Blocker("plan_outdated", message, "Run again.", "deferred"))


def _taken() -> events.SlotTaken:
    fix = "Run again when that run has ended."
    return events.SlotTaken(Blocker("no_slot", "another run has taken its slot", fix, "deferred"))
