"""For tests on nodes with `slurm=yes`: jobs, and what Slurm says of a node. All of it is asked on the controller."""

import contextlib
import json
import shlex
from collections.abc import Iterator
from typing import Any

from lab import client, layout
from lab.shell import wait_for
from lab.slurm import CONFIG
from lab.spec import SLURM_CONTROLLER
from tests.harness import Run, example, play

CONTROLLER = SLURM_CONTROLLER.name
# A job sleeps until this file of its own appears, so that it can end well at a moment that the test picks.
END = "/run/end-of-job-"
HOOKS = {
    f"nvidia_rollout_{name}_tasks": str(layout.CHECKOUT / f"inventories/slurm/.hooks/{name}.yml")
    for name in ("drain", "resume")
}


def play_example(playbook: str, limit: str, **variables: object) -> Run:
    """Run a playbook with the settings and the hooks of inventories/slurm."""
    settings = example("slurm") | HOOKS | {"nvidia_dcgm_exporter_enabled": False, "nvidia_rollout_max_unavailable": 1}
    return play(playbook, f"--limit {limit}", **settings | variables)


def command(*words: str) -> str:
    return client.ssh(CONTROLLER, shlex.join(words))


def submit(node: str) -> str:
    """Queue a job that takes the whole node, and return its ID."""
    script = f"until [ -e {END}$SLURM_JOB_ID ]; do sleep 0.2; done"
    return command("sbatch", "--parsable", f"--nodelist={node}", "--output=/dev/null", f"--wrap={script}")


def start_job(node: str) -> str:
    """Submit a job, and return its ID once it runs on the node."""
    job = submit(node)
    wait_for(f"job {job} to run", lambda: client.succeeds(node, rf"pgrep -f '^slurmstepd: \[{job}\.batch'"), 30)
    return job


def job_state(job: str) -> str:
    """Return a word such as PENDING, RUNNING, COMPLETED or CANCELLED."""
    return command("squeue", "--noheader", "--states=all", f"--jobs={job}", "--format=%T")


def end_job(job: str) -> None:
    """Let a running job finish, or cancel one that still waits. Return when it has left the queue."""
    if job_state(job) == "RUNNING":
        client.ssh(command("squeue", "--noheader", f"--jobs={job}", "--format=%N"), f"touch {END}{job}")
    else:
        command("scancel", job)
    wait_for(f"job {job} to end", lambda: job not in command("squeue", "--noheader", "--format=%i").split(), 30)


def node_state(node: str) -> str:
    """Return the state with its flags, such as IDLE, ALLOCATED+DRAIN or DOWN+DRAIN+NOT_RESPONDING."""
    return "+".join(_node(node)["state"])


def node_reason(node: str) -> str:
    """Return the last reason. Without slurmdbd, as in the lab, it stays when the node is back in service."""
    return str(_node(node)["reason"])


def standing(node: str) -> tuple[str, str]:
    return node_state(node), node_reason(node)


def wait_for_state(node: str, state: str, timeout: float = 30) -> None:
    wait_for(f"{node} to be {state}", lambda: node_state(node) == state, timeout)


def set_state(node: str, state: str, reason: str = "") -> None:
    """Do as an administrator does. DRAIN and DOWN need a reason."""
    because = [f"Reason={reason}"] if reason else []
    command("scontrol", "update", f"NodeName={node}", f"State={state}", *because)


@contextlib.contextmanager
def configured(**settings: object) -> Iterator[None]:
    """Run the cluster with more settings in slurm.conf, or with other values."""
    before = command("cat", CONFIG).splitlines()
    kept = [line for line in before if line.partition("=")[0] not in settings]
    _configure(kept + [f"{name}={value}" for name, value in settings.items()])
    try:
        yield
    finally:
        _configure(before)


def _configure(lines: list[str]) -> None:
    compute_nodes = [line.split()[0].removeprefix("NodeName=") for line in lines if line.startswith("NodeName=")]
    for node in (CONTROLLER, *compute_nodes):
        client.ssh(node, f"cat > {CONFIG}", stdin="".join(f"{line}\n" for line in lines))
    command("scontrol", "reconfigure")


def _node(name: str) -> Any:
    return json.loads(command("scontrol", "--json", "show", "node", name))["nodes"][0]
