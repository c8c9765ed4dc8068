"""The runtimes' files as the scenario `runtimes` finds them, and what it watches on each node."""

import json

from lab import client, layout

CRI = "plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes"
FILES = {
    "one": {
        "/srv/containerd.toml": "# ours\r\nversion = 2\r\n"
        "[plugins.'io.containerd.grpc.v1.cri'.containerd.runtimes.runc]\r\n"
        "runtime_type = 'io.containerd.runc.v2'  # why\r\noptions = { SystemdCgroup = true }\r\n"
    },
    "two": {
        "/etc/containerd/config.toml": 'version = 3\nimports = ["conf.d/*.toml"]\n',
        "/etc/containerd/conf.d/10-site.toml": f"version = 3\n[{CRI}.runc.options]\nSystemdCgroup = true\n",
    },
    "docker": {
        "/etc/containerd/config.toml": 'disabled_plugins = ["cri"]\n',
        "/etc/docker/daemon.json": '{\n\t"live-restore": true,\n\t"features": {"buildkit": true}\n}',
        "/etc/cdi/nvidia.yaml": "cdiVersion: 0.5.0\nkind: nvidia.com/gpu\n",
    },
}
REAL = {"one": "containerd", "two": "containerd", "docker": "docker"}
PLACES = "/etc/{containerd,docker,cdi,crio,rancher} /srv /var/snap/microk8s/current/args/*template*"
SAVED = layout.OUTPUT / "runtimes.json"


def files(node):
    listing = f"find {PLACES} ! -type d -printf '%p %y %m %U ' -exec sha256sum {{}} ';' 2>/dev/null | sort"
    return client.ssh(node, listing)


def process(node):
    units = "containerd docker crio k3s-agent snap.microk8s.daemon-containerd"
    return client.ssh(node, f"systemctl show --value -p MainPID {units}").split()


def container(node):
    return client.ssh(node, "pgrep -fx '/usr/bin/sleep 9999'")


def remember(key, value):
    SAVED.write_text(json.dumps((json.loads(SAVED.read_text()) if SAVED.exists() else {}) | {key: value}))


def recall(key):
    return json.loads(SAVED.read_text())[key]
