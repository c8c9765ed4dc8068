"""Registers the Node, renews its lease, and keeps its pods in step."""

import contextlib
import os
import threading
import time
from pathlib import Path

from lab.node.kubelet import api, dra, exporter, logs
from lab.node.kubelet.pods import Pods

NODE = f"/api/v1/nodes/{api.NODE}"
PODS = f"/api/v1/pods?fieldSelector=spec.nodeName={api.NODE}"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"


def main() -> None:
    while not _register():
        time.sleep(0.5)
    wake, pods = threading.Event(), Pods()
    for job in (_renew_lease, exporter.serve, lambda: logs.serve(pods), lambda: _watch_pods(wake)):
        threading.Thread(target=job, daemon=True).start()
    while True:
        wake.clear()
        settled = False
        try:
            settled = pods.sync(api.call("GET", PODS)["items"])
        except (OSError, api.ApiError) as error:
            print(error, flush=True)
        wake.wait(10 if settled else 1)


def _register() -> bool:
    resources = {"cpu": "64", "memory": "512Gi", "pods": "110"}
    status = {
        "capacity": resources,
        "allocatable": resources,
        "addresses": [{"type": "InternalIP", "address": api.ADDRESS}, {"type": "Hostname", "address": api.NODE}],
        "conditions": [_ready()],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": logs.PORT}},
        "nodeInfo": {
            "machineID": Path("/etc/machine-id").read_text().strip(),
            "bootID": Path("/proc/sys/kernel/random/boot_id").read_text().strip(),
            "kernelVersion": os.uname().release,
            "kubeletVersion": "v1.34.3",
            "operatingSystem": "linux",
            "architecture": "amd64",
        },
    }
    labels = {"kubernetes.io/hostname": api.NODE, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
    spec = {"taints": api.CONFIG["taints"]}
    try:
        with contextlib.suppress(api.ApiError):
            api.call("POST", "/api/v1/nodes", {"metadata": {"name": api.NODE, "labels": labels}, "spec": spec})
        api.call("PATCH", f"{NODE}/status", {"status": status})
        dra.withdraw()
    except (OSError, api.ApiError):
        return False
    return True


def _renew_lease() -> None:
    while True:
        spec = {"holderIdentity": api.NODE, "leaseDurationSeconds": 40, "renewTime": api.now(".000000")}
        with contextlib.suppress(OSError, api.ApiError):
            try:
                api.call("PATCH", f"{LEASES}/{api.NODE}", {"spec": spec})
            except api.ApiError:
                api.call("POST", LEASES, {"metadata": {"name": api.NODE}, "spec": spec})
            _restore_readiness()
        time.sleep(10)


def _restore_readiness() -> None:
    """A late lease makes the Node's state unknown. Only a new status undoes that (kubelet_node_status.go)."""
    if not api.is_ready(api.call("GET", NODE)):
        api.call("PATCH", f"{NODE}/status", {"status": {"conditions": [_ready()]}})


def _ready() -> api.Object:
    return {"type": "Ready", "status": "True", "reason": "KubeletReady", "lastHeartbeatTime": api.now()}


def _watch_pods(wake: threading.Event) -> None:
    while True:
        with contextlib.suppress(OSError):
            for _ in api.watch(PODS):
                wake.set()
        time.sleep(1)
