"""What rpm has installed, and which repositories dnf reads."""

from __future__ import annotations

import configparser
import contextlib
import os
import re
from pathlib import Path

from ._files import read
from ._packages import Source, source
from ._process import run
from ._versions import numbers

VERSION_LOCKS = "/etc/dnf/plugins/versionlock.list"
MODULE_STATE = "/etc/dnf/modules.d/nvidia-driver.module"


def installed() -> dict[str, str]:
    """Versions are epoch:version-release. Of a package that is installed several times, the newest."""
    listing = run(["rpm", "--query", "--all", "--queryformat", "%{NAME} %{EPOCHNUM}:%{VERSION}-%{RELEASE}\\n"]).stdout
    rows = sorted((line.split() for line in listing.splitlines()), key=lambda row: numbers(row[1]))
    return {row[0]: row[1] for row in rows}


def is_interrupted() -> bool:
    return False  # rpm has no half-configured state


def spec(name: str, version: str) -> str:
    return f"{name}-{version}"


def lock_markers(owner: str) -> tuple[str, str]:
    return f"# {owner}: begin\n", f"# {owner}: end\n"


def without_our_locks(text: str) -> str:
    return re.sub("^{}.*?^{}".format(*lock_markers(r"gpufleet-\S+")), "", text, flags=re.S | re.M)


def source_files() -> list[Path]:
    return sorted(Path("/etc/yum.repos.d").glob("*.repo"))


def sources() -> list[Source]:
    return [found for path in source_files() for found in parse_sources(str(path), read(path))]


def parse_sources(file: str, text: str) -> list[Source]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    with contextlib.suppress(configparser.Error):  # dnf skips such a file too
        parser.read_string(text)
    return [
        source(file, re.sub(r"\$\{?basearch\}?", os.uname().machine, url), name, signed_by=section.get("gpgkey", ""))
        for name, section in parser.items()
        if name != parser.default_section and section.get("enabled", "1").lower() not in ("0", "false", "no", "off")
        for url in section.get("baseurl", "").replace(",", " ").split() or [""]
    ]
