"""The smallest edit of containerd's configuration that turns CDI on and adds the nvidia runtime."""

import tomllib
from typing import Any

from ...module_utils._runtimes import HANDLER, Runtime
from ...module_utils._versions import numbers
from . import toml_edits
from .model import Obstacle
from .toml_edits import Keys, Tree, leaves, lookup

NVIDIA_RUNTIME = "/usr/bin/nvidia-container-runtime"
RUNC_TYPE = "io.containerd.runc.v2"
# By the file's own version. With none, it counts as 1.
CRI_TABLES = {
    1: "cri",
    2: "io.containerd.grpc.v1.cri",
    3: "io.containerd.cri.v1.runtime",
    4: "io.containerd.cri.v1.runtime",
}


def configure(runtime: Runtime) -> str:
    path, text = runtime["config_path"], runtime["config"] or ""
    try:
        present = tomllib.loads(text)
        # From the file as it was before us, so that our copy of runc's options follows later changes to them.
        original = toml_edits.without_edits(text)
        edited = toml_edits.with_values(original, _values(tomllib.loads(original), runtime))
    except tomllib.TOMLDecodeError as error:
        fix = "Repair the file; it was left as it is."
        raise Obstacle("runtime_config_invalid", f"{path} does not parse: {error}", fix) from None
    except toml_edits.NotEditable:
        message = f"{path} has its CRI settings in inline tables or dotted keys, which we do not rewrite"
        raise Obstacle("runtime_config_invalid", message, "Write them as [tables].") from None
    return text if tomllib.loads(edited) == present else edited


def _values(config: Tree, runtime: Runtime) -> dict[Keys, Any]:
    version = config.get("version", 1) if config else 2 if numbers(runtime["version"]) < (2,) else 3
    if version not in list(CRI_TABLES):
        message = f"{runtime['config_path']} has the unknown version {version!r}"
        raise Obstacle("runtime_config_invalid", message, "Set enable_cdi yourself, and switch nvidia_toolkit off.")
    cri = ("plugins", CRI_TABLES[version])
    runtimes = (*cri, "containerd", "runtimes")
    values: dict[Keys, Any] = {} if config else {("version",): version}
    values[*cri, "enable_cdi"] = True
    existing = lookup(config, *runtimes) or {}
    if HANDLER not in existing:
        if not existing:
            # A runtimes table in the file replaces the built-in one, and CRI does not start without its default.
            values[*runtimes, "runc", "runtime_type"] = RUNC_TYPE
        values[*runtimes, HANDLER, "runtime_type"] = RUNC_TYPE
        values |= leaves(existing.get("runc", {}), *runtimes, HANDLER)
        values[*runtimes, HANDLER, "options", "BinaryName"] = NVIDIA_RUNTIME
    return values
