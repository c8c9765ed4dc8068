"""Looks at the running lab from outside, with ssh and kubectl, and sets faults."""

import json
import shlex
import subprocess
from typing import Any

from lab import control_plane, layout
from lab.shell import run

FAULTS_DIRECTORY = "/opt/lab/faults"


def ssh_command(node: str) -> list[str]:
    return ["ssh", "-F", str(layout.SSH_CONFIG), "-o", "ConnectTimeout=5", node]


def ssh(node: str, script: str, stdin: str = "") -> str:
    """Run a shell command line on a node, as root."""
    return run(*ssh_command(node), script, stdin=stdin).strip()


def succeeds(node: str, script: str) -> bool:
    command = [*ssh_command(node), script]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False).returncode == 0


def kubectl_command() -> list[str]:
    cache = layout.STATE / "kubectl"
    return [str(control_plane.binaries() / "kubectl"), f"--kubeconfig={layout.KUBECONFIG}", f"--cache-dir={cache}"]


def kubectl(arguments: str, stdin: str = "") -> str:
    return run(*kubectl_command(), *shlex.split(arguments), stdin=stdin).strip()


def get(arguments: str) -> Any:
    """`kubectl get` as JSON: one object, or the items of a list."""
    found = json.loads(kubectl(f"get {arguments} -o json"))
    return found.get("items", found)


def set_fault(node: str, fault: str, gpu: int = 0) -> None:
    ssh(node, f"echo {gpu} > {FAULTS_DIRECTORY}/{fault}")


def clear_faults(node: str) -> None:
    ssh(node, f"rm -f {FAULTS_DIRECTORY}/*")
