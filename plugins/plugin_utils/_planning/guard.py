"""Decides whether a host's steps may run now: consent first, then whether workloads are in the way."""

from ...module_utils import _driver
from .._report.wording import some
from . import driver_setup
from .model import Disruption, Host, Obstacle, Plan, disruption_of


def decide(host: Host, result: Plan) -> None:
    steps = result.steps_for(host.scope)
    needed = disruption_of(steps)
    cause = next((step.summary for step in steps if step.disruption == needed), "")
    allowed = Disruption[host.settings["nvidia_rollout_max_disruption"].upper()]
    if needed > allowed:
        message = f"the step '{cause}' is a {needed}, and nvidia_rollout_max_disruption is {allowed}"
        raise Obstacle("disruption_not_allowed", message, f"Set nvidia_rollout_max_disruption: {needed}.")
    if needed >= Disruption.RELOAD:
        result.workloads = _workloads(host, needed == Disruption.REBOOT)
        if result.workloads:
            raise busy(result.workloads)


def busy(workloads: list[str]) -> Obstacle:
    message = f"the change would disturb {some(workloads)}"
    fix = "Run again when they have finished. A service that never does goes in nvidia_driver_services."
    return Obstacle("busy", message, fix, status="deferred")


def _workloads(host: Host, all_kinds: bool) -> list[str]:
    """Pods count by what they were allocated, not by what they do: an idle one keeps mounts of the old driver."""
    node = host.node.name if host.node else None
    pods = host.cluster.workloads(node, all_kinds=all_kinds) if node else []
    ours = [pod for pod in host.cluster.pods.get(node, []) if pod.component] if node else []
    known = {pod.uid for pod in pods + ours}
    stoppable = (*_driver.SERVICES, *driver_setup.own_units(host))
    holders = host.survey["driver"]["holders"]
    others = [each for each in holders if each["pod_uid"] not in known and each["unit"] not in stoppable]
    # A reboot or a restart would stop these, with or without a GPU.
    containers = max((runtime["containers_at_risk"] for runtime in host.survey["runtimes"]), default=0) * all_kinds
    in_docker = [f"{containers} container(s) of Docker"] if containers else []
    return [f"pod {pod}" for pod in pods] + [_driver.name_holder(holder) for holder in others] + in_docker
