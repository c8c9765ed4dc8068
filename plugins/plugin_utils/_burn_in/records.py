"""What is kept of a node's burn-ins, so that later ones can be compared with them."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from .._model.measurements import MEASUREMENTS

FORMAT = 1
KEPT = 6
PASSED, FAILED = "passed", "failed"


@dataclass(frozen=True)
class Entry:
    # When it began, in UTC, as the report writes times.
    time: str
    # What like nodes have in common, and the node's nvidia_burn_in_group.
    kind: str
    group: str
    driver: str
    kernel: str
    # The digest of the boot and the software, as a proof has it.
    stack: str
    # By check, a digest of what decides its speed beside the hardware.
    software: dict[str, str]
    level: int
    # The checks that have found no fault by themselves, whatever the comparison says.
    checks: list[str]
    measurements: dict[str, float]
    # Empty if it was not finished, or was a canary's.
    verdict: str = ""
    # The checks that have convicted it and the limits that it has missed, in this burn-in or since its last pass.
    failed: list[str] = field(default_factory=list)
    missed: dict[str, float] = field(default_factory=dict)


def parse(text: str) -> list[Entry]:
    """Return the entries, the oldest first. A record that is damaged counts as none."""
    try:
        return [_entry(each) for each in json.loads(text)["burn_ins"]]
    except (ValueError, KeyError, TypeError, AttributeError):
        return []


def with_entry(text: str, entry: Entry) -> str:
    """Return the record with this entry as its newest. It replaces what was stored of the same burn-in."""
    earlier = [each for each in parse(text) if (each.time, each.stack) != (entry.time, entry.stack)]
    entries = [asdict(each) for each in (*earlier, entry)][-KEPT:]
    return json.dumps({"format": FORMAT, "burn_ins": entries}, separators=(",", ":"))


def last_verdict(entries: list[Entry]) -> str:
    return next((entry.verdict for entry in reversed(entries) if entry.verdict), "")


def _entry(stored: dict[str, Any]) -> Entry:
    texts = {key: str(stored[key]) for key in ("time", "kind", "group", "driver", "kernel", "stack", "verdict")}
    return Entry(
        **texts,
        software={str(check): str(digest) for check, digest in stored["software"].items()},
        level=int(stored["level"]),
        checks=list(map(str, stored["checks"])),
        measurements={name: float(value) for name, value in stored["measurements"].items() if name in MEASUREMENTS},
        failed=list(map(str, stored["failed"])),
        missed={name: float(value) for name, value in stored["missed"].items() if name in MEASUREMENTS},
    )
