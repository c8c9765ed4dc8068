"""plan and status for a large fleet: copies of one converged node in the real API server, with its survey replayed."""

import hashlib
import json
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import yaml

from lab import client, layout
from lab.bench import creating
from lab.bench.controller import Controller, Cost
from lab.bench.figures import Figure
from lab.shell import LabError, run

Object = dict[str, Any]

SIZES, PODS_PER_NODE, ROUNDS = (100, 1000), 20, 3
RELEASE = "e8f6128"
SERVER_FIELDS = ("uid", "resourceVersion", "creationTimestamp", "generateName", "generation")


@dataclass(frozen=True)
class Fleet:
    size: int
    inventory: Path


def figures(controller: Controller, model: str, converge: Callable[[Controller], None]) -> Iterator[Figure]:
    """`converge` starts a lab that has the model. Each release gets its own, since it writes some files its own way."""
    released = _released(controller.home / "released")
    converge(released)
    theirs = [_plan(released, fleet, rounds=1) for fleet in _fleets(released, model)]
    converge(controller)
    ours = {fleet: _plan(controller, fleet, ROUNDS) for fleet in _fleets(controller, model)}
    (_, small), (large_fleet, large) = ours.items()
    basis = f"{large.seconds:.1f} s against {small.seconds:.1f} s"
    yield Figure(f"`plan` for {SIZES[1]} nodes, against {SIZES[0]}", large.seconds / small.seconds, 12, basis)
    yield Figure("Its largest process, in MiB", large.peak_mib, 1024)
    now, before = _cpu_per_host(small, large), _cpu_per_host(*theirs)
    basis = f"{now * 1000:.0f} ms against {before * 1000:.0f} ms"
    yield Figure("Its CPU time per further host, against release 0.2.0", now / before, 0.5, basis)
    status = _status(controller, large_fleet)
    basis = f"{status:.1f} s against {large.seconds:.1f} s"
    yield Figure(f"`status` for {SIZES[1]} nodes, against `plan`", status / large.seconds, 0.2, basis)


def _released(home: Path) -> Controller:
    source = home / "source"
    source.mkdir(parents=True)
    run("git", "-C", layout.CHECKOUT, "archive", "--output", home / "source.tar", RELEASE)
    run("tar", "--extract", "--file", home / "source.tar", "--directory", source)
    return Controller(home, source)


def _fleets(controller: Controller, model: str) -> Iterator[Fleet]:
    """Grow the cluster to each size in turn. That leaves the lab fit for nothing else."""
    survey, copies = _record_survey(controller, model), Copies(model)
    creating.empty_the_cluster()
    for size in SIZES:
        yield Fleet(size, _inventory(controller, copies.grow_to(size), survey))


def _cpu_per_host(small: Cost, large: Cost) -> float:
    return (large.cpu_seconds - small.cpu_seconds) / (SIZES[1] - SIZES[0])


def _record_survey(controller: Controller, model: str) -> Path:
    path = controller.home / "survey.json"
    saving = {"content": "{{ ansible_facts.gpufleet | to_json }}", "dest": str(path)}
    tasks = (
        {"gpufleet.stack.gpu_facts": {"include_runtime_config": True}},
        {"ansible.builtin.copy": saving, "delegate_to": "localhost"},
    )
    controller.play(controller.playbook("record", *tasks, hosts=model))
    return path


def _inventory(controller: Controller, names: list[str], survey: Path) -> Path:
    variables = yaml.safe_load(layout.INVENTORY.read_text())["gpu_nodes"]["vars"]
    variables |= {"ansible_connection": "replay", "replay_survey": str(survey)}
    return controller.file("replayed.yml", {"gpu_nodes": {"hosts": dict.fromkeys(names), "vars": variables}})


def _plan(controller: Controller, fleet: Fleet, rounds: int) -> Cost:
    costs = [controller.play("gpufleet.stack.plan", inventory=fleet.inventory) for _ in range(rounds)]
    if [host["plan"]["steps"] for host in controller.report()["hosts"].values()] != [[]] * fleet.size:
        raise LabError("the copies are not converged")
    seconds, cpu_seconds = median(cost.seconds for cost in costs), median(cost.cpu_seconds for cost in costs)
    return Cost(seconds, cpu_seconds, max(cost.peak_mib for cost in costs))


def _status(controller: Controller, fleet: Fleet) -> float:
    seconds = median(controller.play("gpufleet.stack.status", inventory=fleet.inventory).seconds for _ in range(ROUNDS))
    if [node["proven"] for node in controller.report("status.json")["nodes"].values()] != [True] * fleet.size:
        raise LabError("the status does not list every copy as proven")
    return seconds


class Copies:
    """Of a Node with its ResourceSlices and our pods. Users' pods, each of a Job, fill it up."""

    def __init__(self, model: str) -> None:
        self._model, self._names = model, list[str]()
        here = f"--field-selector spec.nodeName={model}"
        self._node, self._slices = client.get(f"node {model}"), client.get(f"resourceslices {here}")
        pods = client.get(f"pods --all-namespaces {here}")
        self._pods = [pod for pod in pods if pod["metadata"]["ownerReferences"][0]["kind"] == "DaemonSet"]

    def grow_to(self, size: int) -> list[str]:
        new = [f"copy{number}" for number in range(len(self._names), size)]
        with ThreadPoolExecutor(creating.WRITERS) as pool:
            list(pool.map(self._add, new))
        self._names += new
        return self._names

    def _add(self, name: str) -> None:
        copy = partial(self._copy, node=name)
        node = copy(self._node, name)
        node["status"]["nodeInfo"]["machineID"] = hashlib.md5(name.encode()).hexdigest()
        creating.send("POST", "/api/v1/nodes", node)
        for number, item in enumerate(self._slices):
            creating.send("POST", f"/apis/{item['apiVersion']}/resourceslices", copy(item, f"{name}-{number}"))
        for number, pod in enumerate(self._pods):
            path = f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods"
            created = creating.send("POST", path, copy(pod, f"{name}-{number}"))
            creating.send("PUT", f"{path}/{name}-{number}/status", created | {"status": pod["status"]})
        for number in range(len(self._pods), PODS_PER_NODE):
            creating.send("POST", "/api/v1/namespaces/default/pods", _users_pod(f"{name}-{number}", name))

    def _copy(self, item: Object, name: str, node: str) -> Object:
        copy: Object = json.loads(json.dumps(item).replace(f'"{self._model}"', f'"{node}"'))
        metadata = {key: value for key, value in copy["metadata"].items() if key not in SERVER_FIELDS}
        return copy | {"metadata": metadata | {"name": name}}


def _users_pod(name: str, node: str) -> Object:
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "train", "uid": "train", "controller": True}
    environment = [{"name": f"SETTING_{number}", "value": str(number)} for number in range(10)]
    resources = {"requests": {"cpu": "1", "memory": "1Gi"}}
    container = {"name": "main", "image": "example.com/train:1", "env": environment, "resources": resources}
    return {
        "metadata": {"name": name, "labels": {"job-name": "train"}, "ownerReferences": [owner]},
        "spec": {"nodeName": node, "containers": [container]},
    }
