"""nvidia-persistenced: a daemon that keeps the driver open."""

import os
import signal
import sys

from lab.node import kernel


def main() -> int:
    try:
        kernel.initialize_nvml()
    except kernel.DriverError:
        print("nvidia-persistenced failed to initialize. Check syslog for more details.", file=sys.stderr)
        return 1
    os.open("/dev/nvidiactl", os.O_RDWR)
    (kernel.MEMORY / "persistence").write_text("Disabled" if "--no-persistence-mode" in sys.argv else "Enabled")
    if os.fork() == 0:
        os.setsid()
        signal.pause()
    return 0
