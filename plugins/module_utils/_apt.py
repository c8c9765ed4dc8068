"""What dpkg has installed, and which sources apt reads."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from ._files import read
from ._packages import Source, source
from ._process import run


def installed() -> dict[str, str]:
    listing = run(["dpkg-query", "--show", "--showformat=${db:Status-Status} ${Package} ${Version}\\n"]).stdout
    rows = (line.split() for line in listing.splitlines())
    return {row[1]: row[2] for row in rows if row[0] in ("installed", "triggers-pending", "triggers-awaited")}


def is_interrupted() -> bool:
    """Whether dpkg was killed, so that apt refuses to work until `dpkg --configure -a` has run."""
    return any(path.name.isdigit() for path in Path("/var/lib/dpkg/updates").glob("*"))


def spec(name: str, version: str) -> str:
    return f"{name}={version}"


def pins(packages: Mapping[str, str]) -> str:
    """Above priority 1000 apt keeps exactly this version, against upgrades and against other pins."""
    return "\n".join(
        f"Package: {name}\nPin: version {packages[name]}\nPin-Priority: 1001\n" for name in sorted(packages)
    )


def source_files() -> list[Path]:
    parts = [path for path in sorted(Path("/etc/apt/sources.list.d").glob("*")) if path.suffix in (".list", ".sources")]
    return [path for path in (Path("/etc/apt/sources.list"), *parts) if path.is_file()]


def sources() -> list[Source]:
    return [found for path in source_files() for found in parse_sources(str(path), read(path))]


def parse_sources(file: str, text: str) -> list[Source]:
    text = re.sub(r"^[ \t]*#.*\n?", "", text.replace("\r", ""), flags=re.M)
    found = []
    if file.endswith(".sources"):
        for stanza in re.split(r"\n\s*\n", text):
            fields = {key.lower(): value for key, value in re.findall(r"^([\w-]+):(.*(?:\n[ \t].*)*)", stanza, re.M)}
            if "deb" in fields.get("types", "").split() and fields.get("enabled", "yes").strip() != "no":
                found += [
                    source(file, url, suite, fields.get("components", ""), fields.get("signed-by", ""))
                    for url in fields.get("uris", "").split()
                    for suite in fields.get("suites", "").split()
                ]
    else:
        for options, url, suite, components in re.findall(r"^\s*deb\s+(\[.*?\])?\s*(\S+)\s+(\S+)([^#\n]*)", text, re.M):
            signed_by = re.search(r"signed-by=([^\s\]]+)", options)
            found.append(source(file, url, suite, components, signed_by.group(1) if signed_by else ""))
    return found
