"""gpu-kubelet-plugin: publishes the GPUs, and prepares a claim by writing a CDI spec. It never talks to a GPU."""

import contextlib
import json
import os
import signal
import ssl
import sys
import threading
import urllib.error
import urllib.request
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc  # type: ignore[import-untyped]

DRIVER = "gpu.nvidia.com"
CDI_KIND = f"k8s.{DRIVER}/claim"
RESOURCE = "/apis/resource.k8s.io/v1"
ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
DEVICES = Path("/driver-root/dev")
# As protobuf.
SERVING, EMPTY = b"\x08\x01", b""


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    os.open(DEVICES / "nvidiactl", os.O_RDWR)  # as NVML does
    endpoint = Path(os.environ["KUBELET_PLUGINS_DIRECTORY_PATH"], DRIVER, "dra.sock")
    registration = Path(os.environ["KUBELET_REGISTRAR_DIRECTORY_PATH"], f"{DRIVER}-reg.sock")
    endpoint.parent.mkdir(exist_ok=True)
    info = field(1, "DRAPlugin") + field(2, DRIVER) + field(3, str(endpoint)) + field(4, "v1.DRAPlugin")
    registered = threading.Event()

    def note_registration(_status: bytes) -> bytes:
        registered.set()
        return EMPTY

    services: dict[str, dict[str, Callable[[bytes], bytes]]] = {
        "pluginregistration.Registration": {"GetInfo": lambda _: info, "NotifyRegistrationStatus": note_registration},
        "grpc.health.v1.Health": {"Check": lambda _: SERVING},
        "k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin": {
            "NodePrepareResources": for_each_claim(prepare),
            "NodeUnprepareResources": for_each_claim(unprepare),
        },
    }
    server = grpc.server(ThreadPoolExecutor(4), [handler(name, methods) for name, methods in services.items()])
    for address in (f"unix:{endpoint}", f"unix:{registration}", f"0.0.0.0:{os.environ['HEALTHCHECK_PORT']}"):
        server.add_insecure_port(address)
    server.start()
    try:
        # A pod that is scheduled before the registration waits over a minute for the kubelet's next try.
        registered.wait()
        publish()
        signal.pause()
    finally:
        server.stop(grace=None).wait()


def publish() -> None:
    node = os.environ["NODE_NAME"]
    name = f"{node}-{DRIVER}"
    minors = sorted(path.name.removeprefix("nvidia") for path in DEVICES.glob("nvidia[0-9]*"))
    spec = {
        "driver": DRIVER,
        "nodeName": node,
        "pool": {"name": node, "generation": 1, "resourceSliceCount": 1},
        "devices": [{"name": f"gpu-{minor}", "attributes": {"type": {"string": "gpu"}}} for minor in minors],
    }
    with contextlib.suppress(urllib.error.HTTPError):
        call("DELETE", f"{RESOURCE}/resourceslices/{name}")
    call("POST", f"{RESOURCE}/resourceslices", {"metadata": {"name": name}, "spec": spec})


def prepare(namespace: str, uid: str, name: str) -> bytes:
    claim = call("GET", f"{RESOURCE}/namespaces/{namespace}/resourceclaims/{name}")
    devices, answer = [], EMPTY
    for result in claim["status"]["allocation"]["devices"]["results"]:
        nodes = [{"path": f"/dev/{node}"} for node in ("nvidiactl", result["device"].replace("gpu-", "nvidia"))]
        devices.append({"name": f"{uid}-{result['device']}", "containerEdits": {"deviceNodes": nodes}})
        texts = (result["request"], result["pool"], result["device"], f"{CDI_KIND}={devices[-1]['name']}")
        answer += field(1, b"".join(field(number, text) for number, text in enumerate(texts, 1)))
    spec_path(uid).write_text(json.dumps({"cdiVersion": "0.5.0", "kind": CDI_KIND, "devices": devices}))
    return answer


def unprepare(_namespace: str, uid: str, _name: str) -> bytes:
    spec_path(uid).unlink(missing_ok=True)
    return EMPTY


def spec_path(uid: str) -> Path:
    return Path(os.environ["CDI_ROOT"], f"k8s.{DRIVER}-claim_{uid}.json")


def call(method: str, path: str, body: object = None) -> Any:
    url = f"https://{os.environ['KUBERNETES_SERVICE_HOST']}:{os.environ['KUBERNETES_SERVICE_PORT']}{path}"
    headers = {"Authorization": f"Bearer {(ACCOUNT / 'token').read_text()}", "Content-Type": "application/json"}
    request = urllib.request.Request(url, json.dumps(body).encode() if body else None, headers, method=method)
    with urllib.request.urlopen(request, context=ssl.create_default_context(cafile=ACCOUNT / "ca.crt")) as response:
        return json.load(response)


def handler(service: str, methods: dict[str, Callable[[bytes], bytes]]) -> Any:
    def unary(method: Callable[[bytes], bytes]) -> Any:
        return grpc.unary_unary_rpc_method_handler(lambda request, _context: method(request))

    return grpc.method_handlers_generic_handler(service, {name: unary(method) for name, method in methods.items()})


def for_each_claim(act: Callable[[str, str, str], bytes]) -> Callable[[bytes], bytes]:
    """A request lists claims as namespace, UID and name. The answer is a map by UID."""

    def method(request: bytes) -> bytes:
        claims = ([text.decode() for text in values(claim)] for claim in values(request))
        return b"".join(field(1, field(1, claim[1]) + field(2, act(*claim))) for claim in claims)

    return method


def field(number: int, value: str | bytes) -> bytes:
    """A protobuf field with a length, which here is always below 2 ** 14."""
    data = value.encode() if isinstance(value, str) else value
    length = [len(data)] if len(data) < 128 else [len(data) & 127 | 128, len(data) >> 7]
    return bytes([number << 3 | 2, *length]) + data


def values(message: bytes) -> list[bytes]:
    """The values of a message that has only such fields, in their order."""
    found = []
    while message:
        length, start = (message[1], 2) if message[1] < 128 else (message[1] & 127 | message[2] << 7, 3)
        found.append(message[start : start + length])
        message = message[start + length :]
    return found


if __name__ == "__main__":
    main()
