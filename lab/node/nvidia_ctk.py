"""nvidia-ctk: cdi generate, and system create-device-nodes."""

import os
import sys
from pathlib import Path

from lab.node import kernel, machine

CONTROL_DEVICES = ("nvidia-modeset", "nvidia-uvm", "nvidia-uvm-tools", "nvidiactl")


def main(release: str) -> int:
    try:
        match sys.argv[1:]:
            case ["--version"]:
                print(f"NVIDIA Container Toolkit CLI version {release}")
            case ["cdi", "generate", output] if output.startswith("--output="):
                path = Path(output.removeprefix("--output="))
                text = _spec(kernel.initialize_nvml())
                path.parent.mkdir(parents=True, exist_ok=True)
                path.with_suffix(".tmp").write_text(text)
                path.with_suffix(".tmp").rename(path)
            case ["system", "create-device-nodes", "--control-devices", "--load-kernel-modules"]:
                for module in ("nvidia", "nvidia_uvm", "nvidia_modeset"):
                    kernel.load(module)
                for name in CONTROL_DEVICES:
                    kernel.create_device(name)
            case _:
                raise kernel.DriverError("flag provided but not defined")
    except kernel.DriverError as error:
        print(f'level=error msg="{error}"', file=sys.stderr)
        return 1
    return 0


def _spec(version: str) -> str:
    gpus = machine.visible_gpus()
    devices = {str(index): [gpu] for index, gpu in enumerate(gpus)} | {gpu.uuid: [gpu] for gpu in gpus} | {"all": gpus}
    lines = ["---", "cdiVersion: 0.7.0", "kind: nvidia.com/gpu", "devices:"]
    for name, members in devices.items():
        lines += [f'    - name: "{name}"', "      containerEdits:", "        deviceNodes:"]
        lines += _device_nodes([f"nvidia{gpu.minor}" for gpu in members], " " * 12)
    lines += ["containerEdits:", "    deviceNodes:", *_device_nodes(list(CONTROL_DEVICES), " " * 8), "    mounts:"]
    for path in (Path("/usr/bin/nvidia-smi"), *sorted(kernel.NVML.parent.glob(f"lib*.so.{version}"))):
        lines += [f"        - hostPath: {path}", f"          containerPath: {path}"]
    return "\n".join(lines) + "\n"


def _device_nodes(names: list[str], indent: str) -> list[str]:
    """Like the real one, it silently leaves out a device node that does not exist yet."""
    lines = []
    for path in (Path("/dev", name) for name in names):
        if path.exists():
            number = path.stat().st_rdev
            lines += [f"- path: {path}", f"  major: {os.major(number)}", f"  minor: {os.minor(number)}"]
    return [indent + line for line in lines]
