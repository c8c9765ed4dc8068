"""A driver from a file that the user has brought, as NVIDIA's vGPU software is: a .deb, an .rpm or a runfile."""

import json
import re
from dataclasses import dataclass, replace
from pathlib import PurePath

from ....module_utils._system._versions import upstream
from ..._model import changes
from ..._model.blockers import Blocker
from ..._model.conversion import BadValue
from ..._model.plan import Host
from ..._model.settings import on_controller
from ..._model.steps import CleanUpFile, Damage, Step, TaskStep
from ..._packages import managers
from ..._packages.desired_sets import DesiredSet
from . import build_tools, secure_boot
from . import packages as driver_packages
from .steps import BuildModule

FORMAT = 1
# The version is read from the file's name, in each of NVIDIA's forms.
FILE_NAME = re.compile(r"[\w.+-]*?[_-](?P<version>\d{3}(\.\d+){1,2})[\w.+-]*\.(deb|rpm|run)", re.ASCII)


@dataclass(frozen=True, kw_only=True)
class CopyPackage(TaskStep):
    action = "copy_package"
    task_fields = ("source",)

    source: str


@dataclass(frozen=True, kw_only=True)
class InstallOwnPackage(TaskStep):
    """The fields are options of the module _install_own_package."""

    action = "own_package"
    task_fields = ("name", "family", "keep")
    damage = Damage.HALF_INSTALLED

    name: str
    family: list[str]
    keep: list[str]


class RemoveOwnPackage(InstallOwnPackage):
    action = "remove_own_package"


@dataclass(frozen=True)
class Product:
    """One of the two that there are: the vGPU manager, and the driver for guests."""

    role: str
    title: str
    setting: str
    record_path: str
    # Patterns for the names of its packages.
    family: list[str]
    # What the names of its files hold, in lower case, and one such name.
    sign: str
    example: str

    def check_setting(self, path: str) -> str:
        name = PurePath(path).name
        if "://" in path or not on_controller(path).is_file():
            raise BadValue(f"must be a file on the controller, and {PurePath(path).name!r} is none there")
        if not FILE_NAME.fullmatch(name) or self.sign not in name.lower():
            raise BadValue(f"must be the {self.title} under NVIDIA's own name, such as {self.example}, not {name!r}")
        return path

    def wanted(self, host: Host) -> str:
        """Return the name of the file that the settings give."""
        return PurePath(host.settings.values[self.setting]).name

    def recorded(self, host: Host) -> str:
        """Return the name of the file that we have installed; empty if none."""
        if self.record_path not in host.survey["files"]:
            return ""
        try:
            record = json.loads(host.survey["files"][self.record_path])
            if record["format"] == FORMAT and FILE_NAME.fullmatch(record["package"]):
                return str(record["package"])
        except (ValueError, KeyError, TypeError):
            pass
        fix = "Use the newest release of the collection. If the file is damaged, delete it."
        raise Blocker("bad_record", f"{self.record_path} is damaged, or from a newer release", fix)

    def is_installed(self, host: Host) -> bool:
        """The one that the host has already is taken over if it is of the same version."""
        has_version = host.survey["driver"]["library_version"] == version_in(self.wanted(host))
        return has_version and self.recorded(host) in ("", self.wanted(host))

    def build_tools(self, host: Host, *, is_installed: bool) -> DesiredSet | None:
        """Return what it takes to build the module, if that is due. The manager's rpm brings it ready-made."""
        name = self.wanted(host)
        if name.startswith("NVIDIA-vGPU") or (is_installed and not driver_packages.unbuilt(host, version_in(name))):
            return None
        return build_tools.desired_set(host, self.role)

    def plan(self, host: Host, *, is_installed: bool) -> list[Step]:
        """Plan its file, its record and its module. The driver must be unloaded around an InstallOwnPackage."""
        name, earlier, version = self.wanted(host), self.recorded(host), version_in(self.wanted(host))
        self._require_format(host, name)
        steps: list[Step] = []
        if for_build := self.build_tools(host, is_installed=is_installed):
            secure_boot.require_enrolled_key(host)
            steps += build_tools.steps(host, for_build)
        if name != earlier or not is_installed:
            source = str(on_controller(host.settings.values[self.setting]))
            steps.append(CopyPackage(role=self.role, summary=f"copy {name} to the host", source=source))
        # It changes first and is restored last, as the record of any set of packages is.
        record = {self.record_path: json.dumps({"format": FORMAT, "package": name}) + "\n"}
        undo = (changes.restore(host, self.role, self.record_path, kind=CleanUpFile),)
        steps += [replace(step, undo=undo) for step in changes.write_for_good(host, self.role, record)]
        if not is_installed:
            # The rollback of a change that was cut off needs a file that our record no longer names.
            keep = [name, earlier] if host.unfinished_target is None else ["*"]
            steps.append(self._install(name, earlier, keep))
        if not is_installed or driver_packages.unbuilt(host, version):
            kernels = driver_packages.kernels(host)
            summary = f"make sure of the module for the kernel {' and '.join(kernels)}"
            steps.append(BuildModule(role=self.role, summary=summary, version=version, kernels=kernels))
        return steps

    def plan_removal(self, host: Host) -> list[Step]:
        return [self._removal(), *changes.clean_up(host, self.role, {self.record_path: None})]

    def _install(self, name: str, earlier: str, keep: list[str]) -> InstallOwnPackage:
        step = InstallOwnPackage(
            role=self.role,
            summary=f"install the {self.title} {version_in(name)}",
            name=name,
            family=self.family,
            keep=keep,
        )
        return replace(step, undo=(replace(step, name=earlier, keep=[earlier]) if earlier else self._removal(),))

    def _removal(self) -> RemoveOwnPackage:
        return RemoveOwnPackage(
            role=self.role, summary=f"remove the {self.title}", name="", family=self.family, keep=[]
        )

    def _require_format(self, host: Host, name: str) -> None:
        own = managers.of(host).FORMAT
        if not name.endswith((f".{own}", ".run")):
            message = f"{name} is not for {host.survey['os']['id']}"
            raise Blocker("unsupported_os", message, f"Set {self.setting} to a .{own} or a .run file for this host.")


def version_in(name: str) -> str:
    match = FILE_NAME.fullmatch(name)
    return upstream(match["version"]) if match else ""


def without_undo(steps: list[Step]) -> list[Step]:
    """For the replacement of a driver whose file we do not have."""
    return [replace(step, undo=()) if isinstance(step, TaskStep) else step for step in steps]
