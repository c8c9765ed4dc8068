"""Who may take a slot: the canary, the window, the budget and the failure count. Pure, so that it can be proven."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from .._wording import some

# A slot's phases. A waiting node is closed while its jobs finish: it counts against the budget, but holds up no canary.
WAITING, DRAINING, CHANGING = "waiting", "draining", "changing"
# A target that has rested this long starts with a canary again.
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


@dataclass
class Progress:
    proven: int = 0
    failed: list[str] = field(default_factory=list)
    updated: float = 0


@dataclass
class Ledger:
    # By node, by target and by run.
    slots: dict[str, Slot] = field(default_factory=dict)
    targets: dict[str, Progress] = field(default_factory=dict)
    heartbeats: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Limits:
    fleet: Collection[str]
    max_unavailable: str
    strategy: str
    initial_batch: int
    max_failures: int
    # A cluster shows which nodes are gone. An inventory may be only a part of the fleet.
    is_whole: bool = True

    def covers(self, node: str) -> bool:
        return node in self.fleet or not self.is_whole

    @property
    def budget(self) -> int:
        amount = int(self.max_unavailable.rstrip("%"))
        return max(len(self.fleet) * amount // 100 if self.max_unavailable.endswith("%") else amount, 1)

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
class Hold:
    reason: str
    message: str
    # The nodes in progress that may make room. With none, waiting is of no use.
    waits_for: tuple[str, ...] = ()


def take(
    ledger: Ledger,
    node: str,
    wanted: Slot,
    limits: Limits,
    down: Callable[[], Collection[str]],
    is_active: Callable[[Slot], bool],
) -> Hold | None:
    """Enter the slot, or say why not. `down` gives the nodes that are unavailable now."""
    held = ledger.slots.get(node)
    if held and held.run != wanted.run and is_active(held):
        return Hold("no_slot", "another run is changing it", (node,))
    if held and CHANGING in (held.phase, wanted.phase):
        wanted.phase = CHANGING if held.phase == CHANGING else held.phase  # it only has to be finished or opened
    elif hold := _hold(ledger, node, wanted, limits, down, is_active):
        return hold
    wanted.closes |= bool(held and held.closes)
    ledger.slots[node] = wanted
    return None


def leave(ledger: Ledger, node: str, now: float, *, is_open: bool, outcome: str = "") -> None:
    """`outcome` is proven, failed, or empty if the node was not changed. One that stays closed keeps its slot."""
    slot = ledger.slots.get(node)
    if not slot:
        return
    if outcome:
        forget_failures(ledger, lambda failed, _: failed == node)
        progress = ledger.targets.setdefault(slot.target, Progress())
        if outcome == "proven":
            progress.proven += 1
        else:
            progress.failed.append(node)
        progress.updated = now
    slot.run = ""
    if is_open:
        del ledger.slots[node]


def forget_failures(ledger: Ledger, is_meant: Callable[[str, str], bool]) -> None:
    """`is_meant` gets the node and the target."""
    for target, progress in ledger.targets.items():
        progress.failed = [node for node in progress.failed if not is_meant(node, target)]


def tidy(ledger: Ledger, now: float) -> None:
    in_use = {slot.target for slot in ledger.slots.values()}
    for target, progress in list(ledger.targets.items()):
        if not progress.failed and target not in in_use and now - progress.updated > STALE_SECONDS:
            del ledger.targets[target]
    runs = {slot.run for slot in ledger.slots.values()}
    ledger.heartbeats = {run: time for run, time in ledger.heartbeats.items() if run in runs}


def stopped(ledger: Ledger, target: str, limits: Limits) -> Hold | None:
    failed = [node for node in ledger.targets.get(target, Progress()).failed if limits.covers(node)]
    if len(failed) < limits.max_failures:
        return None
    return Hold("rollout_stopped", f"the rollout has stopped, because {some(sorted(failed))} failed")


def _hold(
    ledger: Ledger,
    node: str,
    wanted: Slot,
    limits: Limits,
    down: Callable[[], Collection[str]],
    is_active: Callable[[Slot], bool],
) -> Hold | None:
    if hold := stopped(ledger, wanted.target, limits):
        return hold
    others = {name: slot for name, slot in ledger.slots.items() if name != node and limits.covers(name)}
    active = tuple(name for name, slot in others.items() if is_active(slot))
    proven = ledger.targets.get(wanted.target, Progress()).proven
    # A node that its run has left closed has failed or waits. It stays in the budget, and makes way in the window.
    moving = (name for name, slot in others.items() if slot.run and slot.phase != WAITING)
    in_window = sorted(name for name in moving if others[name].target == wanted.target)
    is_full = wanted.phase != WAITING and len(in_window) >= limits.window(proven)
    if is_full and not proven:
        return Hold("no_slot", f"the canary {in_window[0]} is not proven", tuple(set(in_window) & set(active)))
    unavailable = set(filter(limits.covers, down())) | {name for name, slot in others.items() if slot.closes}
    if node in unavailable and node not in ledger.slots:
        return None  # changing it takes nothing away
    if is_full:
        return Hold("no_slot", f"the window is full with {some(in_window)}", active)
    has_budget = node in unavailable or (node in ledger.slots and ledger.slots[node].closes)
    if wanted.closes and not has_budget and len(unavailable) >= limits.budget:
        names = some(sorted(unavailable))
        return Hold("no_slot", f"the budget of {limits.budget} unavailable node(s) is spent on {names}", active)
    return None
