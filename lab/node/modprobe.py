"""modprobe: a container cannot load modules, so NVIDIA's are played and all others go to the real one."""

import os
import sys

from lab.node import kernel


def main() -> int:
    flags = {word for word in sys.argv[1:] if word.startswith("-")}
    modules = [word.replace("-", "_") for word in sys.argv[1:] if word not in flags]
    if not (modules and all(map(kernel.is_played, modules)) and flags <= {"-r", "--remove", "-q"}):
        os.execv("/usr/bin/kmod", ["modprobe", *sys.argv[1:]])
    try:
        if flags & {"-r", "--remove"}:
            for module in modules:
                kernel.unload(module)
        else:
            kernel.load(modules[0])
    except kernel.DriverError as error:
        print(f"modprobe: {error}", file=sys.stderr)
        return 1
    return 0
