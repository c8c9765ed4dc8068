"""Reads the tuning as people type it. Each value gets one spelling, so that it has one rollout target."""

import re

from ....module_utils._gpu import _mig_layouts
from ....module_utils._gpu._tuning import DEFAULT, EXCLUSIVE
from ..._model.conversion import FALSE_WORDS, TRUE_WORDS, BadValue, structure
from ..._model.rules import Rule


def _power_limit(typed: object) -> str:
    text = _text(typed)
    if text == DEFAULT:
        return text
    match = re.fullmatch(r"([0-9]{1,4}(?:\.[0-9]{1,2})?) *(?:w|watts?)?", text)
    if not match or not float(match[1]):
        raise BadValue(f"must be a number of watts above 0, such as 300, or default, not {typed!r}")
    return f"{float(match[1]):g}"


def _clocks(typed: object) -> str:
    # An INI file makes a tuple of 1200,1400.
    text = ",".join(map(_text, typed)) if isinstance(typed, list | tuple) else _text(typed).strip("[]() ")
    if text == DEFAULT:
        return text
    clock = r"([0-9]{1,5}) *(?:mhz)?"
    match = re.fullmatch(rf"{clock}(?: *(?:,|-|to| ) *{clock})?", text)
    if not match or not int(match[2] or match[1]):
        forms = "the lowest and the highest clock in MHz, such as 1200,1400, or one clock, or default"
        raise BadValue(f"must be {forms}, not {typed!r}")
    lowest, highest = int(match[1]), int(match[2] or match[1])
    if lowest > highest:
        raise BadValue(f"must have the lowest clock first, as in {highest},{lowest}")
    return f"{lowest},{highest}"


def _compute_mode(typed: object) -> str:
    text = re.sub("[ -]", "_", _text(typed))
    # nvidia-smi also takes numbers.
    mode = {"0": DEFAULT, "2": "prohibited", "3": EXCLUSIVE}.get(text, text)
    if mode == "prohibited":
        raise BadValue("cannot be prohibited: no CUDA program would run, so the node could never be proven")
    if mode not in (DEFAULT, EXCLUSIVE):
        raise BadValue(f"must be {DEFAULT} or {EXCLUSIVE}, not {typed!r}")
    return mode


def _ecc_mode(typed: object) -> str:
    if _text(typed) in ("enabled", *TRUE_WORDS):
        return "enabled"
    if _text(typed) in ("disabled", *FALSE_WORDS):
        return "disabled"
    raise BadValue(f"must be enabled or disabled, not {typed!r}")


def _gpus(typed: object) -> list[int] | str:
    listed = list(typed) if isinstance(typed, tuple) else structure(typed)
    try:
        numbers = _mig_layouts.parse_gpus(listed)
    except _mig_layouts.LayoutError:
        raise BadValue(f"must be all, or numbers such as [0, 1] or 0-3, not {typed!r}") from None
    return "all" if numbers is None else sorted(set(numbers))


def _text(typed: object) -> str:
    return str(typed).strip().lower()


RULES = [
    Rule(_power_limit, "nvidia_tuning_power_limit"),
    Rule(_clocks, "nvidia_tuning_gpu_clocks"),
    Rule(_clocks, "nvidia_tuning_memory_clocks"),
    Rule(_compute_mode, "nvidia_tuning_compute_mode"),
    Rule(_ecc_mode, "nvidia_tuning_ecc_mode"),
    Rule(_gpus, "nvidia_tuning_gpus"),
]
