"""Serves the stand-in repositories to the nodes, and relays Debian's real archive under /real/."""

import re
import shutil
import sys
import urllib.error
import urllib.request
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from lab import images, layout


class Handler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        # Asked as a proxy, it is every host: that lets tests use a name that nodes cannot resolve.
        self.path = re.sub(r"^http://[^/]+", "", self.path)
        if not self.path.startswith("/real/"):
            super().do_GET()
            return
        try:
            with urllib.request.urlopen(images.ARCHIVE + self.path.removeprefix("/real"), timeout=120) as upstream:
                self.send_response(200)
                if length := upstream.headers["Content-Length"]:
                    self.send_header("Content-Length", length)
                else:
                    self.send_header("Connection", "close")
                self.end_headers()
                shutil.copyfileobj(upstream, self.wfile)
        except urllib.error.HTTPError as error:
            self.send_error(error.code)


if __name__ == "__main__":
    address = (layout.GATEWAY, layout.REPOSITORY_PORT)
    ThreadingHTTPServer(address, partial(Handler, directory=sys.argv[1])).serve_forever()
