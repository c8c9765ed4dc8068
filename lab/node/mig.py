"""MIG as the driver keeps it: the mode, and the instances, which are lost with the module."""

import json
from pathlib import Path
from typing import NamedTuple

from lab.node import machine
from lab.node.machine import Gpu, Instance

MEMORY = Path("/sys/module/nvidia/lab")


class Profile(NamedTuple):
    id: int
    starts: tuple[int, ...]
    size: int
    most: int


# Those of the 80 GB cards, as NVIDIA's MIG user guide lists them.
PROFILES = {
    "1g.10gb": Profile(19, (0, 1, 2, 3, 4, 5, 6), 1, 7),
    "1g.10gb+me": Profile(20, (0, 1, 2, 3, 4, 5, 6), 1, 1),
    "1g.20gb": Profile(15, (0, 2, 4, 6), 2, 4),
    "2g.20gb": Profile(14, (0, 2, 4), 2, 3),
    "3g.40gb": Profile(9, (0, 4), 4, 2),
    "4g.40gb": Profile(5, (0,), 4, 1),
    "7g.80gb": Profile(0, (0,), 8, 1),
}


def flag(gpu: Gpu, name: str) -> Path:
    """`current` or `pending`. Ampere keeps them in its InfoROM."""
    return (machine.HOME if gpu.model.architecture == "Ampere" else MEMORY) / f"mig-{name}-{gpu.minor}"


def set_flag(gpu: Gpu, name: str, on: bool) -> None:
    if on:
        flag(gpu, name).touch()
    else:
        flag(gpu, name).unlink(missing_ok=True)


def is_enabled(gpu: Gpu) -> bool:
    return flag(gpu, "current").exists()


def reset(gpu: Gpu) -> None:
    set_flag(gpu, "current", flag(gpu, "pending").exists())


def instances(gpu: Gpu) -> list[Instance]:
    path = MEMORY / f"instances-{gpu.minor}"
    return [Instance(*fields) for fields in json.loads(path.read_text())] if path.exists() else []


def store(gpu: Gpu, kept: list[Instance]) -> None:
    (MEMORY / f"instances-{gpu.minor}").write_text(json.dumps(kept))
    publish()


def place(existing: list[Instance], name: str, start: int | None) -> int | None:
    profile = PROFILES[name]
    taken = {each.start + offset for each in existing for offset in range(PROFILES[each.profile].size)}
    names = [name, *(each.profile for each in existing)]
    if names.count(name) > profile.most or sum(int(each[0]) for each in names) > 7:
        return None
    free = (at for at in profile.starts if start in (None, at) and not taken & set(range(at, at + profile.size)))
    return next(free, None)


def devices(gpus: list[Gpu]) -> list[Gpu]:
    """What CUDA can run on."""
    split = {gpu: [gpu._replace(instance=each) for each in instances(gpu) if each.usable] for gpu in gpus}
    return [device for gpu in gpus for device in (split[gpu] if is_enabled(gpu) else [gpu])]


def publish() -> None:
    """For libcuda.c."""
    rows = (f"{(each.instance or each).uuid} {each.minor}\n" for each in devices(machine.gpus()))
    (MEMORY / "uuids").write_text("".join(rows))
