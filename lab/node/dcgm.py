"""nv-hostengine and dcgm-exporter, as a host's packages have them."""

import argparse
import os
import socket
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from lab.node import kernel, metrics

ENGINE = ("127.0.0.1", 5555)


def main(program: str) -> int:
    try:
        return {"nv-hostengine": _engine, "dcgm-exporter": _exporter}[program]()
    except (kernel.DriverError, OSError, ValueError) as error:
        print(f"{program}: {error}", file=sys.stderr)
        return 1


def _open_driver() -> None:
    kernel.initialize_nvml()
    os.open("/dev/nvidiactl", os.O_RDWR)


def _engine() -> int:
    _open_driver()
    with socket.create_server(ENGINE) as server:
        while True:
            server.accept()[0].close()


def _exporter() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("-f", "--collectors", required=True)
    parser.add_argument("-a", "--address", default=":9400")
    parser.add_argument("-r", "--remote-hostengine-info")
    parser.add_argument("--hpc-job-mapping-dir")
    options = parser.parse_args()
    fields = metrics.read_counters(Path(options.collectors).read_text())
    _open_driver()
    if options.remote_hostengine_info:
        socket.create_connection(options.remote_hostengine_info.split(":")).close()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            metrics.answer(self, fields)

    host, _, port = options.address.rpartition(":")
    HTTPServer((host, int(port)), Handler).serve_forever()
    return 0
