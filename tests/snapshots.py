"""The state of all nodes and the cluster, kept between the steps of a molecule scenario."""

import pprint

from lab import client, layout
from tests.harness import cluster_state, host_state

PATH = layout.OUTPUT / "snapshot"


def take():
    nodes = [node["metadata"]["name"] for node in client.get("nodes")]
    return pprint.pformat(({node: host_state(node) for node in nodes}, cluster_state()))


def save():
    PATH.write_text(take())


def saved():
    return PATH.read_text()
