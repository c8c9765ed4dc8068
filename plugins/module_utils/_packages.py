"""What apt and dnf have in common: how their sources are described, and how packages are named."""

from __future__ import annotations

import re
from collections.abc import Collection
from fnmatch import fnmatchcase
from typing import TypedDict


class Source(TypedDict):
    file: str
    url: str
    # For dnf, the repository's ID.
    suite: str
    components: list[str]
    signed_by: str


def source(file: str, url: str, suite: str, components: str = "", signed_by: str = "") -> Source:
    return {
        "file": file,
        "url": without_passwords(url).rstrip("/"),
        "suite": suite,
        "components": components.split(),
        "signed_by": without_passwords(signed_by.strip()),
    }


def without_passwords(text: str) -> str:
    return re.sub(r"//[^/\s]*@", "//", text)


def matches(name: str, patterns: Collection[str]) -> bool:
    """A pattern that starts with ! takes names out again, unless they are given exactly."""
    excluded = any(fnmatchcase(name, pattern[1:]) for pattern in patterns if pattern.startswith("!"))
    return name in patterns or (not excluded and any(fnmatchcase(name, pattern) for pattern in patterns))
