"""What one round of the watch costs a node, without the programs that it calls."""

import json
from collections.abc import Iterator
from statistics import median

from lab import client
from lab.bench.controller import Controller
from lab.bench.converged import SITE
from lab.bench.figures import Figure

ROUNDS = 10
# Runs the real command, and then prints what its own process has used.
MEASURED = """\
import atexit, json, resource, runpy, sys
atexit.register(lambda: print(json.dumps(list(resource.getrusage(resource.RUSAGE_SELF)[:3]))))
sys.argv = ["gpufleet-check", "--quiet"]
runpy.run_path("/usr/local/sbin/gpufleet-check", run_name="__main__")
"""


def figures(controller: Controller, node: str) -> Iterator[Figure]:
    controller.play(SITE, f"--limit={node}", nvidia_watch_enabled=True, nvidia_watch_interval=86400)
    # With no last result, a round has to tell the API server. That is its dearer kind.
    rounds = [_usage(node) for _ in range(ROUNDS)]
    controller.play(SITE, f"--limit={node}", nvidia_watch_enabled=True, nvidia_watch_state="absent")
    yield Figure("A round of the watch, in s of CPU", median(user + system for user, system, _ in rounds), 0.3)
    yield Figure("Its memory, in MiB", median(kibibytes / 1024 for _, _, kibibytes in rounds), 40)


def _usage(node: str) -> list[float]:
    output = client.ssh(node, "rm -f /run/gpufleet/check.json; python3 -IS -", stdin=MEASURED)
    return list(json.loads(output.splitlines()[-1]))
