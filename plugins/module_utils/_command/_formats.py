"""An outcome for each of its readers: a person, node-problem-detector and Prometheus."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .._watch._outcome import FINE, PROBLEM, Outcome

# node-problem-detector cuts a message there.
PLUGIN_CHARACTERS = 80


def for_people(outcome: Outcome) -> str:
    return "\n".join(map(_printable, _lines(outcome)))


def for_plugin(outcome: Outcome) -> str:
    return _printable(outcome["message"])[:PLUGIN_CHARACTERS]


def for_prometheus(outcome: Outcome) -> str:
    findings = {
        _labels(check=name, code=each["code"], gpu=each["gpu"], severity=each["severity"]): 1.0
        for name, check in outcome["checks"].items()
        for each in check["findings"]
    }
    problem = {FINE: 0, PROBLEM: 1}.get(outcome["state"], float("nan"))
    gauges: dict[str, tuple[str, dict[str, float]]] = {
        "timestamp_seconds": ("When the node last checked itself.", {"": outcome["time"]}),
        "problem": ("1 if a check has failed, and NaN if the GPUs could not be read.", {"": problem}),
        "closed": ("1 if the watch has the node closed.", {"": int(outcome["closed"])}),
        "finding": ("1 for each fault or warning.", findings),
    }
    lines = []
    for suffix, (meaning, samples) in gauges.items():
        name = f"gpufleet_check_{suffix}"
        lines += [f"# HELP {name} {meaning}", f"# TYPE {name} gauge"]
        lines += [f"{name}{labels} {value}".replace(" nan", " NaN") for labels, value in samples.items()]
    return "\n".join(lines) + "\n"


def _lines(outcome: Outcome) -> Iterator[str]:
    for name, check in outcome["checks"].items():
        if check["status"] != "pass":
            yield f"{name} {check['status']}: {check['message']}. {check['fix']}".rstrip()
    if outcome["state"] == FINE:
        names = ", ".join(outcome["checks"])
        yield f"No fault was found by {names}." if names else "There is nothing to check."
    elif not outcome["checks"]:
        yield f"Not checked: {outcome['message']}."
    if outcome["closed"]:
        yield "The watch has closed the node."
    if outcome["waits_for"]:
        yield f"To open it, it waits for {outcome['waits_for']}."
    if outcome["trouble"]:
        yield f"{outcome['trouble']}."


def _labels(**values: str) -> str:
    escaped = {name: re.sub(r'["\\]', r"\\\g<0>", _printable(value)) for name, value in values.items()}
    return "{" + ",".join(f'{name}="{value}"' for name, value in escaped.items()) + "}"


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
