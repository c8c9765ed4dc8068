"""Decides which checks a run owes a host."""

from ...module_utils._checks import CLUSTER_CHECKS, HOST_CHECKS
from .._names import CLUSTER_ROLES, DCGM, DRA, DRIVER, EXPORTER, MIG, TOOLKIT, VALIDATION
from . import hardware, records
from .model import Disruption, Host, Plan, disruption_of

# What a role proves when it runs without nvidia_validation: alone, or picked by its tag.
PROVES = {
    DRIVER: ("driver", "health", "fabric", "cuda", "next_boot"),
    MIG: ("driver", "cuda"),
    TOOLKIT: ("driver", "toolkit"),
    DRA: ("driver", "dra", "workload"),
    DCGM: ("driver",),
    EXPORTER: ("driver", "metrics"),
}
# With `auto`, these checks follow a role's switch. The others always run.
FOLLOWS = {"toolkit": TOOLKIT, "dra": DRA, "metrics": EXPORTER}


def select(host: Host, result: Plan) -> None:
    owed = _owed(host, result)
    for name in (*HOST_CHECKS, *CLUSTER_CHECKS):
        if reason := _why_off(host, name) or ("" if name in owed else "not part of this run"):
            result.checks_left_out[name] = reason
        else:
            result.checks.append(name)
    result.checks_on_host = [name for name in result.checks if _runs_on_host(host, name)]


def _runs_on_host(host: Host, name: str) -> bool:
    return name in HOST_CHECKS or (name == "metrics" and host.settings.is_on_host(EXPORTER))


def _awaits_driver_role(host: Host, result: Plan) -> bool:
    """The run was asked for something that comes after the driver, on a host that has none yet."""
    left_out = host.settings.is_on(DRIVER) and DRIVER not in host.scope.selected
    return (
        host.scope.playbook != "validate" and left_out and not result.driver_version and not host.settings.bakes_image
    )


def _owed(host: Host, result: Plan) -> set[str]:
    scope = host.scope
    if _awaits_driver_role(host, result):
        return set()
    roles = set(scope.selected)
    if VALIDATION in roles:
        # Not for a role whose steps this run leaves undone.
        roles = set(PROVES) - {step.role for step in result.steps if step.role not in scope.selected}
    roles -= result.set_aside.keys()
    if host.node and (host.node.closure or disruption_of(result.steps_for(scope)) >= Disruption.RELOAD):
        # Whatever the run was asked to do, a closed Node opens only when all that it had works again.
        roles |= {DRIVER, *filter(host.node.has, CLUSTER_ROLES)}
        roles |= {TOOLKIT} if records.path(TOOLKIT) in host.survey["files"] else set()
    return {name for role in roles for name in PROVES[role]}


def _why_off(host: Host, name: str) -> str:
    settings = host.settings
    switch = settings[f"{VALIDATION}_{name}_enabled"]
    if settings.bakes_image:
        return "nvidia_driver_activate is false"
    if settings.removes_driver:
        return "nvidia_driver_state is absent"
    if not settings.is_on(VALIDATION):
        return f"{VALIDATION} is off"
    if switch != "auto":
        return f"{VALIDATION}_{name}_enabled is false" if switch == "false" else ""
    return _why_not_automatic(host, name)


def _why_not_automatic(host: Host, name: str) -> str:
    settings, gpus = host.settings, hardware.of(host)
    if name == "fabric" and not (gpus.board or gpus.multi_node_nvlink):
        return "the host has no NVLink fabric"
    if name == "next_boot" and not (settings.is_on(DRIVER) or any(host.survey["driver"]["modules"].values())):
        return "the driver is not a package of the host"
    if not _runs_on_host(host, name) and not host.node:
        return "there is no cluster"
    if name in FOLLOWS and not settings.wants(FOLLOWS[name]):
        return f"{FOLLOWS[name]} is off"
    if name == "workload" and host.node and not (settings.wants(DRA) or host.cluster.devices.get(host.node.name)):
        return "no DRA driver runs on the node"
    return ""
