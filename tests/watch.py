"""Looks at a lab node's watch from outside."""

import json
import tarfile

from lab import client
from lab.shell import wait_for

INTERVAL = 5
WATCHED = {"nvidia_watch_enabled": True, "nvidia_watch_interval": INTERVAL}


def condition(node):
    conditions = client.get(f"node {node}")["status"]["conditions"]
    return next(((each["status"], each["reason"]) for each in conditions if each["type"] == "GPUProblem"), None)


def wait_for_condition(node, status, reason):
    wait_for(f"GPUProblem to be {status}", lambda: condition(node) == (status, reason), 2 * INTERVAL + 5)


def check(node):
    """One round, now."""
    return json.loads(client.ssh(node, "gpufleet-check --json || true"))


def events(node):
    return [each["reason"] for each in client.get(f"events --field-selector involvedObject.name={node}")]


def bundle(path):
    with tarfile.open(path) as archive:
        return {each.name.rpartition("/")[2]: archive.extractfile(each).read() for each in archive}
