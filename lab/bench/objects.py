"""Applying the stack's cluster objects, against kubectl and kubernetes.core."""

import copy
import time
import uuid
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from lab import client, layout
from lab.bench.controller import Controller
from lab.bench.figures import Figure, medians
from lab.shell import LabError

Object = dict[str, Any]

ROUNDS = 7


def figures(controller: Controller) -> Iterator[Figure]:
    path = controller.home / "rendered.yml"
    controller.play("gpufleet.stack.render", nvidia_render_path=str(path))
    rendered = list(filter(None, yaml.safe_load_all(path.read_text())))

    def changed() -> Path:
        items = copy.deepcopy(rendered)
        for item in items:
            item["metadata"].setdefault("annotations", {})["revision"] = str(uuid.uuid4())
        return controller.file("objects.json", {"apiVersion": "v1", "kind": "List", "items": items})

    def in_a_play(*tasks: Object) -> float:
        changed()
        return controller.play(controller.playbook("apply", *tasks, hosts="localhost")).seconds

    def with_kubectl() -> float:
        file, start = changed(), time.monotonic()
        client.kubectl(f"apply --server-side --force-conflicts --field-manager=gpufleet -f {file}")
        return time.monotonic() - start

    items = f"{{{{ (lookup('file', '{changed()}') | from_json)['items'] }}}}"
    # A playbook loads a plugin once, and a first task with no objects pays for that.
    contestants: tuple[list[Object], ...]
    contestants = ([], [_ours([])], [_ours([]), _ours(items)], [_core([])], [_core([]), _core(items)])
    nothing, *times, kubectl = medians(ROUNDS, *(partial(in_a_play, *tasks) for tasks in contestants), with_kubectl)
    ours, core, cold = times[1] - times[0], times[3] - times[2], times[1] - nothing
    if min(ours, core) <= 0:
        raise LabError("the machine is too busy to measure on")
    measure = f"Applying {len(rendered)} changed objects, against"
    yield Figure(f"{measure} `kubectl`", ours / kubectl, 1.5, f"{ours:.2f} s against {kubectl:.2f} s")
    yield Figure(f"{measure} `kubernetes.core.k8s`", ours / core, 1, f"{ours:.2f} s against {core:.2f} s")
    yield Figure("The same against `kubectl`, with the loading of the plugin", cold / kubectl, None, f"{cold:.2f} s")


def _ours(items: object) -> Object:
    options = {"component": "bench", "definitions": items, "kubeconfig": str(layout.KUBECONFIG)}
    return {"gpufleet.stack.cluster_objects": options}


def _core(items: object) -> Object:
    server_side = {"field_manager": "gpufleet", "force_conflicts": True}
    options = {"apply": True, "server_side_apply": server_side, "kubeconfig": str(layout.KUBECONFIG)}
    return {"kubernetes.core.k8s": {"definition": items or [{"kind": "List", "items": []}], **options}}
