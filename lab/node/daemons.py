"""nvidia-persistenced, nv-fabricmanager and nvidia-imex: daemons that keep the driver open."""

import os
import signal
import sys
from pathlib import Path

from lab.node import kernel, machine


def main(program: str, version: str) -> int:
    if program == "nv-fabricmanager" and sys.argv[1:] == ["--version"]:
        print(f"Fabric Manager version is : {version}")
        return 0
    try:
        loaded = kernel.initialize_nvml()
        if program == "nvidia-persistenced":
            (kernel.MEMORY / "persistence").write_text("Disabled" if "--no-persistence-mode" in sys.argv else "Enabled")
        elif loaded != version:
            raise kernel.DriverError(f"version {version} does not match the driver {loaded}")
        elif program == "nv-fabricmanager":
            _train_fabric()
    except kernel.DriverError as error:
        print(f"{program} failed to initialize: {error}", file=sys.stderr)
        return 1
    os.open("/dev/nvidiactl", os.O_RDWR)
    if os.fork() == 0:
        os.setsid()
        signal.pause()
    return 0


def _train_fabric() -> None:
    if not machine.board():
        raise kernel.DriverError("request to query NVSwitch device information failed: nothing to do")
    has_subnet_manager = (kernel.SYSFS / "ib_umad").exists() and Path("/opt/nvidia/nvlsm/sbin/nvlsm").exists()
    if machine.board() == "nvlink5" and not has_subnet_manager:
        raise kernel.DriverError("the kernel module ib_umad is not loaded, or nvlsm is missing")
    (kernel.MEMORY / "untrained").unlink(missing_ok=True)
