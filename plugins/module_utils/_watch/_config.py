"""What the role nvidia_watch has told the watch to do."""

from __future__ import annotations

import json
from typing import Any, TypedDict

from .._system._files import read
from .._system._process import HostError
from ._names import CONFIG

FORMAT = 1


class Config(TypedDict):
    format: int
    interval: int
    closes: bool
    # Those that are on. A costly one runs only to open the node again.
    checks: list[str]
    # The fields of their Inspection.
    host: dict[str, Any]
    # The host's Node and the kubelet's kubeconfig; empty where the watch cannot reach a cluster.
    node: str
    kubeconfig: str
    has_slurm: bool
    textfile: str


def load() -> Config:
    try:
        config: Config = json.loads(read(CONFIG))
        if config["format"] == FORMAT and config.keys() >= Config.__annotations__.keys():
            return config
    except (ValueError, KeyError, TypeError):
        pass
    raise HostError(f"{CONFIG} is missing or damaged; run site with nvidia_watch_enabled: true")
