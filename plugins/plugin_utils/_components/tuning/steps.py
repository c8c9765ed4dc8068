"""The kinds of step that only tuning has."""

from dataclasses import dataclass
from typing import Literal

from ....module_utils._gpu._tuning import Values
from ..._model.steps import FileStep, TaskStep


@dataclass(frozen=True, kw_only=True)
class Tune(TaskStep):
    """The fields are the options of the module _tune_gpus."""

    action = "tune"
    task_fields = ("gpus", "if_ecc_differs", "needs_idle_gpus", "services", "driver_root")
    voids_proof = True

    gpus: dict[str, Values]
    if_ecc_differs: Literal["request", "defer", "fail"]
    needs_idle_gpus: bool = False
    services: list[str]
    driver_root: str


class TuneAfterReboot(Tune):
    action = "tune_after_reboot"


class WriteFirst(FileStep):
    action = "file_before_tuning"


class WriteLast(FileStep):
    action = "file_after_tuning"
