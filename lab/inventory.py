"""Writes the Ansible inventory and the SSH configuration for the running lab."""

import yaml

from lab import layout, nodes
from lab.shell import write
from lab.spec import SLURM_CONTROLLER, NodeSpec


def write_files(specs: list[NodeSpec]) -> None:
    known_hosts = layout.STATE / "ssh/known_hosts"
    write(known_hosts, f"* {nodes.HOST_KEY.with_suffix('.pub').read_text()}")
    addresses = {spec.name: layout.node_address(number) for number, spec in enumerate(specs, 1)}
    write(
        layout.SSH_CONFIG,
        "".join(f"Host {name}\n  HostName {address}\n" for name, address in addresses.items())
        + f"Host *\n  User root\n  IdentityFile {nodes.SSH_KEY}\n  IdentitiesOnly yes\n"
        + f"  UserKnownHostsFile {known_hosts}\n  UpdateHostKeys no\n  BatchMode yes\n"
        + f"  ControlMaster auto\n  ControlPersist 60\n  ControlPath {known_hosts.parent}/%n.sock\n",
    )
    hosts = {
        spec.name: {"ansible_host": addresses[spec.name]}
        | ({"ansible_user": spec.user, "ansible_become": True} if spec.user != "root" else {})
        for spec in specs
        if spec != SLURM_CONTROLLER
    }
    variables = {
        "ansible_user": "root",
        "ansible_ssh_private_key_file": str(nodes.SSH_KEY),
        "ansible_ssh_common_args": f"-o UserKnownHostsFile={known_hosts} -o UpdateHostKeys=no -o IdentitiesOnly=yes",
        "ansible_control_path_dir": str(layout.STATE / "ssh"),
        "ansible_pipelining": True,
        "ansible_python_interpreter": "/usr/bin/python3",
        "nvidia_cluster_kubeconfig": str(layout.KUBECONFIG),
        "nvidia_rollout_state_dir": str(layout.STATE / "rollout"),
        "nvidia_driver_repo_url": f"{layout.REPOSITORY_URL}/cuda/$distro/$arch",
        "nvidia_driver_repo_key": f"{layout.REPOSITORY_URL}/cuda/key.asc",
        "nvidia_driver_epel_url": f"{layout.REPOSITORY_URL}/epel",
        "nvidia_toolkit_repo_url": f"{layout.REPOSITORY_URL}/toolkit/$format/$arch",
        "nvidia_toolkit_repo_key": f"{layout.REPOSITORY_URL}/toolkit/key.asc",
    }
    write(layout.INVENTORY, yaml.safe_dump({"gpu_nodes": {"hosts": hosts, "vars": variables}}, sort_keys=False))
