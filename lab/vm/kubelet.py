"""Gives a VM the real kubelet, a pod network, and the images of its pods. A kubelet runs nowhere else."""

import json
import shutil
from pathlib import Path

from lab import control_plane, layout
from lab.shell import write
from lab.vm import pod_images
from lab.vm.files import add_service

# Of a site that has set containerd up for Kubernetes, and not yet for GPUs.
CONTAINERD_CONFIG = f"""\
version = 2

[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "{pod_images.PAUSE}"
  [plugins."io.containerd.grpc.v1.cri".cni]
    bin_dir = "/usr/lib/cni"
  [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
    runtime_type = "io.containerd.runc.v2"
    options.SystemdCgroup = true
"""
POD_NETWORK = {
    "type": "ptp",
    "ipam": {"type": "host-local", "subnet": "10.215.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]},
}
SETTINGS = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "cgroupDriver": "systemd",
    # The lab's API server has no client certificate with which to ask for logs.
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "makeIPTablesUtilChains": False,
    "resolvConf": "",
}
KUBELET_UNIT = """\
[Unit]
After=containerd.service lab-network.service lab-images.service

[Service]
ExecStart=/usr/bin/kubelet --config=/var/lib/kubelet/config.yaml --kubeconfig=/opt/lab/kubeconfig --node-ip={address}
Restart=always
"""
IMAGES_UNIT = """\
[Unit]
After=containerd.service
ConditionPathExists=/opt/lab/images.tar

[Service]
Type=oneshot
ExecStart=ctr --namespace k8s.io images import /opt/lab/images.tar
ExecStart=rm /opt/lab/images.tar
"""
# In place of kube-proxy, for the one Service that pods need.
API_SOCKET = f"[Socket]\nListenStream={control_plane.SERVICE_ADDRESS}:443\nFreeBind=yes\n"
API_UNIT = f"""\
[Unit]
Requires=lab-api.socket
After=lab-api.socket

[Service]
ExecStartPre=ip address replace {control_plane.SERVICE_ADDRESS}/32 dev lo
ExecStart=/lib/systemd/systemd-socket-proxyd {layout.GATEWAY}:{layout.API_PORT}
"""


def lay_out(number: int, token: str, files: Path) -> None:
    shutil.copy(control_plane.binaries() / "kubelet", files / "usr/bin")
    shutil.copy(pod_images.archive(), files / "opt/lab/images.tar")
    write(files / "opt/lab/ca.crt", control_plane.CERTIFICATE.read_text())
    write(files / "opt/lab/kubeconfig", control_plane.kubeconfig(token, Path("/opt/lab/ca.crt")), 0o600)
    write(files / "var/lib/kubelet/config.yaml", json.dumps(SETTINGS))
    write(files / "etc/containerd/config.toml", CONTAINERD_CONFIG)
    network = {"cniVersion": "1.0.0", "name": "lab", "plugins": [POD_NETWORK]}
    write(files / "etc/cni/net.d/lab.conflist", json.dumps(network))
    write(files / "etc/systemd/system/lab-api.socket", API_SOCKET)
    add_service(files, "lab-api", API_UNIT)
    add_service(files, "lab-images", IMAGES_UNIT)
    add_service(files, "kubelet", KUBELET_UNIT.format(address=layout.node_address(number)))
