"""Polling with a deadline."""

import os
import time
from collections.abc import Callable, Iterator

Say = Callable[[str], None]

FIRST_NOTICE, NOTICE_INTERVAL = 10, 30


class Poll:
    """Iterate to try again and again. The loop ends at the deadline, and also when the playbook was killed."""

    def __init__(self, timeout: float, say: Say) -> None:
        self.timeout, self._say = timeout, say
        self._start = time.monotonic()
        self._deadline = self._start + timeout
        self._next_notice = self._start + FIRST_NOTICE

    def __iter__(self) -> Iterator[None]:
        parent = os.getppid()
        yield
        while (now := time.monotonic()) < self._deadline and os.getppid() == parent:
            # Quick at first, gentle on the API server in a long wait.
            time.sleep(min(0.3 + (now - self._start) / 10, 5, self._deadline - now))
            yield

    def waiting_for(self, what: str) -> None:
        if time.monotonic() >= self._next_notice:
            self._next_notice = time.monotonic() + NOTICE_INTERVAL
            self._say(f"Waiting ({self._deadline - time.monotonic():.0f} s left): {what}")
