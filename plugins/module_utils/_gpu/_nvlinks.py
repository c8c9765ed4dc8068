"""One reading of `nvidia-smi nvlink -s`."""

from __future__ import annotations

import re
from typing import NamedTuple

from .._system._process import HostError
from . import _smi

HEADER = re.compile(r"^GPU ([0-9]{1,4}): (.*) \(UUID: (\S+)\)[ \t]*$", re.MULTILINE)
# A link that sleeps to save power wakes when it is used.
UP = re.compile(r"Link [0-9]{1,3}: ([1-9][0-9.]* GB/s|<?sleep.*)", re.IGNORECASE)
DOWN = re.compile(r"Link ([0-9]{1,3}): <?inactive>?", re.IGNORECASE)
ALL_DOWN = re.compile(r"all links are inactive", re.IGNORECASE)
UNSUPPORTED = re.compile(r"not supported|does not have or support", re.IGNORECASE)


class GpuLinks(NamedTuple):
    number: int
    product: str
    uuid: str
    up: int
    # The numbers of the inactive links. nvidia-smi lists none if all are.
    down: tuple[str, ...]
    # The first line that we do not understand, if there is one.
    strange_line: str


def read(driver_root: str, timeout: int) -> list[GpuLinks]:
    """Read the GPUs that have NVLinks, whether those are connected or not."""
    done = _smi.call(driver_root, timeout, "nvlink", "-s")
    if done.code == _smi.NOT_SUPPORTED or HEADER.search(done.stdout):
        return parse(done.stdout, done.stderr)
    if (done.code != 0 or done.stdout.strip()) and not UNSUPPORTED.search(done.stdout + done.stderr):
        raise HostError(f"nvidia-smi nvlink -s lists no GPU: {done.explain()}")
    return []


def parse(stdout: str, stderr: str = "") -> list[GpuLinks]:
    _, *fields = HEADER.split(stdout)
    gpus = []
    for start in range(0, len(fields), 4):
        number, product, uuid, block = fields[start : start + 4]
        lines = [line.strip() for line in block.splitlines() if line.strip()]
        if UNSUPPORTED.search(block) or not (lines or ALL_DOWN.search(stderr)):
            continue
        up = [line for line in lines if UP.fullmatch(line)]
        down = {line: match[1] for line in lines if (match := DOWN.fullmatch(line))}
        strange = (line for line in lines if line not in up and line not in down and not ALL_DOWN.search(line))
        gpus.append(GpuLinks(int(number), product, uuid, len(up), tuple(down.values()), next(strange, "")[:200]))
    return gpus
