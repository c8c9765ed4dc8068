"""The steps of a plan. Each kind is a class, and each step says how it is undone.

A component that needs another kind adds its own class, and a task for it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto
from typing import Any, ClassVar, Self

from ...module_utils._components._declaration import Footprint


class Disruption(IntEnum):
    NONE = 0
    RESTART = 1  # of the container runtime; containers keep running
    RELOAD = 2  # GPU workloads must be gone
    REBOOT = 3  # all workloads must be gone

    def __str__(self) -> str:
        return self.name.lower()


@dataclass(frozen=True, kw_only=True)
class Step:
    # The name of its kind, in the report and in the roles' tasks.
    action: ClassVar[str]
    # Whether it is taken for all hosts at once, and so gives its host no place in a wave.
    is_batched: ClassVar[bool] = False

    role: str
    summary: str
    disruption: Disruption = Disruption.NONE
    # What --diff shows. It holds no secret.
    diff: str = ""

    def details(self) -> dict[str, Any]:
        """Return what the report says of it, beyond its summary."""
        return {}


def disruption_of(steps: Iterable[Step]) -> Disruption:
    return max((step.disruption for step in steps), default=Disruption.NONE)


def has(steps: Iterable[Step], *kinds: type[Step]) -> bool:
    return any(isinstance(step, kinds) for step in steps)


# Steps on the host


class Damage(Enum):
    """What a step may leave behind if it fails."""

    NONE = auto()
    HALF_INSTALLED = auto()
    NO_DRIVER = auto()


@dataclass(frozen=True, kw_only=True)
class TaskStep(Step):
    """A step that a task in the role's apply.yml carries out."""

    # The fields that the task gets. They may hold secrets, so no report shows them.
    task_fields: ClassVar[tuple[str, ...]]
    # If set, rollback.json holds this field alone in place of the task's arguments.
    recorded_field: ClassVar[str] = ""
    damage: ClassVar[Damage] = Damage.NONE
    # Whether it only puts into use what other steps have changed. A rollback of such steps alone is of no use.
    only_activates: ClassVar[bool] = False
    # Whether nothing that its role does in the same change can be undone.
    is_final: ClassVar[bool] = False
    # Whether the GPUs run on other software afterwards, or in another layout, so that no earlier check counts.
    voids_proof: ClassVar[bool] = False

    # The steps that take it back, whether it has run or not.
    undo: tuple["TaskStep", ...] = field(default=(), repr=False)

    def arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.task_fields}

    def to_record(self) -> list[Any]:
        """Return its entry in rollback.json: the action, its arguments, and details."""
        return [self.action, getattr(self, self.recorded_field) if self.recorded_field else self.arguments(), {}]

    @classmethod
    def from_record(cls, role: str, arguments: Any, details: dict[str, Any]) -> Self:
        fields = {cls.recorded_field: arguments} if cls.recorded_field else arguments
        return cls(role=role, summary="undo", **fields)

    def touches(self) -> Footprint:
        """Return the files, units and packages that it changes. They must be in its component's footprint."""
        return Footprint()


@dataclass(frozen=True, kw_only=True)
class FileStep(TaskStep):
    task_fields = ("path", "content")
    damage = Damage.HALF_INSTALLED

    path: str
    # None deletes it.
    content: str | None = field(repr=False)

    def touches(self) -> Footprint:
        return Footprint(files=(self.path,))


class WriteFile(FileStep):
    """Before the packages change."""

    action = "file"


class CleanUpFile(FileStep):
    """After the packages have changed."""

    action = "cleanup"


@dataclass(frozen=True, kw_only=True)
class UnitStep(TaskStep):
    """The fields are the options of Ansible's systemd_service. None leaves one out."""

    task_fields = ("name", "enabled", "masked", "daemon_reload", "state")
    only_activates = True

    name: str
    enabled: bool | None = None
    masked: bool = False
    daemon_reload: bool = False
    state: str | None = None

    def touches(self) -> Footprint:
        return Footprint(units=(self.name,))


class StopUnitFirst(UnitStep):
    """Before files and packages change."""

    action = "disable"


class SetUnit(UnitStep):
    """After files and packages have changed."""

    action = "service"


@dataclass(frozen=True, kw_only=True)
class PackagesStep(TaskStep):
    action = "packages"
    task_fields = ("specs", "more_repositories", "is_rollback")
    damage = Damage.HALF_INSTALLED
    is_rollback: ClassVar[bool]

    # The package manager's arguments, and the repositories that it has to enable for them.
    specs: list[str]
    more_repositories: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class InstallPackages(PackagesStep):
    is_rollback = False

    # The first is empty for a new install.
    from_version: str
    to_version: str
    # Those of the specs that bring a package.
    arriving: list[str]
    # The members of the set that our own tables name. What a user has named, the survey finds by the record.
    members: list[str]

    def details(self) -> dict[str, Any]:
        details: dict[str, Any] = {"from": self.from_version, "to": self.to_version, "packages": self.arriving}
        if self.more_repositories:
            details["more_repositories"] = self.more_repositories
        return details

    def touches(self) -> Footprint:
        return Footprint(packages=tuple(self.members))


@dataclass(frozen=True, kw_only=True)
class RestorePackages(PackagesStep):
    """Installs the earlier set again, in a rollback."""

    is_rollback = True

    # By package.
    versions: dict[str, str]

    def to_record(self) -> list[Any]:
        return [self.action, self.specs, {"set": self.versions}]

    @classmethod
    def from_record(cls, role: str, arguments: Any, details: dict[str, Any]) -> Self:
        return cls(role=role, summary="undo", specs=arguments, versions=details["set"])


@dataclass(frozen=True, kw_only=True)
class PackageRemoval(TaskStep):
    task_fields = ("names",)
    recorded_field = "names"
    damage = Damage.HALF_INSTALLED

    names: list[str]


class PurgePackages(PackageRemoval):
    """With their configuration files, and before any are installed."""

    action = "purge"


class RemovePackages(PackageRemoval):
    """What is left of the earlier set, once the new one is installed."""

    action = "remove"


@dataclass(frozen=True, kw_only=True)
class UnloadDriver(TaskStep):
    action = "unload"
    task_fields = ("services",)
    recorded_field = "services"
    damage = Damage.NO_DRIVER
    only_activates = True

    # The user's units, which are stopped along with ours.
    services: list[str]


@dataclass(frozen=True, kw_only=True)
class LoadDriver(TaskStep):
    action = "load"
    task_fields = ("modules", "restore", "services")
    damage = Damage.NO_DRIVER
    only_activates = True
    voids_proof = True

    # The further modules that must load, and the modules and units that are brought back if they can be.
    modules: list[str]
    restore: list[str]
    services: list[str]


@dataclass(frozen=True, kw_only=True)
class Reboot(TaskStep):
    action = "reboot"
    task_fields = ("check_module",)
    only_activates = True

    disruption: Disruption = Disruption.REBOOT
    # Whether to reboot only if the next kernel has the driver's module.
    check_module: bool


# Steps of the guard


@dataclass(frozen=True, kw_only=True)
class TakeOver(Step):
    """Takes a GPU Operator's pods off the Node."""

    action = "adopt"

    operator_kinds: list[str]


class RunUserTasks(Step):
    action = "maintain"


@dataclass(frozen=True, kw_only=True)
class Stress(Step):
    """One of the checks of a burn-in."""

    action = "burn_in"

    disruption: Disruption = Disruption.RELOAD
    check: str
    # How long it usually takes.
    seconds: int

    def details(self) -> dict[str, Any]:
        return {"check": self.check, "seconds": self.seconds}


class HoldNode(Step):
    """Closes the node for a repair, and leaves it so."""

    action = "hold"


# Steps in the cluster


class AddPod(Step):
    """Sets the Node label that the role's DaemonSet selects."""

    action = "label"
    is_batched = True


class RemovePod(Step):
    """Takes that label off."""

    action = "unlabel"


class ReplacePod(Step):
    """It closes the Node, and our pods come back from their present templates when it opens."""

    action = "replace_pod"


class RemoveAllPods(Step):
    action = "remove_pods"


@dataclass(frozen=True, kw_only=True)
class DescribeNode(Step):
    action = "describe"
    is_batched = True

    # None removes a label.
    labels: dict[str, str | None]

    def details(self) -> dict[str, Any]:
        return {"labels": self.labels}


@dataclass(frozen=True, kw_only=True)
class ObjectsStep(Step):
    is_batched = True

    titles: list[str]

    def details(self) -> dict[str, Any]:
        return {"objects": self.titles}


class ApplyObjects(ObjectsStep):
    action = "objects"


class PruneObjects(ObjectsStep):
    action = "prune"
