"""Plans nvidia_fs: its packages, and a new build and load whenever the driver's module changes."""

from dataclasses import dataclass, replace

from ....module_utils._components._nvidia_gds import GDS, GDS_AT_BOOT
from ....module_utils._gpu._nvidia_fs import MODULE
from ....module_utils._system import _versions
from ....module_utils._system._optional import known
from ..._model import changes
from ..._model.blockers import Blocker, LacksDriver
from ..._model.plan import Host, Plan
from ..._model.roles import DRIVER
from ..._model.steps import Damage, Disruption, InstallPackages, Step, TaskStep, has
from ..._packages import package_sets, records, systems
from ..._packages.desired_sets import DesiredSet
from .. import cuda_repository
from ..driver import epel, secure_boot
from ..driver import packages as driver_packages
from ..driver.steps import BuildModule

ROLE = GDS.role
PACKAGE = "nvidia-fs-dkms"
FAMILY = ["nvidia-fs*", "gds-tools-*"]
# All that the role may take from the driver's repository.
WITH_DEPENDENCIES = "nvidia-fs*,gds-tools-*,libcufile*,cuda-*config-common"
# By the first branch that runs it, the CUDA release whose gdscheck a host gets.
CUDA_RELEASES = {0: "12-8", 580: "13-0", 590: "13-1", 595: "13-2"}


@dataclass(frozen=True, kw_only=True)
class LoadGds(TaskStep):
    """The fields are options of the module _load_gds."""

    action = "load_gds"
    task_fields = ("version", "kernels", "unloads", "loads")
    damage = Damage.HALF_INSTALLED

    version: str
    kernels: list[str]
    unloads: bool
    loads: bool


class UnloadGds(LoadGds):
    """Before its packages are removed."""

    action = "unload_gds"
    only_activates = True


UNLOAD = UnloadGds(role=ROLE, summary=f"unload {MODULE}", version="", kernels=[], unloads=True, loads=False)


def is_installed(host: Host) -> bool:
    return PACKAGE in host.survey["packages"]


def driver_is_built(result: Plan) -> bool:
    return has((step for step in result.steps if step.role == DRIVER), BuildModule)


def desired_set(host: Host) -> DesiredSet:
    found = _versions.upstream(host.survey["packages"].get(PACKAGE, ""))
    if host.settings.removes(ROLE):
        return cuda_repository.set_to_remove(host, ROLE, FAMILY, found)
    current = records.current(host, ROLE, found, FAMILY, {})
    desired = cuda_repository.set_to_install(host, ROLE, [PACKAGE], FAMILY, current, only=WITH_DEPENDENCIES)
    tools = _tools_to_install(host)
    desired.request["extras"] = [*desired.request["extras"], *tools]
    # On a fresh host, dkms comes with the driver in the same run.
    if host.applies(DRIVER) and (for_dkms := epel.needed_by(host, systems.identify(host.survey)[0].family)):
        desired.request["sources"] |= for_dkms.source()
    return replace(desired, incomplete=bool(tools))


def plan(host: Host, result: Plan) -> list[Step]:
    if not (result.driver_version or host.settings.bakes_image):
        result.set_aside[ROLE] = LacksDriver(
            "no_driver", f"{MODULE} needs a driver", "Run the nvidia_driver role first."
        )
        return []
    _require_a_driver_to_build_against(host)
    desired, found = desired_set(host), known(host.survey["gds"])
    loaded = found["loaded_version"]
    installation = package_sets.plan(host, result, desired, Disruption.RELOAD if loaded else Disruption.NONE)
    steps = [*installation.steps, *changes.write(host, ROLE, {GDS_AT_BOOT: f"{changes.HEADER}{MODULE}\n"})]

    version, kernels = installation.record.version, driver_packages.kernels(host)
    # A build for another kernel alone leaves the driver that runs as it is.
    has_new_driver = driver_is_built(result) and result.driver_version != host.survey["driver"]["loaded_version"]
    unloads = bool(loaded) and (installation.replaces or has_new_driver)
    loads = bool(result.driver_version) and (unloads or not loaded)
    builds = driver_is_built(result) or has(steps, InstallPackages) or bool(set(kernels) & set(found["stale_kernels"]))
    if not (builds or loads):
        return steps
    if builds:
        secure_boot.require_enrolled_key(host)
    verbs = " and ".join(verb for verb, is_due in (("build", builds), ("load", loads)) if is_due)
    step = LoadGds(
        role=ROLE,
        summary=f"{verbs} {MODULE} {version}",
        disruption=Disruption.RELOAD if unloads else Disruption.NONE,
        version=version,
        kernels=kernels,
        unloads=unloads,
        loads=loads,
    )
    if not desired.current:
        return [*steps, replace(step, undo=(UNLOAD,))]
    return [*steps, replace(step, undo=(replace(step, version=desired.current.version, loads=bool(loaded)),))]


def plan_after_maintenance(host: Host) -> list[Step]:
    if not (host.settings.wants(ROLE) and is_installed(host)) or host.survey["next_kernel"] == host.survey["kernel"]:
        return []
    version = _versions.upstream(host.survey["packages"][PACKAGE])
    kernels, summary = [host.survey["next_kernel"]], f"build and load {MODULE} {version}"
    return [LoadGds(role=ROLE, summary=summary, version=version, kernels=kernels, unloads=False, loads=True)]


def plan_removal(host: Host) -> list[Step]:
    desired = desired_set(host)
    if not desired.current:
        return []
    steps = package_sets.plan_removal(host, desired, {GDS_AT_BOOT: None}, Disruption.NONE)
    is_loaded = known(host.survey["gds"])["loaded_version"]
    return [replace(UNLOAD, disruption=Disruption.RELOAD), *steps] if is_loaded else steps


def _tools_to_install(host: Host) -> list[str]:
    """Any gdscheck that the host has will do, unless one is named."""
    named, installed = host.settings.nvidia_gds_tools_package, host.survey["packages"]
    if named != "auto":
        return [] if named in installed else [named]
    if any(name.startswith("gds-tools-") for name in installed):
        return []
    branch = int(_versions.branch(cuda_repository.driver_to_come(host)))
    return [f"gds-tools-{CUDA_RELEASES[max(first for first in CUDA_RELEASES if first <= branch)]}"]


def _require_a_driver_to_build_against(host: Host) -> None:
    """The driver's record is as this run will leave it."""
    record, module = records.stored(host, DRIVER), host.survey["driver"]["modules"][host.survey["kernel"]]
    choices = record.choices if record else {"flavor": module["flavor"] if module else "", "modules": ""}
    if choices["flavor"] == "proprietary":
        fix = "Set nvidia_driver_flavor: open, or nvidia_gds_enabled: false."
        raise Blocker("gds_needs_open_modules", f"{MODULE} works only with the open modules", fix)
    if choices["modules"] == "prebuilt":
        fix = "Set nvidia_driver_prebuilt: false, or nvidia_gds_enabled: false."
        raise Blocker(
            "gds_needs_open_modules", f"{MODULE} is built from the driver's sources, which prebuilt modules lack", fix
        )
