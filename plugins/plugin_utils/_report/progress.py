"""The lines with which the callback `progress` shows that a run gets on: a count, and signs of life."""

from dataclasses import dataclass, field

from .._model.wording import counted, duration, some


@dataclass
class Count:
    """Counts the hosts that have come through their steps."""

    total: int
    started: float
    done: int = 0
    # Those that were deferred or have failed.
    left_behind: int = 0

    def opening(self) -> str:
        return f"Changing {counted(self.total, 'host')}"

    def after_one_more(self, now: float, *, is_in_order: bool) -> str:
        if is_in_order:
            self.done += 1
        else:
            self.left_behind += 1
        spent, to_go = now - self.started, self.total - self.done - self.left_behind
        line = f"{self.done} of {self.total} done"
        if self.left_behind:
            line += f", {self.left_behind} deferred or failed"
        line += f", after {duration(spent)}"
        if to_go and self.done and is_in_order:
            # At the pace so far. Hosts that go side by side, and a window that grows, make it sooner.
            line += f"; up to about {duration(spent / self.done * to_go)} left"
        return f"[{line}]"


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
