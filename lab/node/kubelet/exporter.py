"""The programs in NVIDIA's DCGM and dcgm-exporter images."""

from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from lab.node import machine
from lab.node.kubelet import api
from lab.node.kubelet.container import Container, NotStarted

COUNTER_FILES = ("/etc/dcgm-exporter/default-counters.csv", "/etc/dcgm-exporter/dcp-metrics-included.csv")

running: dict[str, Container] = {}


def start_engine(container: Container) -> None:
    _open_gpus(container)
    running["engine"] = container


def start(container: Container) -> None:
    env = container.env
    if env.get("DCGM_EXPORTER_COLLECTORS", COUNTER_FILES[0]) not in COUNTER_FILES:
        raise NotStarted("could not read the counters file")
    if env.get("DCGM_EXPORTER_KUBERNETES") == "true":
        container.require_mount("/var/lib/kubelet/pod-resources", "/var/lib/kubelet/pod-resources")
    if env.get("KUBERNETES_ENABLE_DRA") == "true":
        container.call("GET", f"{api.RESOURCE}/resourceslices?limit=1")
    if "DCGM_REMOTE_HOSTENGINE_INFO" in env:
        _connect(container, env["DCGM_REMOTE_HOSTENGINE_INFO"])
    _open_gpus(container)
    running["exporter"] = container


def stopped(container: Container) -> None:
    for part in [part for part, player in running.items() if player is container]:
        del running[part]


def serve() -> None:
    ThreadingHTTPServer((api.ADDRESS, 9400), Metrics).serve_forever()


class Metrics(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        exporter = running.get("exporter")
        if not exporter or self.path != "/metrics":
            self.send_error(404 if exporter else 503)
            return
        lines = ["# TYPE DCGM_FI_DEV_GPU_TEMP gauge"] + [
            f'DCGM_FI_DEV_GPU_TEMP{{gpu="{gpu.minor}",UUID="{gpu.uuid}",modelName="{gpu.model.product}",'
            f'hostname="{api.NODE}"}} 33'
            for gpu in exporter.gpus
            if gpu.minor != machine.fault("missing-series")
        ]
        self.send_response(200)
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        self.wfile.write("\n".join([*lines, ""]).encode())


def _open_gpus(container: Container) -> None:
    container.require_privileged()
    if not container.gpus:
        raise NotStarted("Cannot load NVML; DCGM will proceed without managing GPUs")
    container.require_driver()
    container.hold("nvidiactl")


def _connect(container: Container, address: str) -> None:
    name, _, port = address.partition(":")
    services = api.call("GET", f"/api/v1/namespaces/{container.pod['metadata']['namespace']}/services")["items"]
    engine = running.get("engine")
    for spec in (service["spec"] for service in services if service["metadata"]["name"] == name):
        selected = engine and spec["selector"].items() <= engine.pod["metadata"]["labels"].items()
        if selected and spec["internalTrafficPolicy"] == "Local" and str(spec["ports"][0]["port"]) == port:
            return
    raise NotStarted(f"error connecting to nv-hostengine at {address}")
