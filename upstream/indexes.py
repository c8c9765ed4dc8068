"""Reads what a package repository offers, from its indexes alone."""

import bz2
import gzip
import lzma
import re
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass, field
from xml.etree import ElementTree

import yaml
import zstandard

from ansible_collections.gpufleet.stack.plugins.module_utils._packages import _signing_keys
from ansible_collections.gpufleet.stack.plugins.module_utils._system._versions import upstream

TIMEOUT = 60
UNPACK: dict[str, Callable[[bytes], bytes]] = {
    "gz": gzip.decompress,
    "xz": lzma.decompress,
    "bz2": bz2.decompress,
    "zst": lambda packed: zstandard.ZstdDecompressor().stream_reader(packed).read(),  # createrepo_c's default since 1.0
}


@dataclass
class Index:
    # By package, its upstream versions.
    versions: dict[str, set[str]] = field(default_factory=dict)
    streams: set[str] = field(default_factory=set)

    def add(self, name: str, version: str) -> None:
        self.versions.setdefault(name, set()).add(upstream(version))


def download(url: str) -> bytes:
    with urllib.request.urlopen(url, timeout=TIMEOUT) as response:
        return UNPACK.get(url.rpartition(".")[2], bytes)(response.read())


def fingerprints(url: str) -> list[str]:
    return _signing_keys.fingerprints(_signing_keys.packets(download(url)))


def of_apt(url: str) -> Index:
    index = Index()
    for stanza in download(f"{url}/Packages").decode(errors="replace").split("\n\n"):
        fields = dict(re.findall(r"^(Package|Version): (\S+)", stanza, re.M))
        if fields:
            index.add(fields["Package"], fields["Version"])
    return index


def of_rpm(url: str) -> Index:
    index = Index()
    parts = {
        part.attrib["type"]: f"{url}/{location.attrib['href']}"
        for part in ElementTree.fromstring(download(f"{url}/repodata/repomd.xml"))
        for location in part.iterfind("{*}location")
    }
    for package in ElementTree.fromstring(download(parts["primary"])):
        for version in package.iterfind("{*}version"):
            index.add(package.findtext("{*}name", ""), version.attrib["ver"])
    if "modules" in parts:
        documents = filter(None, yaml.safe_load_all(download(parts["modules"])))
        index.streams = {str(each["data"]["stream"]) for each in documents if each["document"] == "modulemd"}
    return index
