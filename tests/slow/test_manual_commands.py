"""Types the manual's commands into a shell, page by page, with the files that each page shows.

The pages follow one another in one lab. Each starts with an inventory that has only the addresses of the nodes that its
commands name, or of gpu1.
"""

import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from lab import client, layout
from lab.shell import write
from tests import manual
from tests.harness import FOR_ANSIBLE, start_lab

# Those that leave the nodes unfit for the others come last.
IN_ORDER = (
    *("getting-started", "README", "usage", "checks", "report", "troubleshooting", "toolkit", "driver", "air-gapped"),
    *("operating", "watch", "burn-in", "tuning", "migrating", "upgrades", "how-to", "mig", "cluster", "vm-nodes"),
    "import",
)
# These start the lab themselves, or are tested with an AWX or a GPU Operator of their own.
OTHER_PAGES = ("CONTRIBUTING", "lab", "architecture", "performance", "awx", "gpucluster")
# By how it begins, a command that cannot run here, and why.
NOT_RUN = {
    "make ": "it runs the lab",
    "python3 -m venv": "test_installation.py does that",
    "pip ": "test_installation.py does that",
    "cp -r inventories": "the inventory is the lab's",
    "setsebool": "the lab has no SELinux",
    "systemctl ": "it is typed on a node",
    "ansible-playbook gpufleet.stack.validate -e nvidia_hosts=localhost": "the controller has no GPU",
    "ansible-playbook -i ~/my-fleet gpufleet.stack.import_operator\n": "the cluster has no GPU Operator",
}
# By how they begin, the settings that say where the nodes, the cluster and the packages are. The lab has its own.
WAYS_IN = (
    *("ansible_", "nvidia_cluster_enabled", "nvidia_cluster_kubeconfig"),
    *("nvidia_driver_repo_", "nvidia_toolkit_repo_", "nvidia_driver_epel"),
)


def page_called(name):
    return next(path for path in (layout.CHECKOUT / f"{name}.md", layout.CHECKOUT / f"docs/{name}.md") if path.exists())


def commands(block):
    lines = block.text.replace("\\\n", " ").splitlines(keepends=True)
    return [line for line in lines if not line.startswith(tuple(NOT_RUN))]


def save(block, home):
    """Variables go into the inventory, beside those that the page has set before."""
    if block.file.startswith(("group_vars/", "host_vars/")):
        path = home / "my-fleet" / block.file
        earlier = yaml.safe_load(path.read_text()) if path.exists() else {}
        shown = {name: value for name, value in yaml.safe_load(block.text).items() if not name.startswith(WAYS_IN)}
        write(path, yaml.safe_dump(earlier | shown))
    elif not (home / block.file).exists():  # a later one of the same name is an alternative
        write(home / block.file, block.text)


@pytest.fixture(scope="module")
def _lab():
    start_lab("gpu1,iommu=on", "gpu2,count=2", "gpu3,count=2")


@pytest.fixture
def home(tmp_path, name):
    typed = "".join(block.text for block in manual.blocks(page_called(name)) if block.language == "sh")
    group = yaml.safe_load(layout.INVENTORY.read_text())["gpu_nodes"]
    group["hosts"] = {node: group["hosts"][node] for node in re.findall(r"\bgpu\d\b", typed) or ["gpu1"]}
    write(tmp_path / "my-fleet/hosts.yml", yaml.safe_dump({"gpu_nodes": group}))
    write(tmp_path / "my-fleet/group_vars/gpu_nodes.yml", "{}\n")
    return tmp_path


@pytest.mark.usefixtures("_lab")
@pytest.mark.parametrize("name", IN_ORDER)
def test_the_commands_of_the_page_succeed(name, home):
    environment = {
        **os.environ,
        **FOR_ANSIBLE,
        "HOME": str(home),
        "PATH": f"{Path(client.kubectl_command()[0]).parent}:{FOR_ANSIBLE['PATH']}",
        "KUBECONFIG": str(layout.KUBECONFIG),
        "ANSIBLE_COLLECTIONS_PATH": str(layout.CHECKOUT / "collections"),
    }
    for block in manual.blocks(page_called(name)):
        if block.file:
            save(block, home)
        elif block.language == "sh":
            script = "".join(commands(block))
            done = subprocess.run(
                ["bash", "-exo", "pipefail", "-c", script],
                cwd=home,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                check=False,
            )
            assert done.returncode == 0, f"{script}\n{done.stdout[-5000:]}"


def test_no_page_with_commands_is_forgotten():
    with_commands = {page.stem for page in manual.PAGES if any(each.language == "sh" for each in manual.blocks(page))}
    assert with_commands - {*IN_ORDER, *OTHER_PAGES} == set()
