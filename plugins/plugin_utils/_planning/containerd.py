"""The smallest edit of containerd's configuration that turns CDI on and adds the nvidia runtime."""

import tomllib
from typing import Any

from ...module_utils._runtime_state import HANDLER, Runtime, files_of, is_at_least
from . import toml_edits
from .changes import Files
from .model import Obstacle
from .toml_edits import Keys, Tree, leaves, lookup

NVIDIA_RUNTIME = "/usr/bin/nvidia-container-runtime"
RUNC_TYPE = "io.containerd.runc.v2"
# By the file's own version.
CRI_TABLES = {
    1: "cri",
    2: "io.containerd.grpc.v1.cri",
    3: "io.containerd.cri.v1.runtime",
    4: "io.containerd.cri.v1.runtime",
}
CRI_PLUGINS = {"cri", *CRI_TABLES.values()}


def configure(runtime: Runtime, as_default: bool = False) -> Files:
    """The files that must change."""
    present = files_of(runtime)
    # From the files as they were before us, so that our copy of runc's options follows later changes to them.
    original = {path: toml_edits.without_edits(text) for path, text in present.items()}
    now = _parse_all(present)
    trees = _parse_all(original)
    main = runtime["config_path"]
    version = _version(runtime, trees[main])
    cri = ("plugins", CRI_TABLES[version])
    # The last file with the table has the last word. Before 2.1 it even replaces the whole table.
    target = next((path for path in reversed(trees) if lookup(trees[path], *cri) is not None), main)
    values = _values(runtime, _effective(runtime, trees, cri), as_default)
    prefix: dict[Keys, Any] = {("version",): version} if values and not any(trees.values()) else {}
    try:
        edits = prefix | {(*cri, *keys): value for keys, value in values.items()}
        edited = original | {target: toml_edits.with_values(original[target], edits)}
    except toml_edits.NotEditable:
        message = f"{target} has its CRI settings in inline tables or dotted keys, which we do not rewrite"
        raise Obstacle("runtime_config_invalid", message, "Write them as [tables].") from None
    if _effective(runtime, _parse_all(edited), cri) == _effective(runtime, now, cri):
        return {}
    return {path: text for path, text in edited.items() if text != present[path]}


def unconfigure(runtime: Runtime) -> Files:
    return {path: bare for path, text in files_of(runtime).items() if (bare := toml_edits.without_edits(text)) != text}


def has_cdi(runtime: Runtime, changed: Files) -> bool:
    trees = _parse_all(files_of(runtime) | changed)
    cri = ("plugins", CRI_TABLES[_version(runtime, trees[runtime["config_path"]])])
    return bool(_effective(runtime, trees, cri)[("enable_cdi",)])


def disables_cri(runtime: Runtime) -> str:
    """The file that turns the CRI plugin off, if one does."""
    trees = _parse_all(files_of(runtime)).items()
    return next((path for path, tree in trees if CRI_PLUGINS & set(map(str, tree.get("disabled_plugins", ())))), "")


def parse(path: str, text: str | None) -> Tree:
    try:
        return tomllib.loads(text or "")
    except tomllib.TOMLDecodeError as error:
        where = str(error).replace("end of document", f"line {len((text or '').splitlines())}")
        # The parser quotes nothing but keys, so no password is shown.
        fix = "Repair the file; it was left as it is."
        raise Obstacle("runtime_config_invalid", f"{path} does not parse: {where}", fix) from None


def _parse_all(files: Files) -> dict[str, Tree]:
    return {path: parse(path, text) for path, text in files.items()}


def _version(runtime: Runtime, config: Tree) -> int:
    # containerd 2 reads a file with no version as its newest, and containerd 1 as its oldest.
    version = config.get("version", 3 if is_at_least(runtime, "2.0") else 1 if config else 2)
    if version not in list(CRI_TABLES):
        message = f"{runtime['config_path']} has the unknown version {version!r}"
        raise Obstacle("runtime_config_invalid", message, "Set enable_cdi yourself, and switch nvidia_toolkit off.")
    return int(version)


def _effective(runtime: Runtime, trees: dict[str, Tree], cri: Keys) -> dict[Keys, Any]:
    """The CRI table that the files add up to."""
    tables = [leaves(table) for tree in trees.values() if isinstance(table := lookup(tree, *cri), dict)]
    merged: dict[Keys, Any] = {("enable_cdi",): is_at_least(runtime, "2.0")}
    for table in tables if is_at_least(runtime, "2.1") else tables[-1:]:
        merged |= table
    return merged


def _values(runtime: Runtime, table: dict[Keys, Any], as_default: bool) -> dict[Keys, Any]:
    runtimes = ("containerd", "runtimes")
    existing = {keys[2:]: value for keys, value in table.items() if keys[:2] == runtimes}
    runc = {keys[1:]: value for keys, value in existing.items() if keys[0] == "runc"}
    values: dict[Keys, Any] = {("enable_cdi",): True} if is_at_least(runtime, "1.7") else {}
    if any(keys[0] == HANDLER for keys in existing):
        # nvidia-ctk leaves it out when it finds no runc table to copy.
        cgroup = ("options", "SystemdCgroup")
        if bool(runc.get(cgroup)) != bool(existing.get((HANDLER, *cgroup))) and runc:
            values[*runtimes, HANDLER, *cgroup] = bool(runc.get(cgroup))
    else:
        if not existing:
            # A runtimes table in the file replaces the built-in one, and CRI does not start without its default.
            values[*runtimes, "runc", "runtime_type"] = RUNC_TYPE
        ours = {("runtime_type",): RUNC_TYPE, **runc, ("options", "BinaryName"): NVIDIA_RUNTIME}
        values |= {(*runtimes, HANDLER, *keys): value for keys, value in ours.items()}
    if as_default:
        values["containerd", "default_runtime_name"] = HANDLER
    return {keys: value for keys, value in values.items() if table.get(keys) != value}
