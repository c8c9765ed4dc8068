"""The programs in NVIDIA's DCGM and dcgm-exporter images."""

from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from lab.node import kernel, metrics
from lab.node.kubelet import api
from lab.node.kubelet.container import Container, NotStarted

COUNTER_FILES = ("/etc/dcgm-exporter/default-counters.csv", "/etc/dcgm-exporter/dcp-metrics-included.csv")

running: dict[str, Container] = {}
counters: list[str] = []


def start_engine(container: Container) -> None:
    _open_gpus(container)
    running["engine"] = container


def start(container: Container) -> None:
    env = container.env
    path = env.get("DCGM_EXPORTER_COLLECTORS", COUNTER_FILES[0])
    try:
        counters[:] = metrics.read_counters(metrics.DEFAULT_COUNTERS if path in COUNTER_FILES else container.read(path))
    except ValueError as error:
        raise NotStarted(str(error)) from None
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
        if "exporter" in running:
            metrics.answer(self, counters)
        else:
            self.send_error(503)


def _open_gpus(container: Container) -> None:
    container.require_privileged()
    if container.env.get("LD_LIBRARY_PATH") == "/usr/local/nvidia/lib64":
        container.require_mount("/usr/local/nvidia", kernel.GKE_ROOT)
    elif not container.gpus:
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
