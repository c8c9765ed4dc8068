"""Gives nodes Debian's Slurm: slurmd on the compute nodes, and slurmctld on a node of its own."""

import os
import secrets
from pathlib import Path

from lab import client, images, layout
from lab.shell import write
from lab.spec import SLURM_CONTROLLER, NodeSpec

CONFIG = "/etc/slurm/slurm.conf"
SETTINGS = """\
ClusterName=lab
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
SlurmctldPidFile=/run/slurmctld/slurmctld.pid
SlurmdPidFile=/run/slurm/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
ReturnToService=2
JobRequeue=0
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
"""
# A container has the machine's uptime, so slurmd is told when its node has booted.
BOOT_TIME = """\
[Service]
ExecStartPre=sh -c '[ -e /run/slurmd-boot ] || date +SLURMD_BOOT_TIME=%%s > /run/slurmd-boot'
EnvironmentFile=-/run/slurmd-boot
Environment=SLURMD_OPTIONS=-b
"""
# slurmstepd outlives slurmd and ignores SIGTERM, so a node with a job would take 90 s to shut down.
QUICK_SHUTDOWN = """\
[Service]
ExecStopPost=-sh -c 'systemctl is-system-running | grep -q stopping && systemctl kill --signal=KILL slurmd'
"""
USER_IDS = {"munge": 64029, "slurm": 64030}
DIRECTORIES = {"munge": ("etc/munge", "var/lib/munge", "var/log/munge"), "slurm": ("var/lib/slurm/slurmctld",)}


def layers(spec: NodeSpec) -> list[Path]:
    """Return what lies under the node's image."""
    return [] if spec.slurm == "no" else [images.unpacked("trixie", "slurmd,slurmctld,slurm-client,munge")]


def create_cluster(specs: list[NodeSpec]) -> None:
    """Write the configuration and the key that all of the cluster's nodes get."""
    compute_nodes = [spec.name for spec in specs if spec.slurm == "yes"]
    if not compute_nodes:
        return
    addresses = {spec.name: layout.node_address(number) for number, spec in enumerate(specs, 1)}
    lines = [
        f"SlurmctldHost={SLURM_CONTROLLER.name}({addresses[SLURM_CONTROLLER.name]})",
        *(f"NodeName={name} NodeAddr={addresses[name]} CPUs=1" for name in compute_nodes),
        f"PartitionName=gpu Nodes={','.join(compute_nodes)} Default=YES",
    ]
    write(layout.STATE / "slurm/slurm.conf", SETTINGS + "".join(f"{line}\n" for line in lines))
    write(layout.STATE / "slurm/munge.key", secrets.token_hex(64), 0o600)


def lay_out(spec: NodeSpec, image: Path, files: Path) -> None:
    """Configure the node, and do what the packages' scripts would: the layer is only unpacked."""
    if spec.slurm == "no":
        return
    _users(image, files)
    write(files / CONFIG.lstrip("/"), (layout.STATE / "slurm/slurm.conf").read_text())
    # slurmd refuses a machine that has cgroups of both versions, and a container sees the machine's.
    write(files / "etc/slurm/cgroup.conf", "CgroupPlugin=disabled\n")
    key = files / "etc/munge/munge.key"
    write(key, (layout.STATE / "slurm/munge.key").read_text(), 0o600)
    os.chown(key, USER_IDS["munge"], USER_IDS["munge"])
    for program in ("slurmctld", "slurmd", "slurmstepd"):
        (files / "usr/sbin" / program).symlink_to(f"{program}-wlm")
    units = files / "etc/systemd/system"
    write(units / "slurmd.service.d/boot-time.conf", BOOT_TIME)
    write(units / "slurmd.service.d/quick-shutdown.conf", QUICK_SHUTDOWN)
    for unit in ("munge.service", "slurmd.service" if spec.slurm == "yes" else "slurmctld.service"):
        (units / "multi-user.target.wants" / unit).symlink_to(f"/usr/lib/systemd/system/{unit}")


def all_are_idle() -> bool:
    return client.succeeds(SLURM_CONTROLLER.name, '[ "$(sinfo --noheader --format %T)" = idle ]')


def _users(image: Path, files: Path) -> None:
    passwd, group = (files / "etc/passwd").read_text(), (image / "etc/group").read_text()
    for user, number in USER_IDS.items():
        passwd += f"{user}:*:{number}:{number}::/nonexistent:/usr/sbin/nologin\n"
        group += f"{user}:*:{number}:\n"
        for directory in DIRECTORIES[user]:
            (files / directory).mkdir(parents=True)
            os.chown(files / directory, number, number)
    write(files / "etc/passwd", passwd)
    write(files / "etc/group", group)
