"""Turns a request for packages into one exact version set, in a sandbox that leaves the host as it is."""

from __future__ import annotations

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Protocol, TypedDict

from . import _signing_keys, _versions


class Repository(TypedDict):
    url: str
    key_url: str
    # Empty: the administrator named the key, and so vouches for it.
    fingerprint: str
    key_path: str


class Request(TypedDict):
    # None: the distribution's archive.
    repository: Repository | None
    # Package sources to add, by path. Those that the host has for the repository are used as they are.
    sources: dict[str, str]
    # These must all exist at one version; their dependencies of that version join the set.
    packages: list[str]
    # A version, a branch, or empty; the newest match wins.
    version: str
    # Installed along, at any version.
    extras: list[str]
    # Patterns for all that may belong to the set.
    family: list[str]
    # A pattern for the packages whose versions are listed when there is no match.
    catalog: str
    # The version installed now. Other members of the family that have it move along.
    replaces: str


class Offer(TypedDict):
    version: str
    packages: dict[str, str]
    removes: list[str]
    key: str


class Refusal(Exception):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Sandbox(Protocol):
    """A package manager with private copies of its sources and indexes."""

    installed: dict[str, str]

    def download(self, url: str) -> bytes: ...

    def refresh(self, request: Request, key: str) -> None: ...

    def names(self) -> list[str]: ...

    def offered(self, names: list[str], repository: Repository | None) -> dict[str, dict[str, str]]:
        """For each package, its newest package version by upstream version."""

    def simulate(self, install: list[str], pins: dict[str, str]) -> dict[str, str]:
        """What would be installed afterwards."""


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def resolve(sandbox: Sandbox, request: Request) -> Offer:
    repository = request["repository"]
    key = _fetch_key(sandbox, repository) if repository and request["sources"] else ""
    sandbox.refresh(request, key)
    names = sandbox.names()
    missing = [name for name in request["extras"] if name not in names]
    if missing:
        raise Refusal("package_unavailable", f"no package source of this host has {', '.join(missing)}")
    family = [name for name in names if name in request["packages"] or matches(name, request["family"])]
    offered = sandbox.offered(family, repository)
    version = _choose_version(request, offered)
    pins = {name: versions[version] for name, versions in offered.items() if version in versions}

    wanted = [*request["packages"], *request["extras"]]
    after = sandbox.simulate(wanted, pins)
    stale = request["replaces"] not in ("", version)
    followers = [name for name in pins if stale and _versions.upstream(after.get(name, "")) == request["replaces"]]
    if followers:
        after = sandbox.simulate(wanted + followers, pins)

    removes = sorted(sandbox.installed.keys() - after.keys())
    unrelated = [name for name in removes if not matches(name, request["family"])]
    if unrelated:
        raise Refusal("package_conflict", f"installing {version} would remove {', '.join(unrelated)}")
    members = {name: after[name] for name in family if _versions.upstream(after.get(name, "")) == version}
    return {"version": version, "packages": members, "removes": removes, "key": key}


def _fetch_key(sandbox: Sandbox, repository: Repository) -> str:
    url, expected = repository["key_url"], repository["fingerprint"]
    try:
        binary = _signing_keys.packets(sandbox.download(url))
        found = _signing_keys.fingerprints(binary)
    except ValueError:
        raise Refusal("bad_signing_key", f"{url} is not an OpenPGP public key") from None
    if expected and not all(fingerprint.endswith(expected) for fingerprint in found):
        raise Refusal("bad_signing_key", f"{url} holds the key {', '.join(found)}, not NVIDIA's {expected}")
    return _signing_keys.armor(binary)


def _choose_version(request: Request, offered: dict[str, dict[str, str]]) -> str:
    wanted = request["version"]
    complete = set.intersection(*(set(offered.get(name, {})) for name in request["packages"]))
    matching = [version for version in complete if _versions.within(version, wanted)]
    if matching:
        return max(matching, key=_versions.numbers)
    where = request["repository"]["url"] if request["repository"] else "the distribution's archive"
    listed = {
        version for name, versions in offered.items() if matches(name, [request["catalog"]]) for version in versions
    }
    partial = [version for version in listed if _versions.within(version, wanted)]
    if partial:
        newest = max(partial, key=_versions.numbers)
        absent = [name for name in request["packages"] if newest not in offered.get(name, {})]
        raise Refusal("version_unavailable", f"{where} has {newest}, but not of {', '.join(absent)}")
    has = ", ".join(sorted(listed, key=_versions.numbers, reverse=True)) or "none"
    raise Refusal("version_unavailable", f"{where} has no version {wanted or 'at all'}; it has {has}")
