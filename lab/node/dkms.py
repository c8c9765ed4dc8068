"""dkms: "builds" by copying the packaged objects, for each kernel that has headers."""

import shutil
import subprocess
import sys
from pathlib import Path

from lab.node import machine


def main() -> int:
    action, module = sys.argv[1:]
    source = Path("/usr/src", module.replace("/", "-"))
    for kernel in Path("/usr/lib/modules").iterdir():
        target = kernel / "updates/dkms"
        if action == "remove":
            shutil.rmtree(target, ignore_errors=True)
        elif not (kernel / "build").exists():
            # The real one does not fail here either.
            print(f"Module build for kernel {kernel.name} was skipped since the kernel headers are not installed.")
            continue
        elif machine.fault("dkms") is not None:
            print(f"Error! Bad return status for module build on kernel: {kernel.name}", file=sys.stderr)
            return 10
        else:
            shutil.copytree(source, target, dirs_exist_ok=True)
        subprocess.run(["/usr/sbin/depmod", kernel.name], check=True, stderr=subprocess.DEVNULL)
    return 0
