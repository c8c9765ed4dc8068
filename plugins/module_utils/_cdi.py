"""Compares the toolkit's CDI spec with the devices and libraries that the host has now."""

from __future__ import annotations

import glob
import os
import re

from . import _driver
from ._files import read

SPEC = "/var/run/cdi/nvidia.yaml"
REQUIRED_DEVICES = ("/dev/nvidiactl", "/dev/nvidia-uvm")

# Hosts have no YAML parser; nvidia-ctk writes one key to a line.
ENTRY = re.compile(r"^\s*(- )?\s*(\w+): *\"?([^\"\n]*)\"?$", re.M)


def problems(path: str = SPEC) -> list[str]:
    text = read(path)
    if "kind: nvidia.com/gpu" not in text:
        return [f"{path} is missing" if not text else f"{path} is no CDI spec for NVIDIA GPUs"]
    items = _list_items(text)
    devices = {item["path"]: item for item in items if item.get("path", "").startswith("/dev/")}
    wanted = (*REQUIRED_DEVICES, *sorted(glob.glob("/dev/nvidia[0-9]*")))
    found = [f"it lacks {device}" for device in wanted if device not in devices]
    for device, item in devices.items():
        host_path = item.get("hostPath", device)
        if not os.path.exists(host_path):
            found.append(f"it names {host_path}, which is gone")
        elif item.get("major", "").isdigit() and int(item["major"]) != os.major(os.stat(host_path).st_rdev):
            found.append(f"it has an old major number for {device}")
    mounts = [item["hostPath"] for item in items if "containerPath" in item and "hostPath" in item]
    if not any(mount.endswith(f".so.{_driver.loaded_version()}") for mount in mounts):
        found.append(f"it has no library of the loaded driver {_driver.loaded_version()}")
    gone = [mount for mount in mounts if not os.path.exists(mount)]
    if gone:
        found.append(f"it mounts {gone[0]}, which is gone")
    return found


def _list_items(text: str) -> list[dict[str, str]]:
    items: list[dict[str, str]] = [{}]
    for dash, key, value in ENTRY.findall(text):
        if dash:
            items.append({})
        items[-1][key] = value
    return items
