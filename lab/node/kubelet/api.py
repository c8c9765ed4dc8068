"""Calls to the API server, as the node or as a pod's ServiceAccount."""

import json
import ssl
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from typing import Any

from lab.node.machine import HOME

Object = dict[str, Any]

CONFIG = json.loads((HOME / "kubelet.json").read_text())
NODE: str = CONFIG["name"]
ADDRESS: str = CONFIG["address"]
RESOURCE = f"/apis/resource.k8s.io/{CONFIG['resource_version']}"
TLS = ssl.create_default_context(cafile=HOME / "ca.crt")


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def call(method: str, path: str, body: Object | None = None, token: str = CONFIG["token"]) -> Object:
    try:
        with urllib.request.urlopen(_request(method, path, body, token), context=TLS, timeout=20) as response:
            answer: Object = json.load(response)
            return answer
    except urllib.error.HTTPError as error:
        raise ApiError(error.code, error.read().decode()) from None


def watch(path: str) -> Iterator[bytes]:
    request = _request("GET", f"{path}&watch=true&timeoutSeconds=300", None, CONFIG["token"])
    with urllib.request.urlopen(request, context=TLS, timeout=330) as response:
        yield from response


def pod_token(pod: Object) -> str:
    metadata = pod["metadata"]
    account = f"/api/v1/namespaces/{metadata['namespace']}/serviceaccounts/{pod['spec']['serviceAccountName']}"
    reference = {"apiVersion": "v1", "kind": "Pod", "name": metadata["name"], "uid": metadata["uid"]}
    return str(call("POST", f"{account}/token", {"spec": {"boundObjectRef": reference}})["status"]["token"])


def is_ready(item: Object) -> bool:
    return any((each["type"], each["status"]) == ("Ready", "True") for each in item["status"].get("conditions", []))


def now(fraction: str = "") -> str:
    return time.strftime(f"%Y-%m-%dT%H:%M:%S{fraction}Z", time.gmtime())


def _request(method: str, path: str, body: Object | None, token: str) -> urllib.request.Request:
    headers = {
        "Authorization": f"Bearer {token}",
        "Content-Type": "application/strategic-merge-patch+json" if method == "PATCH" else "application/json",
    }
    data = None if body is None else json.dumps(body).encode()
    return urllib.request.Request(CONFIG["server"] + path, data, headers, method=method)
