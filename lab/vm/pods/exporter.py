"""dcgm-exporter, as far as a drain can tell: it needs the device of its claim, keeps it open, and answers probes."""

import os
import signal
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200 if self.path == "/health" else 404)
        self.end_headers()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    os.open("/dev/nvidiactl", os.O_RDWR)
    HTTPServer(("", int(os.environ["DCGM_EXPORTER_LISTEN"].removeprefix(":"))), Handler).serve_forever()
