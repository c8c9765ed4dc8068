"""Who may take a slot: the canary, the window, the budget and the failure count. Pure, so that it can be proven."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from ...module_utils._checks._condemned import BY_BURN_IN
from .._model.wording import some
from .orders import Order
from .tracking import Rollout, short_name

# A slot's phases. A waiting node is closed while its jobs finish: it counts against the budget, but holds up no canary.
# Only in "changing" may the host differ from what was last proven.
WAITING, DRAINING, CHANGING, OPENING = "waiting", "draining", "changing", "opening"
# A round that has rested this long is over.
STALE_SECONDS = 86400


@dataclass
class Slot:
    host: str
    # The run that is working on it; empty if that has left it.
    run: str
    target: str
    phase: str
    # False for a node that stays open, as for a restart of its runtime.
    closes: bool = True
    # The checks that the node fails whatever its target, so that no later run blames them on one.
    sick_with: tuple[str, ...] = ()
    # The user's reason, if the node has been taken out for repair. It then opens only on proof, whatever its phase.
    hold: str = ""
    # The GPUs that a repair has given up on, and the mark of a failed burn-in. The host may get a new disk.
    condemned: tuple[str, ...] = ()

    @property
    def has_failed_burn_in(self) -> bool:
        return BY_BURN_IN in self.condemned


@dataclass
class Tally:
    """How a target has fared. Its failures stay; the rest is of the present round."""

    proven: int = 0
    failed: list[str] = field(default_factory=list)
    updated: float = 0
    # The nodes that have been brought to it, each by its `short_name`.
    done: list[str] = field(default_factory=list)


@dataclass
class Ledger:
    # By node, by target and by run.
    slots: dict[str, Slot] = field(default_factory=dict)
    targets: dict[str, Tally] = field(default_factory=dict)
    heartbeats: dict[str, float] = field(default_factory=dict)
    # By target.
    rollouts: dict[str, Rollout] = field(default_factory=dict)
    # A pause stands until it is lifted. An abort is for the runs that were going when it came.
    pause: Order | None = None
    abort: Order | None = None

    @property
    def runs(self) -> set[str]:
        """Return the runs that others have to know to be alive or dead."""
        in_rollouts = (run for rollout in self.rollouts.values() for run in rollout.runs)
        return {*(slot.run for slot in self.slots.values()), *in_rollouts}


@dataclass(frozen=True)
class Limits:
    fleet: Collection[str]
    max_unavailable: str
    strategy: str
    initial_batch: int
    max_failures: int
    # A cluster shows which nodes are gone. An inventory may be only a part of the fleet.
    is_whole: bool = True
    # False where nothing is changed that a canary could find fault with. The budget alone counts then.
    has_window: bool = True

    def covers(self, node: str) -> bool:
        return node in self.fleet or not self.is_whole

    @property
    def budget(self) -> int:
        return share(self.max_unavailable, len(self.fleet))

    def window(self, proven: int) -> int:
        if not proven:
            return 1
        if self.strategy == "exponential":
            return max(self.initial_batch, proven + 1)  # each success frees its slot and adds one
        size = self.initial_batch
        while self.strategy == "linear" and proven >= size:
            proven, size = proven - size, size + 1
        return size


@dataclass(frozen=True)
class NoRoom:
    reason: str
    message: str
    # The nodes in progress that may make room.
    waits_for: tuple[str, ...] = ()
    # Set if it is a pause that is in the way.
    pause: Order | None = None
    is_for_canary: bool = False

    @property
    def may_pass(self) -> bool:
        """Whether waiting is of any use."""
        return bool(self.waits_for or self.pause)


def share(setting: str, nodes: int) -> int:
    """Return how many nodes a count or a percentage stands for: at least one."""
    amount = int(setting.rstrip("%"))
    return max(nodes * amount // 100 if setting.endswith("%") else amount, 1)


def take(
    ledger: Ledger,
    node: str,
    wanted: Slot,
    limits: Limits,
    down: Callable[[], Collection[str]],
    is_active: Callable[[Slot], bool],
    now: float,
) -> NoRoom | None:
    """Enter the slot, or say why not. `down` gives the nodes that are unavailable now."""
    if no_room := held_by_another(ledger, node, wanted.run, is_active):
        return no_room
    tally = ledger.targets.get(wanted.target, Tally())
    if _is_new_round(tally, node, now):
        _start_round(tally)
    if no_room := lack_of_room(ledger, node, wanted, limits, down, is_active, now):
        return no_room
    if held := ledger.slots.get(node):
        wanted.closes |= held.closes
        wanted.sick_with, wanted.hold, wanted.condemned = held.sick_with, held.hold, held.condemned
        wanted.phase = CHANGING if held.phase == CHANGING else wanted.phase
    ledger.slots[node] = wanted
    if limits.has_window and not tally.proven and wanted.phase != WAITING and wanted.target in ledger.rollouts:
        ledger.rollouts[wanted.target].canary = node
    return None


def lack_of_room(
    ledger: Ledger,
    node: str,
    wanted: Slot,
    limits: Limits,
    down: Callable[[], Collection[str]],
    is_active: Callable[[Slot], bool],
    now: float,
) -> NoRoom | None:
    """Say why the node cannot have the slot now, if it cannot. This changes nothing."""
    if no_room := stopped(ledger, wanted.target, limits):
        return no_room
    others = {name: slot for name, slot in ledger.slots.items() if name != node and limits.covers(name)}
    active = tuple(name for name, slot in others.items() if is_active(slot))
    if ledger.pause:
        return paused(ledger.pause, active)
    tally = ledger.targets.get(wanted.target, Tally())
    proven = 0 if _is_new_round(tally, node, now) else tally.proven
    # A node that its run has left closed has failed or waits. It stays in the budget, and makes way in the window.
    moving = (name for name, slot in others.items() if slot.run and slot.phase != WAITING)
    in_window = sorted(name for name in moving if others[name].target == wanted.target)
    is_full = limits.has_window and wanted.phase != WAITING and len(in_window) >= limits.window(proven)
    if is_full and not proven:
        waits_for = tuple(set(in_window) & set(active))
        return NoRoom("no_slot", f"the canary {in_window[0]} is not proven", waits_for, is_for_canary=True)
    unavailable = set(filter(limits.covers, down())) | {name for name, slot in others.items() if slot.closes}
    if node in unavailable and node not in ledger.slots:
        return None  # changing it takes nothing away
    if is_full:
        return NoRoom("no_slot", f"the window is full with {some(in_window)}", active)
    # The slot of a node that may be open again gives it no right to close.
    held = ledger.slots.get(node)
    has_budget = node in unavailable or bool(held and held.closes and held.phase != OPENING)
    if wanted.closes and not has_budget and len(unavailable) >= limits.budget:
        names = some(
            [f"{name} (held)" if name in others and others[name].hold else name for name in sorted(unavailable)]
        )
        return NoRoom("no_slot", f"the budget of {limits.budget} unavailable node(s) is spent on {names}", active)
    return None


def paused(pause: Order, in_progress: tuple[str, ...] = ()) -> NoRoom:
    return NoRoom("paused", f"rollouts were paused {pause}", in_progress, pause)


def held_by_another(ledger: Ledger, node: str, run: str, is_active: Callable[[Slot], bool]) -> NoRoom | None:
    held = ledger.slots.get(node)
    if held and held.run != run and is_active(held):
        return NoRoom("no_slot", "another run is changing it", (node,))
    return None


def count_success(ledger: Ledger, node: str, now: float, *, stands_for_others: bool) -> None:
    tally = _tally_without_failures_of(ledger, node, now)
    tally.done.append(short_name(node))
    if stands_for_others:
        tally.proven += 1
    if rollout := ledger.rollouts.get(ledger.slots[node].target):
        rollout.note_success(node, now)


def count_failure(ledger: Ledger, node: str, now: float, why: str = "") -> None:
    _tally_without_failures_of(ledger, node, now).failed.append(node)
    if rollout := ledger.rollouts.get(ledger.slots[node].target):
        rollout.note_failure(node, why, now)


def forget_failures(ledger: Ledger, is_meant: Callable[[str, str], bool]) -> None:
    """`is_meant` gets the node and the target."""
    for target, tally in ledger.targets.items():
        tally.failed = [node for node in tally.failed if not is_meant(node, target)]


def tidy(ledger: Ledger, now: float) -> None:
    """Drop what no longer says anything."""
    for target, tally in list(ledger.targets.items()):
        if not tally.failed and _has_rested(tally, now):
            del ledger.targets[target]
    in_use = _targets_in_use(ledger)
    for target, rollout in list(ledger.rollouts.items()):
        if target not in in_use and rollout.is_old_news(now):
            del ledger.rollouts[target]
    runs = ledger.runs
    ledger.heartbeats = {run: time for run, time in ledger.heartbeats.items() if run in runs}


def forget_oldest_finished(ledger: Ledger) -> bool:
    """Make room in a full ledger. Return False if every rollout in it is still needed."""
    in_use = _targets_in_use(ledger)
    finished = [target for target, each in ledger.rollouts.items() if not (each.due or each.runs or target in in_use)]
    if not finished:
        return False
    oldest = min(finished, key=lambda target: ledger.rollouts[target].updated)
    del ledger.rollouts[oldest]
    ledger.targets.pop(oldest, None)
    return True


def _targets_in_use(ledger: Ledger) -> set[str]:
    with_failures = {target for target, tally in ledger.targets.items() if tally.failed}
    return with_failures | {slot.target for slot in ledger.slots.values()}


def stopped(ledger: Ledger, target: str, limits: Limits) -> NoRoom | None:
    failed = [node for node in ledger.targets.get(target, Tally()).failed if limits.covers(node)]
    if len(failed) < limits.max_failures:
        return None
    return NoRoom("rollout_stopped", f"the rollout has stopped, because {some(sorted(failed))} failed")


def _tally_without_failures_of(ledger: Ledger, node: str, now: float) -> Tally:
    """Return the tally of the node's target, for its new outcome. That replaces all of its earlier ones."""
    forget_failures(ledger, lambda failed, _: failed == node)
    tally = ledger.targets.setdefault(ledger.slots[node].target, Tally())
    if _has_rested(tally, now):
        _start_round(tally)
    tally.updated = now
    return tally


def _has_rested(tally: Tally, now: float) -> bool:
    return now - tally.updated > STALE_SECONDS


def _is_new_round(tally: Tally, node: str, now: float) -> bool:
    """A node that comes for the same target again shows that one has begun."""
    return _has_rested(tally, now) or short_name(node) in tally.done


def _start_round(tally: Tally) -> None:
    tally.proven, tally.done = 0, []
