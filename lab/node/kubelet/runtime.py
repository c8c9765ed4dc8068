"""Asks the node's real containerd what it has loaded."""

import json
import subprocess

from lab.node.kubelet import api
from lab.node.kubelet.container import NotStarted

# A gRPC frame that holds StatusRequest{verbose: true}.
REQUEST = b"\0\0\0\0\x02\x08\x01"


def live_config() -> api.Object:
    command = [
        *("curl", "--silent", "--max-time", "5", "--http2-prior-knowledge", "--data-binary", "@-"),
        *("--unix-socket", "/run/containerd/containerd.sock", "--header", "Content-Type: application/grpc"),
        "http://localhost/runtime.v1.RuntimeService/Status",
    ]
    answer = subprocess.run(command, input=REQUEST, capture_output=True, check=False).stdout.decode(errors="replace")
    start = answer.find('{"containerd":')
    if start < 0:
        raise NotStarted("the container runtime does not answer", "ContainerCreating")
    config: api.Object = json.JSONDecoder().raw_decode(answer, start)[0]
    return config
