"""Lists the driver versions that a host could take: those that its source has whole, and that its GPUs support."""

from collections.abc import Mapping
from dataclasses import replace

from ....module_utils._packages._common import matches
from ....module_utils._packages._requests import Request
from ....module_utils._system import _versions
from ..._model.blockers import Blocker
from ..._model.plan import Host, Scope
from ..._model.roles import DRIVER
from ..._model.settings import Settings
from . import packages


def are_asked_for(settings: Settings, scope: Scope) -> bool:
    is_a_plan = scope.operation.plans_roles and not scope.acts
    return settings.nvidia_report_driver_versions and is_a_plan and settings.wants(DRIVER)


def request(host: Host) -> Request:
    """Return a request whose sources are those that a change of the version would use."""
    return packages.desired_set(_asking_for(host, "auto")).request


def possible(host: Host, offered: Mapping[str, list[str]]) -> list[str]:
    """Return the versions, newest first. `offered` has, by package, those that the source has."""
    catalog = [request(host)["catalog"]]
    listed = {version for name, versions in offered.items() if matches(name, catalog) for version in versions}
    return sorted((each for each in listed if _can_take(host, each, offered)), key=_versions.numbers, reverse=True)


def _can_take(host: Host, version: str, offered: Mapping[str, list[str]]) -> bool:
    try:
        members = packages.desired_set(_asking_for(host, version)).request["packages"]
    except Blocker:
        return False
    return all(version in offered.get(name, []) for name in members)


def _asking_for(host: Host, version: str) -> Host:
    settings = host.settings.but(nvidia_driver_version=version, nvidia_driver_branch="auto")
    return replace(host, settings=settings, resolutions={})
