"""Programs that a component needs from the host's own sources, such as dkms. They are neither locked nor removed."""

from dataclasses import replace

from ...module_utils._system._versions import upstream
from .._model import changes
from .._model.blockers import Blocker
from .._model.plan import Host
from .._model.steps import InstallPackages, Step
from .._packages import desired_sets, managers


def desired_set(host: Host, role: str, main: str, others: list[str]) -> desired_sets.DesiredSet:
    """One that the host has keeps its version."""
    version = upstream(host.survey["packages"].get(main, ""))
    asked = desired_sets.request(role, [main], packages=[main], version=version, replaces=version, catalog=main)
    asked["extras"] = others
    return desired_sets.DesiredSet(role=role, request=asked, current=None)


def steps(host: Host, desired: desired_sets.DesiredSet | None) -> list[Step]:
    if not desired:
        return []
    resolution = host.resolutions[desired.role]
    if isinstance(resolution, Blocker):
        needed = ", ".join(desired.request["packages"] + desired.request["extras"])
        raise replace(resolution, fix=f"Give the host a working source that has {needed}.")
    if not resolution["install"]:
        return []
    step = InstallPackages(
        role=desired.role,
        summary=f"install {', '.join(sorted(resolution['installs']))}",
        disruption=changes.daemon_reload_cost(host),
        specs=resolution["install"],
        from_version=resolution["version"],
        to_version=resolution["version"],
        arriving=managers.of(host).arriving(resolution["install"]),
        members=desired.request["packages"],
    )
    return [step]
