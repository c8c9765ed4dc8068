"""Polling with a deadline."""

import multiprocessing
import os
import time
from collections.abc import Callable, Iterator

from .._model.wording import duration

Say = Callable[[str], None]

FIRST_NOTICE, NOTICE_INTERVAL = 10, 30


class Poll:
    """Iterate to try again and again. The loop ends at the deadline. If the playbook was killed, the worker exits."""

    def __init__(
        self,
        timeout: float,
        say: Say,
        longest_pause: float = 5,
        *,
        before_each: Callable[[], None] = lambda: None,
    ) -> None:
        """`before_each` may end the wait, by raising what the caller is to get."""
        self._longest_pause, self._before_each = longest_pause, before_each
        self.timeout, self._say = timeout, say
        self._start = time.monotonic()
        self._deadline = self._start + timeout
        self._next_notice = self._start + FIRST_NOTICE

    def __iter__(self) -> Iterator[None]:
        while True:
            # Ansible's workers outlive a playbook that is killed, and would go on taking slots and evicting pods.
            playbook = multiprocessing.parent_process()
            if playbook and playbook.pid != os.getppid():
                raise SystemExit(1)
            self._before_each()
            yield
            if (now := time.monotonic()) >= self._deadline:
                return
            # Quick at first, gentle on the API server in a long wait.
            time.sleep(min(0.3 + (now - self._start) / 10, self._longest_pause, self._deadline - now))

    def waiting_for(self, what: str) -> None:
        if time.monotonic() >= self._next_notice:
            self._next_notice = time.monotonic() + NOTICE_INTERVAL
            self._say(notice(what, self._deadline - time.monotonic()))


def notice(what: str, seconds_left: float) -> str:
    return f"Waiting ({duration(max(seconds_left, 0))} left): {what}"
