"""Phrases that several messages share."""

import time
from collections.abc import Sequence


def some(names: Sequence[str], shown: int = 5) -> str:
    more = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + more


def moment(seconds: float) -> str:
    """Return a time since the epoch as the reports write it."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def counted(count: int, noun: str) -> str:
    return f"{count} {plural(noun, count)}"


def plural(noun: str, count: int) -> str:
    return noun if count == 1 else f"{noun}s"
