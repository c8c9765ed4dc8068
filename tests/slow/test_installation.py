"""The collection works when it is installed outside the checkout, in each of the three ways."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from lab import layout
from lab.shell import run
from tests.harness import NEWEST_580, loaded_driver, ready_apps, start_lab

TOOLS = Path(sys.executable).parent


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A git repository with the working tree's files, committed or not."""
    directory = tmp_path_factory.mktemp("source")
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=layout.CHECKOUT).splitlines():
        if os.path.lexists(layout.CHECKOUT / name):
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(layout.CHECKOUT / name, directory / name, follow_symlinks=False)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.com")
    for command in (("init", "-q"), ("add", "-A"), ("commit", "-qm", "test")):
        run(*git, *command, cwd=directory)
    start_lab("wheel,count=1", "git,count=1", "galaxy,count=1")
    return directory


def from_wheel(source, home, env):
    run(TOOLS / "uv", "build", "--quiet", "--out-dir", home, source)  # the wheel is built from the sdist
    run(TOOLS / "uv", "pip", "install", "--python", home / "venv", *home.glob("*.whl"))


def from_git(source, home, env):
    # pip itself installs the collection; uv is much quicker at its dependencies.
    run(TOOLS / "uv", "pip", "install", "--python", home / "venv", "-r", source / "pyproject.toml")
    run(TOOLS / "pip", "--python", home / "venv/bin/python", "install", "--quiet", f"git+file://{source}")


def from_galaxy(source, home, env):
    run(TOOLS / "uv", "pip", "install", "--python", home / "venv", "ansible-core", "-r", source / "requirements.txt")
    run(home / "venv/bin/ansible-galaxy", "collection", "install", f"git+file://{source}", cwd=home, env=env)


@pytest.mark.parametrize(("node", "install"), [("wheel", from_wheel), ("git", from_git), ("galaxy", from_galaxy)])
def test_site_converges_a_node(source, tmp_path, node, install):
    env = {name: value for name, value in os.environ.items() if not name.startswith(("ANSIBLE_", "PYTHON"))}
    env["ANSIBLE_HOME"] = str(tmp_path / "ansible")
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    install(source, tmp_path, env)

    playbook = tmp_path / "venv/bin/ansible-playbook"
    output = run(playbook, "-i", layout.INVENTORY, "--limit", node, "gpufleet.stack.site", cwd=tmp_path, env=env)

    assert f"1 ready. Report: {tmp_path}/gpufleet-reports/report.json" in output
    assert loaded_driver(node) == NEWEST_580
    assert ready_apps(node) == {"nvidia-dra-driver-kubelet-plugin", "nvidia-dcgm-exporter"}
