"""The kubelet's endpoint from which the API server fetches a container's log."""

import ssl
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from lab.node.kubelet import api
from lab.node.kubelet.pods import Pods
from lab.node.machine import HOME

PORT = 10250


def serve(pods: Pods) -> None:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            match self.path.partition("?")[0].split("/"):
                case ["", "containerLogs", namespace, pod, container] if (
                    log := pods.log(namespace, pod, container)
                ) is not None:
                    self.send_response(200)
                    self.end_headers()
                    self.wfile.write(log.encode())
                case _:
                    self.send_error(404)

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(HOME / "ca.crt", HOME / "kubelet.key")
    server = ThreadingHTTPServer((api.ADDRESS, PORT), Handler)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.serve_forever()
