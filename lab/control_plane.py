"""A real etcd, API server, scheduler and controller manager."""

import base64
import os
import secrets
import ssl
import urllib.request
from pathlib import Path

import yaml

from lab import conda, layout, processes
from lab.shell import cached, run, say, wait_for, write

# The versions of Kubernetes, and the newest DRA API of each.
RESOURCE_VERSIONS = {"1.34.3": "v1", "1.33.4": "v1beta2", "1.32.3": "v1beta1"}
VERSION = os.environ.get("LAB_KUBERNETES", "1.34.3")
DIRECTORY = layout.STATE / "control-plane"
CERTIFICATE = DIRECTORY / "server.crt"
KEY = DIRECTORY / "server.key"
ADMIN_CERTIFICATE = DIRECTORY / "admin.crt"
ADMIN_KEY = DIRECTORY / "admin.key"
ETCD_URL = "http://127.0.0.1:23790"
# Where pods find the API server.
SERVICE_ADDRESS = "10.214.0.1"


def binaries() -> Path:
    def build(prefix: Path) -> None:
        say(f"installing Kubernetes {VERSION} (once)")
        conda.install(prefix, [f"kubernetes-server =={VERSION}", f"kubernetes-client =={VERSION}", "etcd"])

    return cached(layout.CACHE / f"kubernetes-{VERSION}", build) / "bin"


def create_credentials(node_names: list[str]) -> dict[str, str]:
    """Write the certificates, the token file and the administrator's kubeconfig; return each kubelet's token."""
    DIRECTORY.mkdir(parents=True)
    run(
        *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "365", "-subj", "/CN=lab"),
        *("-addext", f"subjectAltName=IP:{layout.GATEWAY},IP:{SERVICE_ADDRESS}"),
        *("-addext", "keyUsage=digitalSignature,keyCertSign"),
        *("-keyout", KEY, "-out", CERTIFICATE),
    )
    _issue("/O=system:masters/CN=admin", ADMIN_KEY, ADMIN_CERTIFICATE)
    tokens = {name: secrets.token_hex() for name in node_names}
    rows = [f"{token},system:node:{name},{name},system:nodes" for name, token in tokens.items()]
    write(DIRECTORY / "tokens.csv", "\n".join(rows) + "\n", 0o600)
    write(layout.KUBECONFIG, _admin_kubeconfig(), 0o600)
    return tokens


def kubeconfig(token: str, authority: Path) -> str:
    return _kubeconfig({"certificate-authority": str(authority)}, {"token": token})


def lay_out_kubelet_login(node: str, files: Path) -> None:
    """As kubeadm leaves it: the authority is embedded, and one file has the node's certificate and key."""
    pair, key, certificate = "var/lib/kubelet/pki/kubelet-client-current.pem", files / "key", files / "certificate"
    _issue(f"/O=system:nodes/CN=system:node:{node}", key, certificate)
    write(files / pair, certificate.read_text() + key.read_text(), 0o600)
    key.unlink()
    certificate.unlink()
    user = {"client-certificate": f"/{pair}", "client-key": f"/{pair}"}
    text = _kubeconfig({"certificate-authority-data": _embedded(CERTIFICATE)}, user)
    write(files / "etc/kubernetes/kubelet.conf", text, 0o600)


def _issue(subject: str, key: Path, certificate: Path) -> None:
    run(
        *("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "365"),
        *("-subj", subject, "-CA", CERTIFICATE, "-CAkey", KEY),
        *("-addext", "basicConstraints=CA:FALSE", "-addext", "extendedKeyUsage=clientAuth"),
        *("-keyout", key, "-out", certificate),
    )


def _admin_kubeconfig() -> str:
    """With the certificates and the key embedded, as in kubeadm's admin.conf."""
    user = {"client-certificate-data": _embedded(ADMIN_CERTIFICATE), "client-key-data": _embedded(ADMIN_KEY)}
    return _kubeconfig({"certificate-authority-data": _embedded(CERTIFICATE)}, user)


def _embedded(path: Path) -> str:
    return base64.b64encode(path.read_bytes()).decode()


def _kubeconfig(trust: dict[str, str], user: dict[str, str]) -> str:
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "lab",
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "admin"}}],
        "clusters": [{"name": "lab", "cluster": {"server": layout.API_URL, **trust}}],
        "users": [{"name": "admin", "user": user}],
    }
    return yaml.safe_dump(config)


def start() -> None:
    programs = binaries()
    processes.start(
        "etcd",
        programs / "etcd",
        f"--data-dir={DIRECTORY / 'etcd'}",
        f"--listen-client-urls={ETCD_URL}",
        f"--advertise-client-urls={ETCD_URL}",
        "--listen-peer-urls=http://127.0.0.1:23800",
        "--unsafe-no-fsync",
    )
    start_api_server()
    client = (f"--kubeconfig={layout.KUBECONFIG}", "--secure-port=0", "--leader-elect=false", *_gates())
    processes.start("kube-scheduler", programs / "kube-scheduler", *client)
    processes.start(
        "kube-controller-manager",
        programs / "kube-controller-manager",
        *client,
        f"--service-account-private-key-file={KEY}",
        f"--root-ca-file={CERTIFICATE}",
    )


def start_api_server() -> None:
    processes.start(
        "kube-apiserver",
        binaries() / "kube-apiserver",
        *_gates(),
        f"--runtime-config={','.join(f'resource.k8s.io/{version}=true' for version in _served())}",
        "--kubelet-preferred-address-types=InternalIP",
        f"--etcd-servers={ETCD_URL}",
        f"--bind-address={layout.GATEWAY}",
        f"--advertise-address={layout.GATEWAY}",
        f"--secure-port={layout.API_PORT}",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.214.0.0/16",
        f"--tls-cert-file={CERTIFICATE}",
        f"--tls-private-key-file={KEY}",
        f"--client-ca-file={CERTIFICATE}",
        f"--token-auth-file={DIRECTORY / 'tokens.csv'}",
        "--authorization-mode=Node,RBAC",
        "--enable-admission-plugins=NodeRestriction",
        "--allow-privileged",
        "--service-account-issuer=https://kubernetes.default.svc",
        f"--service-account-key-file={KEY}",
        f"--service-account-signing-key-file={KEY}",
    )
    wait_for(f"the API server (see {layout.LOGS})", _ready)


def _served() -> list[str]:
    """The components of 1.33 read v1beta1 themselves, and never become ready without it."""
    return ["v1beta1", "v1beta2"] if RESOURCE_VERSIONS[VERSION] == "v1beta2" else [RESOURCE_VERSIONS[VERSION]]


def _gates() -> list[str]:
    gate = "DRAExtendedResource" if RESOURCE_VERSIONS[VERSION] == "v1" else "DynamicResourceAllocation"
    return [f"--feature-gates={gate}=true"]


def _ready() -> bool:
    context = ssl.create_default_context(cafile=CERTIFICATE)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context))
    try:
        direct.open(f"{layout.API_URL}/readyz", timeout=2).close()
    except OSError:
        return False
    return True
