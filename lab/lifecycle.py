"""Starting and stopping the whole lab."""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from lab import (
    client,
    control_plane,
    images,
    inventory,
    layout,
    network,
    nodes,
    prerequisites,
    processes,
    repositories,
    runtimes,
    slurm,
)
from lab.shell import say, wait_for
from lab.spec import SLURM_CONTROLLER, NodeSpec
from lab.vm import images as vm_images
from lab.vm import pod_images


def up(specs: list[NodeSpec]) -> None:
    """Start bare nodes, in place of any lab that is running or was killed."""
    prerequisites.check_machine()
    prerequisites.check_room_for(len(specs))
    has_vm = any(spec.is_vm for spec in specs)
    prerequisites.install_packages(for_vm=has_vm)
    os.umask(0o022)
    _build_caches(specs)
    down()
    layout.STATE.mkdir(mode=0o700)
    network.create_bridge()
    start_repositories()
    tokens = control_plane.create_credentials([spec.name for spec in specs])
    nodes.create_ssh_keys()
    inventory.write_files(specs)
    slurm.create_cluster(specs)
    for number, spec in enumerate(specs, 1):
        nodes.start(spec, number, tokens[spec.name])
    members = {spec.name for spec in specs if spec.kubelet == "yes"}
    if members:
        control_plane.start()
    patience = 600 if has_vm else 90
    for spec in specs:
        booted = partial(client.succeeds, spec.name, "systemctl is-active multi-user.target")
        wait_for(f"{spec.name} to boot (see {layout.LOGS})", booted, patience)
    if members:
        wait_for("the Nodes to be ready", lambda: members <= _schedulable_nodes(), patience)
    if SLURM_CONTROLLER in specs:
        wait_for("Slurm's nodes to be idle", slurm.all_are_idle, patience)
    say(f"{', '.join(spec.name for spec in specs)} up; the inventory is {layout.INVENTORY}")


def start_repositories() -> None:
    processes.start("repositories", sys.executable, "-m", "lab.server", repositories.directory())


def down() -> None:
    prerequisites.check_machine()
    processes.stop()
    if shutil.which("ip"):
        network.remove()
    for directory in (layout.STATE, layout.OUTPUT):
        shutil.rmtree(directory, ignore_errors=True)


def _build_caches(specs: list[NodeSpec]) -> None:
    releases = {"trixie"} | {spec.system.image for spec in specs if not spec.is_vm}
    with ThreadPoolExecutor() as pool:
        jobs = [pool.submit(images.root_file_system, release) for release in releases]
        jobs += [pool.submit(control_plane.binaries), pool.submit(repositories.directory)]
        if any(spec.is_vm for spec in specs):
            jobs += [pool.submit(vm_images.root_file_system), pool.submit(pod_images.archive)]
    for job in jobs:
        job.result()
    for spec in specs:
        runtimes.layers(spec)
        runtimes.containerd(spec)
        slurm.layers(spec)


def _schedulable_nodes() -> set[str]:
    """Return the Nodes that have none of Kubernetes' own taints, such as not-ready."""
    return {
        node["metadata"]["name"]
        for node in client.get("nodes")
        if not any(taint["key"].startswith("node.kubernetes.io/") for taint in node["spec"].get("taints", []))
    }
