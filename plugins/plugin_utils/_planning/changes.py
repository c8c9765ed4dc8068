"""The shared diff: what a role wants of files and units, less what the host has, as steps."""

import difflib
from collections.abc import Mapping

from .model import Disruption, Host, Step

HEADER = "# Managed by the Ansible collection gpufleet.stack.\n"


def drop_in_path(unit: str) -> str:
    return f"/etc/systemd/system/{unit}.d/gpufleet.conf"


def files(host: Host, role: str, wanted: Mapping[str, str]) -> list[Step]:
    present = host.survey["files"]
    return [
        Step(
            role,
            "file",
            f"write {path}",
            arguments={"path": path, "content": text},
            details={"diff": diff(path, present.get(path, ""), text, context=3)},
        )
        for path, text in wanted.items()
        if present.get(path) != text
    ]


def service(host: Host, role: str, unit: str, state: str | None, earlier: list[Step]) -> list[Step]:
    """Enable a unit, and bring it to `state`. systemd is reloaded only if the unit's files have changed."""
    live = host.survey["services"].get(unit)
    installing = any(step.action == "packages" for step in earlier)
    if not live and not installing:
        return []
    reload = not live or live["needs_reload"] or any(step.summary.endswith(drop_in_path(unit)) for step in earlier)
    if live and live["enabled"] and not reload and (state is None or (state == "started" and live["active"])):
        return []
    arguments = {"name": unit, "enabled": True, "daemon_reload": reload, **({"state": state} if state else {})}
    verb = {None: "enable", "started": "enable and start", "restarted": "enable and run"}[state]
    return [Step(role, "service", f"{verb} {unit}", daemon_reload_cost(host) if reload else Disruption.NONE, arguments)]


def daemon_reload_cost(host: Host) -> Disruption:
    """A daemon-reload takes the GPUs from containers that got them by hook. A DRA claim uses CDI, and is safe."""
    holders = host.survey["driver"]["holders"]
    ours = {pod.uid for pod in host.cluster.pods.get(host.node.name, []) if pod.component} if host.node else set()
    pod_uids = {holder["pod_uid"] for holder in holders if holder["in_container"]}
    at_risk = pod_uids - ours - host.cluster.claimants
    return Disruption.RELOAD if at_risk else Disruption.NONE


def diff(path: str, before: str, after: str, context: int) -> str:
    return "\n".join(difflib.unified_diff(before.splitlines(), after.splitlines(), path, path, lineterm="", n=context))
