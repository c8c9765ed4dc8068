"""The lines with which the callback `progress` shows that a run gets on: a count, and signs of life."""

from dataclasses import dataclass, field
from statistics import median

from .._model.wording import duration, some


@dataclass
class Count:
    """Counts the hosts that have come through their steps, and estimates how long the others will take."""

    unfinished: set[str] = field(default_factory=set)
    started: float = 0
    # By host that is being changed, since when. And the most that were changed at once.
    _since: dict[str, float] = field(default_factory=dict)
    _most_at_once: int = 1
    # How long each finished change has taken, and how many hosts were deferred or have failed.
    _seconds: list[float] = field(default_factory=list)
    _left_behind: int = 0

    def begin(self, host: str, now: float) -> None:
        if host in self.unfinished:
            self._since.setdefault(host, now)
            self._most_at_once = max(self._most_at_once, len(self._since))

    def finish(self, host: str, now: float, *, is_in_order: bool) -> str:
        self.unfinished.remove(host)
        since = self._since.pop(host, now)
        if is_in_order:
            self._seconds.append(now - since)
        else:
            self._left_behind += 1
        total = len(self._seconds) + self._left_behind + len(self.unfinished)
        line = f"{len(self._seconds)} of {total} changed"
        if self._left_behind:
            line += f", {self._left_behind} deferred or failed" + ("" if is_in_order else f" ({host})")
        line += f", after {duration(now - self.started)}"
        if is_in_order and (left := self._seconds_left(now)) >= 1:
            line += f"; about {duration(left)} left"
        return f"[{line}]"

    def _seconds_left(self, now: float) -> float:
        """Go by as many at once as there have been. A window that is still growing makes it sooner."""
        usual = median(self._seconds)
        needs = [max(usual - (now - self._since.get(host, now)), 0) for host in self.unfinished]
        return max([sum(needs) / self._most_at_once, *needs])


@dataclass
class RunningTasks:
    # By host, the name of its task and when that began.
    _tasks: dict[str, tuple[str, float]] = field(default_factory=dict)
    _last_sign: float = float("-inf")

    def start(self, host: str, task: str, now: float) -> None:
        self._tasks[host] = task, now

    def end(self, host: str) -> None:
        self._tasks.pop(host, None)

    def signs_of_life(self, now: float, seconds: float) -> list[str]:
        """Name the tasks that have run for that long, once in that time. Another thread may start and end them."""
        if now - self._last_sign < seconds:
            return []
        hosts_by_task: dict[str, dict[str, float]] = {}
        for host, (task, began) in self._tasks.copy().items():
            if now - began >= seconds:
                hosts_by_task.setdefault(task, {})[host] = now - began
                self._last_sign = now
        return [
            f"{some(list(hosts))}: still at '{task}', for {duration(max(hosts.values()))}"
            for task, hosts in hosts_by_task.items()
        ]
