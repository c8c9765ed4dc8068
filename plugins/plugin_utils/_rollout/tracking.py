"""What the ledger says about each rollout, for people to read. A burn-in also reads whether nodes are due."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass, field

# How long a rollout is shown after its last news.
FINISHED_SECONDS, UNFINISHED_SECONDS = 86400, 30 * 86400


@dataclass
class Rollout:
    # The target in words.
    title: str = ""
    # The nodes that still have to change, and those that have the target. Each is a `short_name`.
    due: set[str] = field(default_factory=set)
    done: set[str] = field(default_factory=set)
    canary: str = ""
    # By node, why it has failed.
    failures: dict[str, str] = field(default_factory=dict)
    # By run, who has started it. A run takes itself out as it ends, so one that is dead and still here was killed.
    runs: dict[str, str] = field(default_factory=dict)
    # Who has started the latest run, and when.
    by: str = ""
    started: float = 0
    updated: float = 0
    # When a burn-in began, over however many runs. Only what has been measured since counts for it.
    since: float = 0

    def note_plan(self, *, due: Collection[str], done: Collection[str]) -> None:
        lacking, having = set(map(short_name, due)), set(map(short_name, done))
        self.due, self.done = (self.due - having) | lacking, (self.done - lacking) | having

    def note_success(self, node: str, now: float) -> None:
        if short_name(node) in self.due:  # it may only have been opened, and be meant for another target by now
            self.note_plan(due=[], done=[node])
        self.failures.pop(node, None)
        self.updated = now

    def note_failure(self, node: str, why: str, now: float) -> None:
        self.failures[node], self.updated = why[:300], now

    def give_up(self, nodes: Collection[str]) -> None:
        """They are meant for another target now. Those that were done stay in its count."""
        self.due -= set(map(short_name, nodes))

    def forget(self, nodes: Collection[str]) -> None:
        """They need nothing. If no other is left to do, the count begins anew."""
        self.give_up(nodes)
        if not self.due:
            self.done = set()

    def is_old_news(self, now: float) -> bool:
        if not (self.due or self.done):
            return True
        return now - self.updated > (UNFINISHED_SECONDS if self.due else FINISHED_SECONDS)


def short_name(node: str) -> str:
    """Return a digest of the node's name, so that thousands fit an annotation."""
    return hashlib.sha256(node.encode()).hexdigest()[:8]
