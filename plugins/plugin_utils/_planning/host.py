"""Plans one host: each role in order, then the guard, then the checks."""

from collections.abc import Callable
from functools import partial

from ...module_utils._resolution import Request
from .._names import DCGM, DRA, DRIVER, EXPORTER, HOST_ROLES, TOOLKIT
from . import checks, driver, guard, packages, pods, toolkit
from .model import Host, Obstacle, Plan

WISHES = {DRIVER: driver.wish, TOOLKIT: toolkit.wish}


def admit(host: Host) -> None:
    """Raises for a host that is not planned at all."""
    survey = host.survey
    if not survey["gpus"]:
        expected = host.settings["nvidia_node_gpu_count"] or survey["proof"]["gpu_count"]
        if not expected:
            raise Obstacle("no_gpu", "no NVIDIA GPU is on the PCI bus", status="skipped")
        fix = "Have the hardware inspected, or take the host out of the inventory."
        raise Obstacle("gpus_missing", f"no NVIDIA GPU is on the PCI bus, and {expected} are expected", fix, "failed")
    if not survey["is_root"] and any(map(host.plans, HOST_ROLES)):
        fix = "Connect as root, or set ansible_become: true."
        raise Obstacle("needs_root", "the driver and the toolkit can be managed only as root", fix)


def package_requests(host: Host) -> dict[str, Request]:
    """What the host's package manager must be asked before `plan` can run. Nothing, for a converged host."""
    requests = {}
    for role in filter(host.plans, HOST_ROLES):
        try:
            wish = WISHES[role](host)
        except Obstacle:
            continue  # `plan` meets it again, and reports it
        if not packages.is_settled(host, wish):
            requests[role] = wish.request
    return requests


def plan(host: Host, plugin_template: str = "") -> Plan:
    result = Plan(driver_version=host.survey["driver"]["loaded_version"])
    planners: dict[str, Callable[[Host, Plan], None]] = {
        DRIVER: driver.plan,
        TOOLKIT: toolkit.plan,
        DRA: partial(pods.plan_dra, template=plugin_template),
        DCGM: partial(pods.plan_dcgm, role=DCGM),
        EXPORTER: partial(pods.plan_dcgm, role=EXPORTER),
    }
    for role in filter(host.plans, planners):
        try:
            planners[role](host, result)
        except Obstacle as obstacle:
            found = result.obstacles if role in host.scope.selected else result.set_aside
            if obstacle not in found:
                found.append(obstacle)
    if not result.obstacles:
        try:
            guard.decide(host, result)
        except Obstacle as obstacle:
            result.obstacles.append(obstacle)
    checks.select(host, result)
    return result
