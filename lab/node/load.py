"""Whether DCGM has the GPUs under load, and what that does to them."""

import fcntl
import os

from lab.node import kernel, machine

# Its tests hold a lock on this.
MARK = kernel.MEMORY / "load"


def begin() -> None:
    fcntl.flock(os.open(MARK, os.O_CREAT | os.O_RDWR, 0o644), fcntl.LOCK_EX)


def is_on() -> bool:
    try:
        with MARK.open() as mark:
            fcntl.flock(mark, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def overheats(gpu: machine.Gpu) -> bool:
    return machine.fault("overheats") == gpu.minor and is_on()


def speed(gpu: machine.Gpu) -> float:
    return 2 / 3 if machine.fault("slow-gpu") == gpu.minor else 1
