"""Finds the container runtimes that run on the host, and what they have loaded."""

from __future__ import annotations

import os
import re
from typing import TypedDict

from . import _cri, _systemd, _versions
from ._files import read
from ._process import run

HANDLER = "nvidia"
# The first containerd that reads the CDI 0.7.0 specs of toolkit 1.19.
OLDEST_WITH_CDI = "1.7.16"
UPGRADE = f"Install containerd {OLDEST_WITH_CDI} or newer."


class Loaded(TypedDict):
    cdi: bool
    handlers: list[str]


class Runtime(TypedDict):
    name: str
    version: str
    unit: str
    program: str
    socket: str
    config_path: str
    config: str | None
    restart_keeps_containers: bool
    # None: it does not serve CRI, as under Docker.
    loaded: Loaded | None


def find(with_config: bool = False) -> list[Runtime]:
    name = "containerd.service"
    unit = _systemd.units([name]).get(name)
    if not unit or not unit["pid"]:
        return []
    argv = read(f"/proc/{unit['pid']}/cmdline").split("\0")
    version = re.search(r"\d+\.\d+\.\d+", run([argv[0], "--version"]).stdout)
    config_path = _option(argv, "--config", "-c") or "/etc/containerd/config.toml"
    configured = re.search(r"^\s*\[grpc\][^\[]*?^\s*address\s*=\s*[\"']([^\"']+)", read(config_path), re.M)
    socket = _option(argv, "--address", "-a") or (configured[1] if configured else "/run/containerd/containerd.sock")
    return [
        {
            "name": "containerd",
            "version": version.group() if version else "",
            "unit": name,
            "program": argv[0],
            "socket": socket,
            "config_path": config_path,
            "config": read(config_path) if with_config and os.path.exists(config_path) else None,
            "restart_keeps_containers": unit["kill_mode"] in ("process", "none"),
            "loaded": loaded(socket),
        }
    ]


def loaded(socket: str) -> Loaded | None:
    config = _cri.live_config(socket)
    if config is None:
        return None
    return {"cdi": bool(config.get("enableCDI")), "handlers": sorted(config["containerd"]["runtimes"])}


def supports_cdi(runtime: Runtime) -> bool:
    return _versions.numbers(runtime["version"]) >= _versions.numbers(OLDEST_WITH_CDI)


def lacks(state: Loaded | None) -> list[str]:
    """What a runtime has not loaded, of what the toolkit role sets."""
    if state is None:
        return ["does not answer on its CRI socket"]
    faults = {"has CDI off": not state["cdi"], f"has no `{HANDLER}` runtime": HANDLER not in state["handlers"]}
    return [fault for fault, present in faults.items() if present]


def _option(argv: list[str], *names: str) -> str:
    words = [part for word in argv for part in word.split("=", 1)]
    return next((value for name, value in zip(words, words[1:]) if name in names), "")
