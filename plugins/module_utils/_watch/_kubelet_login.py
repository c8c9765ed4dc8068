"""Finds the kubelet's kubeconfig, and calls the API server with its credentials."""

from __future__ import annotations

import base64
import contextlib
import json
import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from .._runtimes._runtime_discovery import KUBELET, command_line
from .._system import _systemd
from .._system._files import read
from .._system._process import HostError

if TYPE_CHECKING:
    import ssl

# Those of kubeadm, most clouds, k3s, RKE2 and MicroK8s.
USUAL_PLACES = (
    "/etc/kubernetes/kubelet.conf",
    "/var/lib/kubelet/kubeconfig",
    "/var/lib/rancher/k3s/agent/kubelet.kubeconfig",
    "/var/lib/rancher/rke2/agent/kubelet.kubeconfig",
    "/var/snap/microk8s/current/credentials/kubelet.config",
)
# The hosts have no YAML parser. A kubelet's file has one cluster and one user, with a key on each line.
ENTRY = re.compile(r"""^[ \t-]*"?([A-Za-z-]+)"?:[ \t]*["']?(.*?)["']?,?[ \t\r]*$""", re.MULTILINE)
TIMEOUT = 5


class Refused(HostError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"the API server answered {status}: {message}")
        self.status = status


def find(known: str) -> str:
    """Return the path of the kubeconfig; empty if there is none. `known` is where it was last."""
    unit = _systemd.units([KUBELET]).get(KUBELET)
    named = re.findall(r"--kubeconfig[= ](\S+)", " ".join(command_line(unit["pid"]))) if unit and unit["pid"] else []
    return next((path for path in (*named[-1:], known, *USUAL_PLACES) if os.path.isfile(path)), "")


class Login:
    def __init__(self, kubeconfig: str) -> None:
        """Raises a HostError if the watch cannot use that file."""
        entries = ENTRY.findall(read(kubeconfig))
        self._directory, self._entries = os.path.dirname(kubeconfig), dict(entries)
        servers = [value for key, value in entries if key == "server"]
        if len(servers) != 1 or not servers[0].startswith("https://"):
            raise HostError(f"{kubeconfig} does not name exactly one server with https")
        if not self._entries.keys() & {"client-certificate", "client-certificate-data", "token", "tokenFile"}:
            raise HostError(f"{kubeconfig} has neither a certificate nor a token, and the watch runs no login plugin")
        self._server = urlsplit(servers[0])

    def call(self, method: str, path: str, body: dict[str, Any] | None = None) -> dict[str, Any]:
        import http.client  # with ssl and email, too costly for the many rounds that have nothing to tell

        kind = "strategic-merge-patch+json" if method == "PATCH" else "json"
        headers = {"Content-Type": f"application/{kind}", "User-Agent": "gpufleet-check"}
        if token := self._entries.get("token") or read(self._path("tokenFile") or "").strip():
            headers["Authorization"] = f"Bearer {token}"
        try:
            connection = http.client.HTTPSConnection(self._server.netloc, timeout=TIMEOUT, context=self._tls())
            with contextlib.closing(connection):
                text = json.dumps(body) if body else None
                connection.request(method, self._server.path.rstrip("/") + path, text, headers)
                response = connection.getresponse()
                answer: dict[str, Any] = json.loads(response.read())
        except (OSError, ValueError, http.client.HTTPException) as error:
            # Only its kind for a ValueError, which may quote the token.
            why = error if isinstance(error, OSError) else type(error).__name__
            raise HostError(f"the API server cannot be reached: {why}") from None
        if response.status >= http.client.BAD_REQUEST:
            raise Refused(response.status, str(answer.get("message", "")))
        return answer

    def _tls(self) -> ssl.SSLContext:
        import ssl

        with self._file("certificate-authority") as authority:
            context = ssl.create_default_context(cafile=authority)
        with self._file("client-certificate") as certificate, self._file("client-key") as key:
            if certificate:
                context.load_cert_chain(certificate, key)
        return context

    @contextlib.contextmanager
    def _file(self, key: str) -> Iterator[str | None]:
        """Yield the path of what the kubeconfig names or embeds. An embedded key stays in memory."""
        if f"{key}-data" not in self._entries:
            yield self._path(key)
            return
        with open(os.memfd_create(key), "wb", buffering=0) as file:
            file.write(base64.b64decode(self._entries[f"{key}-data"]))
            yield f"/proc/self/fd/{file.fileno()}"

    def _path(self, key: str) -> str | None:
        return os.path.join(self._directory, self._entries[key]) if self._entries.get(key) else None
