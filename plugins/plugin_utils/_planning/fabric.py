"""What NVLink switches and multi-node NVLink need beside the driver: Fabric Manager, IMEX and their packages."""

from .._names import DRA, DRIVER
from . import hardware, records, systems
from .model import Host, Obstacle

FABRIC_MANAGER = "nvidia-fabricmanager.service"
IMEX = "nvidia-imex.service"


def wants_fabric_manager(host: Host) -> bool:
    switch = host.settings["nvidia_driver_fabric_manager_enabled"]
    return bool(hardware.of(host).board) if switch == "auto" else bool(switch == "true")


def wants_imex(host: Host) -> bool:
    switch, gpus = host.settings["nvidia_driver_imex_enabled"], hardware.of(host)
    if switch != "auto":
        return bool(switch == "true")
    # A switch board works without it, so adoption does not add it.
    record = records.stored(host, DRIVER)
    adopted = not record.origin if record else bool(host.survey["driver"]["library_version"])
    return gpus.multi_node_nvlink or bool(gpus.board and has_compute_domains(host) and not adopted)


def compute_domains_own_imex(host: Host) -> bool:
    return has_compute_domains(host) and host.settings["nvidia_dra_imex_mode"] == "driver_managed"


def has_compute_domains(host: Host) -> bool:
    return host.will_run(DRA) and bool(host.settings["nvidia_dra_compute_domains_enabled"])


def packages(
    host: Host, family: systems.Family, names: systems.PackageNames, core: list[str]
) -> tuple[list[str], list[str]]:
    """Those at the driver's version, and those with versions of their own."""
    members: list[str] = []
    extras: list[str] = []
    if wants_fabric_manager(host):
        members += ["nvidia-fabricmanager", "libnvidia-nscq"]
        if hardware.of(host).board == "nvlink5":
            members += ["libnvsdm"] if host.survey["architecture"] == "x86_64" else []
            extras += family.nvlink5_packages
    if wants_imex(host):
        members.append("nvidia-imex")
    # An adopted set may have them already, under older names. One that runs Fabric Manager has all that this needs.
    had = [name.replace("fabric-manager", "fabricmanager") for name in core]
    if any(name.startswith("nvidia-fabricmanager") for name in had):
        members = [name for name in members if name == "nvidia-imex"]
    members = [name for name in members if not any(other.startswith(name) for other in had)]
    if members and names.fabric_suffix is None:
        message = f"this host's GPUs need {members[0]}, which the distribution's archive lacks"
        raise Obstacle("package_unavailable", message, "Set nvidia_driver_source: nvidia for this host.")
    return [f"{name}{names.fabric_suffix}" for name in members], extras
