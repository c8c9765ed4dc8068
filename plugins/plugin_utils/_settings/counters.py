"""dcgm-exporter's counters file, in which one bad line keeps the exporter from starting."""

import csv
import re

TYPES = ("gauge", "counter", "histogram", "summary", "label")
MAX_BYTES = 256 << 10
# Its own counters start with DCGM_EXP_, and DCGM's fields with DCGM_FI_.
FIELD = r"DCGM_(FI|EXP)_[A-Z0-9_]+"


def normalized(text: str) -> str:
    """The exporter takes a line for a comment only if the # comes first."""
    return "".join(f"{line.strip()}\n" for line in text.lstrip("\ufeff").splitlines() if line.strip())


def fault(text: str) -> str:
    if len(text.encode()) > MAX_BYTES:
        return f"is over {MAX_BYTES >> 10} KiB"
    lines = enumerate(text.lstrip("\ufeff").splitlines(), 1)
    rows = {number: line.strip() for number, line in lines if line.strip() and not line.lstrip().startswith("#")}
    seen: dict[str, str] = {}
    for number, line in rows.items():
        try:
            columns = [column.strip() for column in next(csv.reader([line], strict=True))]
        except csv.Error:
            columns = []
        if len(columns) != 3 or re.search(r'[^,"]"[^,"]', line):
            return f"needs field, type and help on line {number}, with no other comma and no stray quote: {line!r}"
        field, kind, _ = columns
        if not re.fullmatch(FIELD, field):
            return f"has {field!r} on line {number}, which is no field such as DCGM_FI_DEV_GPU_TEMP"
        if kind not in TYPES:
            return f"has the type {kind!r} on line {number}; use one of {', '.join(TYPES)}"
        if field in seen:
            return f"has {field} twice, again on line {number}"
        seen[field] = kind
    return "" if set(seen.values()) - {"label"} else "has no counter, so the exporter would serve nothing"
