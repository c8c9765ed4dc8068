"""Runs the awx playbook, with the real awx.awx modules, against the lab's stand-in for AWX."""

import sys
from pathlib import Path

from lab import awx as stand_in
from lab import layout
from tests.harness import play

TOOLS = Path(sys.executable).parent
EXAMPLE = layout.CHECKOUT / "examples/awx-project"
SETTINGS = {
    "nvidia_awx_scm_url": f"file://{layout.CHECKOUT}",
    "nvidia_awx_inventory": "GPU nodes",
    "nvidia_awx_inventory_source": "inventory/nodes.yml",
    "nvidia_awx_execution_environment": "gpufleet",
    "nvidia_awx_scm_credential": "Git key",
    "nvidia_awx_machine_credential": "SSH key",
    "nvidia_awx_cluster_credential": "Cluster token",
}


def load(awx, *options, **variables):
    env = {
        "ANSIBLE_COLLECTIONS_PATH": f"{layout.CHECKOUT}/collections:{layout.CHECKOUT}/.venv/bundle",
        "CONTROLLER_HOST": awx.url,
        "CONTROLLER_OAUTH_TOKEN": stand_in.TOKEN,
        "no_proxy": "127.0.0.1",
    }
    return play("awx", *options, inventory=None, env=env, **SETTINGS | variables)


def named(awx, name):
    [item] = awx.find("unified_job_templates", name=f"GPU fleet: {name}")
    return item


def survey_of(awx, name):
    return awx.parts[named(awx, name)["related"]["survey_spec"]]
