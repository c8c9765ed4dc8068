"""A controller as the README sets one up: the collection installed from its wheel, and no checkout in sight."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lab import layout
from lab.shell import LabError, run, write

BIN = Path(sys.executable).parent
# With pipelining, which the inventories set, this is all that the README asks for.
FORKS = 50


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    # Of the largest process.
    peak_mib: float


class Controller:
    def __init__(self, home: Path, source: Path = layout.CHECKOUT) -> None:
        self.home = home
        self._collections = home / "site-packages"
        options = ("--quiet", "--no-deps", "--no-cache", "--compile-bytecode", "--python", sys.executable)
        run(BIN / "uv", "pip", "install", *options, "--target", self._collections, source)

    def file(self, name: str, content: object) -> Path:
        write(self.home / name, json.dumps(content))
        return self.home / name

    def playbook(self, name: str, *tasks: dict[str, Any], hosts: str = "gpu_nodes") -> Path:
        return self.file(f"{name}.yml", [{"hosts": hosts, "gather_facts": False, "tasks": tasks}])

    def report(self, name: str = "report.json") -> dict[str, Any]:
        return dict(json.loads((self.home / "gpufleet-reports" / name).read_text()))

    def play(
        self, playbook: str | Path, *options: str | Path, inventory: Path = layout.INVENTORY, **variables: object
    ) -> Cost:
        environment = {name: value for name, value in os.environ.items() if not name.startswith(("ANSIBLE_", "PYTHON"))}
        environment |= {
            "ANSIBLE_COLLECTIONS_PATH": f"{self._collections}:{BIN.parent / 'bundle'}",
            "ANSIBLE_CONNECTION_PLUGINS": str(Path(__file__).with_name("connection_plugins")),
        }
        command = [BIN / "ansible-playbook", playbook, "-i", inventory, f"--forks={FORKS}", *options]
        command += ["-e", json.dumps(variables)]
        with (self.home / "output").open("w+") as output:
            start = time.monotonic()
            process = subprocess.Popen(
                command, cwd=self.home, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
            _, process.returncode, usage = os.wait4(process.pid, 0)
            seconds = time.monotonic() - start
        if process.returncode:
            kept = shutil.copy(self.home / "output", tempfile.mkdtemp(prefix="gpufleet-bench-"))
            raise LabError(f"{playbook} failed. Its output is in {kept}.")
        return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
