"""What the links check remembers: how its counters have grown, and the best that each link has been."""

from __future__ import annotations

import contextlib
import json
import math
import os
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .._system import _files

# The survey reads neither file, since a plan must not be outdated by a check.
OF_THIS_BOOT = f"{_files.RUN_DIRECTORY}/links.json"
# The ports once more, since one that is dead after a reboot would look unused.
OF_ALL_BOOTS = f"{_files.STATE_DIRECTORY}/links.json"
FILES = (OF_THIS_BOOT, OF_ALL_BOOTS)
# The files are deleted with our driver. So only a host that has ours gets the one that outlives a boot.
DRIVER_RECORD = f"{_files.STATE_DIRECTORY}/nvidia_driver.json"
FORMAT = 1

MINUTE, HOUR, DAY = 60, 3600, 86400


class Sample(NamedTuple):
    # In seconds since the boot.
    time: float
    value: float


class KnownPort(NamedTuple):
    name: str
    gbps: float


@dataclass
class History:
    counters: dict[str, list[Sample]] = field(default_factory=dict)
    # By UUID, the most links that a GPU has had up.
    nvlinks: dict[str, int] = field(default_factory=dict)
    # By key, the ports that have been up, with their highest rates.
    ports: dict[str, KnownPort] = field(default_factory=dict)

    def add(self, counter: str, value: int | None, now: float) -> list[Sample]:
        """Note a counter's reading. Return its samples of the last hour, and the one before those."""
        if value is None:
            return []
        samples = self.counters.get(counter, [])
        if samples and (value < samples[-1].value or now < samples[-1].time):
            samples = []  # it was reset
        if len(samples) >= 2:
            is_flat = samples[-2].value == value
            is_crowded = now - samples[-2].time < MINUTE
            if is_flat or is_crowded:  # the file stays small, however often the check runs
                samples = samples[:-1]
        older = [sample for sample in samples if sample.time <= now - HOUR]
        self.counters[counter] = [*older[-1:], *samples[len(older) :], Sample(now, value)]
        return self.counters[counter]


def growth_in_last_hour(samples: list[Sample]) -> float:
    """Between two readings, a counter is taken to have grown evenly."""
    growth = 0.0
    for before, after in zip(samples, samples[1:]):
        too_early = samples[-1].time - HOUR - before.time
        share = 1 - too_early / (after.time - before.time) if too_early > 0 else 1
        growth += (after.value - before.value) * share
    return growth


def events_of_last_hour(samples: list[Sample]) -> int:
    """Count rare events by when they were first seen. Of readings that are days apart, one day's share counts."""
    events = 0.0
    for before, after in zip(samples, samples[1:]):
        events += (after.value - before.value) * DAY / max(DAY, after.time - before.time)
    return round(events)


def load() -> History:
    history = _read(OF_THIS_BOOT)
    history.ports = {**_read(OF_ALL_BOOTS).ports, **history.ports}
    return history


def store(history: History) -> None:
    if os.geteuid() != 0:
        return
    with contextlib.suppress(OSError):  # a full disk is no fault of a link
        _write(OF_THIS_BOOT, history)
        if os.path.exists(DRIVER_RECORD):
            _write(OF_ALL_BOOTS, History(ports=history.ports))


def _write(path: str, history: History) -> None:
    if _read(path) != history:
        _files.write(path, json.dumps({"format": FORMAT, **vars(history)}, sort_keys=True))


def _read(path: str) -> History:
    """A file that is missing, damaged or from a newer release is an empty history."""
    try:
        stored = json.loads(_files.read(path))
        history = History(
            counters={
                counter: sorted(Sample(_number(time), _number(value)) for time, value in samples)
                for counter, samples in stored["counters"].items()
            },
            nvlinks={uuid: int(_number(count)) for uuid, count in stored["nvlinks"].items()},
            ports={key: KnownPort(str(name), _number(gbps)) for key, (name, gbps) in stored["ports"].items()},
        )
        return history if stored["format"] == FORMAT else History()
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError):
        return History()


def _number(value: Any) -> float:
    if not math.isfinite(value):
        raise ValueError(value)
    return float(value)
