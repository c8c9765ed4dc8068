"""The runtimes that Debian does not package. k3s and MicroK8s generate a file, and start the real containerd on it."""

import os
import re
import socketserver
import sys
import tomllib
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any

K3S_SOCKET = "/run/k3s/containerd/containerd.sock"
MICROK8S = "/var/snap/microk8s"
RUNTIMES = "plugins.'io.containerd.cri.v1.runtime'.containerd"


def main(program: str) -> int:
    return {"k3s": _k3s, "microk8s": _microk8s, "crio": _crio}[program]()


def _k3s() -> int:
    settings = "".join(path.read_text() for path in Path("/etc/rancher/k3s").glob("config.yaml.d/*.yaml"))
    default = next(iter(re.findall(r"^default-runtime: (\S+)", settings, re.M)), "runc")
    programs = {"runc": "runc", "nvidia": "nvidia-container-runtime"}
    text = f"version = 3\n[{RUNTIMES}]\ndefault_runtime_name = '{default}'\n" + "".join(
        f"[{RUNTIMES}.runtimes.{name}]\nruntime_type = 'io.containerd.runc.v2'\noptions.BinaryName = '{program}'\n"
        for name, program in programs.items()
        if any(Path(directory, program).exists() for directory in ("/usr/bin", "/usr/sbin"))
    )
    config = Path("/var/lib/rancher/k3s/agent/etc/containerd/config.toml")
    config.parent.mkdir(parents=True, exist_ok=True)
    config.write_text(text)
    return _containerd(config, K3S_SOCKET)


def _microk8s() -> int:
    config = Path(MICROK8S, "current/args/containerd.toml")
    config.write_text(config.with_name("containerd-template.toml").read_text().replace("${RUNTIME}", "runc"))
    return _containerd(config, f"{MICROK8S}/common/run/containerd.sock")


def _containerd(config: Path, address: str) -> int:
    places = (f"--{kind}={Path(address).parent / kind}" for kind in ("root", "state"))
    os.execv("/usr/bin/containerd", ["containerd", f"--config={config}", f"--address={address}", *places])


def _crio() -> int:
    if sys.argv[1:] == ["--version"]:
        print("crio version 1.34.1")
        return 0
    main_file = [Path(sys.argv[2])] if sys.argv[1:2] == ["--config"] else []
    runtime: dict[str, Any] = {"default_runtime": "crun"}
    handlers: dict[str, dict[str, str]] = {}
    for path in [*main_file, *sorted(Path("/etc/crio/crio.conf.d").glob("*"))]:
        runtime |= tomllib.loads(path.read_text()).get("crio", {}).get("runtime", {})
        handlers |= runtime.pop("runtimes", {})
    if sys.argv[-1] == "config":
        return 0
    for name, handler in handlers.items():
        if not (Path(handler["runtime_path"]).exists() and handler.get("monitor_path")):
            sys.exit(f'level=fatal msg="validating runtime config: runtime {name}: program or conmon not found"')
    tables = "".join(f"    [crio.runtime.runtimes.{name}]\n" for name in handlers)
    _serve_config(f'[crio]\n  [crio.runtime]\n    default_runtime = "{runtime["default_runtime"]}"\n{tables}')
    return 0


def _serve_config(text: str) -> None:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response_only(200 if self.path == "/config" else 404)
            self.end_headers()
            self.wfile.write(text.encode())

    socketserver.UnixStreamServer("/run/crio/crio.sock", Handler).serve_forever()
