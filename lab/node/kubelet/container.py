"""A container as the program inside it would find itself."""

import contextlib
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from lab.node import kernel, machine
from lab.node.kubelet import api


class NotStarted(Exception):
    """The kubelet could not start the container, or it crashed at once."""

    def __init__(self, message: str, reason: str = "CrashLoopBackOff") -> None:
        super().__init__(message)
        self.reason = reason


@dataclass
class Container:
    pod: api.Object
    spec: api.Object
    # What the runtime injected: these GPUs, with the driver's libraries.
    gpus: list[machine.Gpu]
    process: subprocess.Popen[bytes] | None = None
    # None while it runs; otherwise the exit code and the end of the log.
    result: tuple[int, str] | None = None
    on_stop: Callable[[], None] = lambda: None
    env: dict[str, str] = field(init=False)

    def __post_init__(self) -> None:
        fields = {f"metadata.{key}": self.pod["metadata"][key] for key in ("name", "namespace")}
        fields["spec.nodeName"] = api.NODE
        self.env = {
            entry["name"]: fields[entry["valueFrom"]["fieldRef"]["fieldPath"]]
            if "valueFrom" in entry
            else entry.get("value", "")
            for entry in self.spec.get("env", [])
        }

    def require_env(self, *names: str) -> None:
        if missing := [name for name in names if not self.env.get(name)]:
            raise NotStarted(f"required variables not set: {', '.join(missing)}")

    def require_privileged(self) -> None:
        if not self.spec.get("securityContext", {}).get("privileged"):
            raise NotStarted("operation not permitted")

    def require_mount(self, inside: str, host: str) -> api.Object:
        volumes = {volume["name"]: volume.get("hostPath", {}).get("path") for volume in self.pod["spec"]["volumes"]}
        mounts: list[api.Object] = self.spec.get("volumeMounts", [])
        for mount in mounts:
            source = volumes[mount["name"]]
            if source and mount["mountPath"] == inside and PurePosixPath(source) == PurePosixPath(host):
                return mount
        raise NotStarted(f"{inside} is not the host's {host}")

    def read(self, path: str) -> str:
        """A file that is mounted from a ConfigMap."""
        volumes = {volume["name"]: volume.get("configMap") for volume in self.pod["spec"].get("volumes", [])}
        for mount in self.spec.get("volumeMounts", []):
            inside, source = PurePosixPath(path), volumes[mount["name"]]
            key = mount.get("subPath") if mount["mountPath"] == path else inside.name
            if source and mount["mountPath"] in (path, str(inside.parent)):
                maps = f"/api/v1/namespaces/{self.pod['metadata']['namespace']}/configmaps"
                with contextlib.suppress(api.ApiError, KeyError):
                    return str(api.call("GET", f"{maps}/{source['name']}")["data"][key])
        raise NotStarted(f"open {path}: no such file or directory")

    def require_driver(self) -> str:
        try:
            return kernel.initialize_nvml()
        except kernel.DriverError as error:
            raise NotStarted(str(error)) from None

    def call(self, method: str, path: str, body: api.Object | None = None) -> api.Object:
        """Call the API server as the pod, so that RBAC and admission policies apply."""
        if self.pod["spec"].get("automountServiceAccountToken") is False:
            raise NotStarted("unable to load in-cluster configuration: no token")
        try:
            return api.call(method, path, body, api.pod_token(self.pod))
        except api.ApiError as error:
            raise NotStarted(f"{method} {path}: {error}") from None

    def hold(self, *devices: str) -> None:
        """Keep device nodes open from a process in the pod's cgroup, until the container is stopped."""
        for device in devices:
            kernel.create_device(device)
        redirections = " ".join(f"{{fd{number}}}<>/dev/{device}" for number, device in enumerate(devices))
        self.process = subprocess.Popen(["bash", "-c", f"exec {redirections}; exec sleep infinity"])
        group = Path("/sys/fs/cgroup/kubepods", f"pod{self.pod['metadata']['uid']}", self.spec["name"])
        group.mkdir(parents=True, exist_ok=True)
        (group / "cgroup.procs").write_text(str(self.process.pid))

    def stop(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
        self.on_stop()
