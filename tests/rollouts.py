"""For tests of rollouts: a watcher of its own, users' workloads, and runs that are cut off."""

import contextlib
import json
import os
import signal
import subprocess
import time

from lab import client, control_plane, layout, processes
from lab.shell import wait_for
from tests.harness import FOR_ANSIBLE, create, loaded_driver, our_labels

# Only the driver and the DRA plugin, on nodes whose containerd has CDI on as it comes.
NODE = "count=1,containerd=2"
LEAN = {"nvidia_toolkit_enabled": False, "nvidia_dcgm_exporter_enabled": False}
# What the terminal shows as a node enters each phase of its change.
PHASES = {
    "slot": "Take a slot",
    "drain": "cordoned; draining",
    "unload": "changing:",
    "files": "Unload the driver]",
    "packages": "Write files]",
    "build": "Install the version set]",
    "load": "each kernel has its module]",
    "proof": "Load the driver]",
    "release": "proven and open",
}
MOMENTS = PHASES | {
    "planned": "Apply the cluster objects]",
    "stress": "under stress",
    "pairs": "All-reduce between nodes",
}
REPORT = layout.OUTPUT / "report.json"


@contextlib.contextmanager
def watching():
    """Yields a list that gets the set of cordoned Nodes after every change to a Node."""
    seen, cordoned = [], set()

    def notice(line):
        name, *flag = line.split()
        if flag == ["true"]:
            cordoned.add(name)
        else:
            cordoned.discard(name)
        seen.append(set(cordoned))

    with client.watching(["nodes"], "{.metadata.name} {.spec.unschedulable}", notice):
        yield seen


def deploy(name, replicas, nodes):
    """Pods with a GPU each, that prefer `nodes`, under a budget that lets one go at a time."""
    labels = {"app": name}
    claim = {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu.nvidia.com"}}]}}
    here = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": nodes}]}
    pod = {
        "affinity": {
            "nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": here}]}
        },
        "resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": name}],
        "containers": [{"name": "serve", "image": "example.com/serve:1", "resources": {"claims": [{"name": "gpu"}]}}],
    }
    selector, template = {"matchLabels": labels}, {"metadata": {"labels": labels}, "spec": pod}
    for version, kind, spec in (
        ("resource.k8s.io/v1", "ResourceClaimTemplate", {"spec": claim}),
        ("apps/v1", "Deployment", {"replicas": replicas, "selector": selector, "template": template}),
        ("policy/v1", "PodDisruptionBudget", {"maxUnavailable": 1, "selector": selector}),
    ):
        create({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec})
    client.kubectl(f"rollout status deployment/{name} --timeout=60s")


def ledger():
    leases = client.get("leases -n kube-system -l app.kubernetes.io/managed-by=gpufleet")
    return json.loads(leases[0]["metadata"]["annotations"]["gpufleet.stack/rollout"]) if leases else {"slots": {}}


def cordoned():
    return {node["metadata"]["name"] for node in client.get("nodes") if node["spec"].get("unschedulable")}


def assert_at_rest(nodes, version):
    assert {node: (loaded_driver(node), our_labels(node)) for node in nodes} == dict.fromkeys(nodes, (version, {"dra"}))
    assert (cordoned(), ledger()["slots"]) == (set(), {})
    assert not [
        node for node in client.get("nodes") if "gpufleet.stack/closed" in node["metadata"].get("annotations", {})
    ]
    wait_for(
        "no Terminating pod",
        lambda: not [pod for pod in client.get("pods -A") if "deletionTimestamp" in pod["metadata"]],
        10,
    )


def interrupted(phase, mishap, limit, delay=0.0, playbook="site", **variables):
    """Run a playbook, and call `mishap` with the playbook's process once a node enters `phase`. Return the output."""
    REPORT.unlink(missing_ok=True)  # or `reported` could answer for an earlier run
    extra = json.dumps(LEAN | {"nvidia_report_dir": str(REPORT.parent), "nvidia_validation_timeout": 60} | variables)
    command = ["ansible-playbook", "-i", layout.INVENTORY, f"gpufleet.stack.{playbook}", "--limit", limit, "-e", extra]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    env = os.environ | FOR_ANSIBLE | {"PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(command, cwd=layout.CHECKOUT, env=env, text=True, start_new_session=True, **streams) as run:
        shown = []
        for line in run.stdout:
            shown.append(line)
            if MOMENTS[phase] in line:
                time.sleep(delay)
                mishap(run)
                break
        else:
            raise AssertionError(f"the run never reached {phase}:\n{''.join(shown)}")
        if run.poll() != -signal.SIGKILL:  # a killed run's workers may live on, and keep the pipe open
            shown.append(run.stdout.read())
        return "".join(shown)


def reported(node):
    """What the last run of `interrupted` has said of the node."""
    return json.loads(REPORT.read_text())["hosts"][node]


def kill(run):
    os.killpg(run.pid, signal.SIGKILL)
    run.wait()


def drop_ssh(_run):
    """On the node that is being changed, until `restore_ssh`."""
    (node,) = ledger()["slots"]
    outage = (
        "systemctl kill -s KILL ssh; systemctl stop ssh; "
        "until rm /sys/firmware/ssh; do sleep 0.2; done; systemctl start ssh"
    )
    client.succeeds(node, f"systemd-run --unit=outage --collect bash -c '{outage}'")


def restore_ssh(node):
    (layout.node_directory(node) / "firmware/ssh").touch()
    wait_for(f"SSH on {node}", lambda: client.succeeds(node, "true"))


def restart_api_server(_run):
    processes.stop("kube-apiserver")
    control_plane.start_api_server()
