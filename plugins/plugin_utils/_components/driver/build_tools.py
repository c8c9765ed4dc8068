"""What it takes to build a driver from the user's own file. These packages are neither locked nor removed."""

from dataclasses import replace

from ....module_utils._system._versions import upstream
from ..._model import changes
from ..._model.blockers import Blocker
from ..._model.plan import Host
from ..._model.steps import InstallPackages, Step
from ..._packages import desired_sets, managers, systems
from ..._packages.desired_sets import DesiredSet
from . import packages as driver_packages

DKMS = "dkms"


def desired_set(host: Host, role: str) -> DesiredSet:
    """Return dkms, the compilers and the kernels' headers. A dkms that the host has keeps its version."""
    family = systems.identify(host.survey)[0].family
    version = upstream(host.survey["packages"].get(DKMS, ""))
    for_kernels = [each for kernel in driver_packages.kernels(host) for each in family.build_packages(kernel)]
    compilers = (systems.compiler_packages(family, each) for each in host.survey["kernel_compilers"].values())

    request = desired_sets.request(role, [DKMS], packages=[DKMS], version=version, replaces=version, catalog=DKMS)
    request["extras"] = [name for name in for_kernels if name != DKMS]
    request["extras_if_offered"] = sorted({name for names in compilers for name in names})
    request["optional"] = systems.kernel_followers(family, host.survey["packages"], "")
    return DesiredSet(role=role, request=request, current=None)


def steps(host: Host, desired: DesiredSet) -> list[Step]:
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
