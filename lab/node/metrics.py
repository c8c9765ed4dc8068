"""What dcgm-exporter serves, on a host and in a pod."""

import csv
from http.server import BaseHTTPRequestHandler

from lab.node import machine, mig

DEFAULT_COUNTERS = "DCGM_FI_DEV_GPU_TEMP, gauge, GPU temperature\nDCGM_FI_DEV_FB_USED, gauge, Memory in use\n"
FIELDS = ("GPU_TEMP", "FB_USED", "POWER_USAGE", "XID_ERRORS", "GPU_UTIL")


def read_counters(text: str) -> list[str]:
    """Raises ValueError for what is fatal to the real one."""
    rows = list(csv.reader(line for line in text.splitlines() if line and not line.startswith("#")))
    for row in rows:
        if len(row) != 3:
            raise ValueError(f"malformed CSV record: expected 3 fields, got {row}")
        if row[0].removeprefix("DCGM_FI_DEV_") not in FIELDS:
            raise ValueError(f"could not find DCGM field {row[0]}")
    return [row[0] for row in rows]


def answer(request: BaseHTTPRequestHandler, fields: list[str]) -> None:
    if request.path != "/metrics":
        request.send_error(404)
        return
    lines = [
        f'{field}{{gpu="{gpu.minor}",UUID="{gpu.uuid}",modelName="{gpu.model.product}"{_instance(gpu)}}} 33'
        for field in fields
        for gpu in mig.devices(machine.visible_gpus())
        if gpu.minor != machine.fault("missing-series")
    ]
    request.send_response(200)
    request.send_header("Content-Type", "text/plain")
    request.end_headers()
    request.wfile.write("\n".join([*lines, ""]).encode())


def _instance(gpu: machine.Gpu) -> str:
    return f',GPU_I_PROFILE="{gpu.instance.profile}",GPU_I_ID="{gpu.instance.id}"' if gpu.instance else ""
