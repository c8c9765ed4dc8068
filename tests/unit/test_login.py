"""Logging in to a cluster: no key reaches the disk, a failure says what it is, and no message holds a secret."""

import base64
import http.server
import json
import os
import signal
import ssl
import subprocess
import sys
import tempfile
import threading
import tomllib
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import kubernetes
import pytest
import yaml
from packaging.requirements import Requirement

from ansible_collections.gpufleet.stack.plugins.plugin_utils._kube import connection
from ansible_collections.gpufleet.stack.plugins.plugin_utils._kube.api import ClusterError
from lab.layout import CHECKOUT
from lab.shell import run
from tests.harness import play, private_keys

SECRET = "s3cr3t"
EXEC_VERSION = "client.authentication.k8s.io/v1"
NODE = {
    "metadata": {"name": "gpu1", "resourceVersion": "1", "labels": {"nvidia.com/gpu.present": "true"}},
    "spec": {},
    "status": {},
}
PAGES = {
    "/apis": {"groups": []},
    "/api/v1": {"resources": [{"kind": "Node", "name": "nodes", "namespaced": False}]},
    "/api/v1/nodes": {"items": [NODE], "metadata": {}},
}


class ApiServer(http.server.BaseHTTPRequestHandler):
    """Names the caller in the order of kube-apiserver, and refuses in its words."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if certificate := self.connection.getpeercert():
            self.answer(200, self.page(certificate["subject"][0][0][1]))
        elif token.startswith("valid-"):
            self.answer(200, self.page(token))
        elif token:
            self.answer(401, {"message": "Unauthorized"})
        else:
            self.answer(403, {"message": f'forbidden: User "system:anonymous" cannot get path "{self.path}"'})

    def page(self, user):
        return PAGES.get(self.path.partition("?")[0], {"user": user})

    def answer(self, status, body):
        content = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    directory = tmp_path_factory.mktemp("pki")

    def issue(name, *options):
        certificate, key = directory / f"{name}.crt", directory / f"{name}.key"
        new = ("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes")
        run(*new, "-subj", f"/CN={name}", "-keyout", key, "-out", certificate, *options)
        return SimpleNamespace(certificate=certificate, key=key)

    own = issue("server", "-addext", "subjectAltName=IP:127.0.0.1", "-addext", "keyUsage=digitalSignature,keyCertSign")
    # openssl would make each an authority, which Python 3.13's stricter checks refuse.
    as_a_user = ("-CA", own.certificate, "-CAkey", own.key, "-addext", "basicConstraints=CA:FALSE")
    users = {name: issue(name, *as_a_user) for name in ("admin", "other")}
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=own.certificate)
    context.load_cert_chain(own.certificate, own.key)
    context.verify_mode = ssl.CERT_OPTIONAL
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), ApiServer) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"https://127.0.0.1:{server.server_port}"
        yield SimpleNamespace(url=url, authority=own.certificate, stranger=issue("stranger"), **users)
        server.shutdown()


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    """The temporary directory, in an environment that names no cluster and no proxy."""
    for name in list(os.environ):
        if name.startswith("K8S_AUTH_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    directory = tmp_path / "tmp"
    directory.mkdir()
    monkeypatch.setenv("TMPDIR", str(directory))
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    return directory


@pytest.fixture
def kubeconfig(cluster, tmp_path):
    def write(user, trust=None):
        trust = {"certificate-authority-data": embedded(cluster.authority)} if trust is None else trust
        config = {
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": {"server": cluster.url, **trust}}],
            "users": [{"name": "test", "user": user}],
        }
        (tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
        return str(tmp_path / "kubeconfig")

    return write


@pytest.fixture
def plugin(tmp_path):
    """A kubeconfig's user whose plugin lies beside the file, and runs the given Python."""

    def write(code, **options):
        path = tmp_path / "made-up-login"
        path.write_text(f"#!{sys.executable}\nimport json, os, signal, sys\n{code}\n")
        path.chmod(0o755)
        return {"exec": {"apiVersion": EXEC_VERSION, "command": "./made-up-login", **options}}

    return write


def embedded(path):
    return base64.b64encode(path.read_bytes()).decode()


def embedding(user):
    return {"client-certificate-data": embedded(user.certificate), "client-key-data": embedded(user.key)}


def issuing(user):
    return {"clientCertificateData": user.certificate.read_text(), "clientKeyData": user.key.read_text()}


def printing(status, lifetime=None):
    if lifetime is not None:
        status = status | {"expirationTimestamp": f"{datetime.now(UTC) + timedelta(seconds=lifetime):%FT%TZ}"}
    return f"print({json.dumps({'apiVersion': EXEC_VERSION, 'kind': 'ExecCredential', 'status': status})!r})"


def who(api):
    return api.call("get", "/whoami")["user"]


def refusal(path):
    with pytest.raises(ClusterError) as caught:
        who(connection.connect(path, None))
    assert SECRET not in str(caught.value)
    return caught.value


@pytest.mark.parametrize("source", ["embedded", "plugin"])
def test_a_process_that_is_killed_leaves_no_file(cluster, kubeconfig, plugin, temporary, source):
    user = embedding(cluster.admin) if source == "embedded" else plugin(printing(issuing(cluster.admin)))
    code = f"""
import os
from {connection.__name__} import connect
print(connect({kubeconfig(user)!r}, None).call("get", "/whoami")["user"], flush=True)
os.kill(os.getpid(), 9)"""
    done = subprocess.run([sys.executable, "-c", code], cwd=CHECKOUT / "collections", capture_output=True, check=False)
    assert (done.returncode, done.stdout) == (-signal.SIGKILL, b"admin\n"), done.stderr
    assert list(temporary.iterdir()) == []


def test_the_inventory_plugin_writes_no_key_even_while_it_runs(cluster, kubeconfig, tmp_path, temporary):
    source, playbook = tmp_path / "nodes.yml", tmp_path / "look.yml"
    source.write_text(f"plugin: gpufleet.stack.nodes\nkubeconfig: {kubeconfig(embedding(cluster.admin))}\n")
    copy = {"ansible.builtin.command": f"cp -r {temporary} {tmp_path}/seen", "delegate_to": "localhost"}
    playbook.write_text(yaml.safe_dump([{"hosts": "gpu1", "gather_facts": False, "tasks": [copy]}]))
    assert play(playbook, inventory=source, ansible_python_interpreter=sys.executable).succeeded().changed == 1
    assert private_keys(tmp_path / "seen") == []


def test_certificates_in_files_are_found_from_the_kubeconfigs_directory(cluster, kubeconfig, tmp_path):
    (tmp_path / "pki").symlink_to(cluster.authority.parent)
    user = {"client-certificate": "pki/admin.crt", "client-key": "pki/admin.key"}
    assert who(connection.connect(kubeconfig(user, {"certificate-authority": "pki/server.crt"}), None)) == "admin"


def test_the_environment_alone_is_enough(cluster, monkeypatch):
    monkeypatch.setenv("K8S_AUTH_HOST", cluster.url)
    monkeypatch.setenv("K8S_AUTH_SSL_CA_CERT", str(cluster.authority))
    monkeypatch.setenv("K8S_AUTH_API_KEY", "valid-awx\n")
    assert who(connection.connect("", "")) == "valid-awx"
    monkeypatch.setenv("K8S_AUTH_CERT_FILE", str(cluster.admin.certificate))
    monkeypatch.setenv("K8S_AUTH_KEY_FILE", str(cluster.admin.key))
    assert who(connection.connect("", "")) == "admin"
    monkeypatch.setenv("K8S_AUTH_KEY_FILE", f"-----BEGIN PRIVATE KEY----- {SECRET}")
    assert "K8S_AUTH_KEY_FILE must be the path of a file" in str(refusal(""))


def test_a_token_in_the_environment_needs_no_plugin(kubeconfig, plugin, monkeypatch):
    monkeypatch.setenv("K8S_AUTH_KUBECONFIG", kubeconfig(plugin("sys.exit(1)")))
    monkeypatch.setenv("K8S_AUTH_API_KEY", "valid-awx")
    assert who(connection.connect("", "")) == "valid-awx"


def test_a_token_file_may_end_with_a_line_break(kubeconfig, tmp_path):
    (tmp_path / "token").write_text("valid-file\n")
    assert who(connection.connect(kubeconfig({"tokenFile": "token"}), None)) == "valid-file"


def test_a_token_file_wins_over_the_token_beside_it_if_it_is_there(kubeconfig, tmp_path):
    path = kubeconfig({"token": "valid-old", "tokenFile": "token"})
    assert who(connection.connect(path, None)) == "valid-old"
    (tmp_path / "token").write_text("valid-new")
    assert who(connection.connect(path, None)) == "valid-new"


def test_of_several_files_the_first_current_context_counts_and_an_empty_one_does_not(kubeconfig, tmp_path, monkeypatch):
    first = kubeconfig({"token": "valid-first"})
    other = (tmp_path / "kubeconfig").read_text().replace("test", "other").replace("valid-first", "valid-other")
    (tmp_path / "other").write_text(other)
    (tmp_path / "empty").write_text("\n")
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path}/empty:{first}:{tmp_path}/other")
    assert who(connection.connect("", "")) == "valid-first"
    assert "it is empty" in str(refusal(f"{tmp_path}/empty"))


def test_the_server_is_verified_unless_the_kubeconfig_says_otherwise(cluster, kubeconfig):
    user = {"token": "valid-token"}
    for trust in ({}, {"certificate-authority-data": embedded(cluster.stranger.certificate)}):
        assert "certificate verify failed" in str(refusal(kubeconfig(user, trust)))
    other_name = {"certificate-authority": str(cluster.authority), "tls-server-name": "other.example.com"}
    assert "other.example.com" in str(refusal(kubeconfig(user, other_name)))
    assert who(connection.connect(kubeconfig(user, {"insecure-skip-tls-verify": True}), None)) == "valid-token"


def test_a_plugin_gets_its_arguments_its_environment_and_the_cluster(cluster, kubeconfig, plugin):
    code = """
told = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
parts = ["valid", sys.argv[1], os.environ["PROFILE"], told["spec"]["cluster"]["server"]]
print(json.dumps(told | {"status": {"token": "-".join(parts)}}))"""
    env = [{"name": "PROFILE", "value": "ops"}, {"name": "EMPTY"}]
    user = plugin(code, args=["west"], env=env, provideClusterInfo=True)
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"since": datetime.now(UTC)}}
    trust = {"certificate-authority": str(cluster.authority), "extensions": [extension]}
    assert who(connection.connect(kubeconfig(user, trust), None)) == f"valid-west-ops-{cluster.url}"


@pytest.mark.parametrize("kind", ["token", "certificate"])
def test_a_plugin_is_asked_again_only_when_its_credential_runs_out(cluster, kubeconfig, plugin, kind):
    names = ("valid-1", "valid-2") if kind == "token" else ("admin", "other")
    first, second = ({"token": name} if kind == "token" else issuing(getattr(cluster, name)) for name in names)
    api = connection.connect(kubeconfig(plugin(printing(first, lifetime=-1))), None)
    assert who(api) == names[0]
    plugin(printing(second, lifetime=3600))
    assert who(api) == names[1]
    plugin(printing(first))
    assert who(api) == names[1]


def test_a_renewal_that_fails_matters_only_once_the_credential_has_expired(kubeconfig, plugin, monkeypatch):
    monkeypatch.setattr(connection, "RENEWAL_MARGIN_SECONDS", 7200)
    valid, expired = (
        connection.connect(kubeconfig(plugin(printing({"token": "valid-1"}, lifetime))), None)
        for lifetime in (3600, -1)
    )
    plugin("sys.exit(1)")
    assert who(valid) == "valid-1"
    with pytest.raises(ClusterError, match="made-up-login exited with 1"):
        who(expired)


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("sys.exit('The SSO session has expired')", 'exited with 1 and said "The SSO session has expired"'),
        (f"print('{SECRET}'); sys.exit(3)", "exited with 3."),
        ("sys.exit(f'refused: {sys.argv[1:]} {os.environ[\"PIN\"]}')", "refused: "),
        (f"sys.exit('POST https://me:{SECRET}@login.example.com?refresh_token={SECRET} failed')", "POST https://"),
        (f"sys.exit('cannot use eyJhbGciOiJSUzI1NiJ9.{SECRET}.c2ln')", "cannot use ***"),
        (f"sys.exit('refused client_secret: {SECRET}')", "refused client_***"),
        ("sys.exit('cannot get token: expired')", "cannot get token: expired"),
        (f"print('{SECRET}')", "printed no ExecCredential"),
        (f"print('[\"{SECRET}\"]')", "printed no ExecCredential"),
        ("sys.stdout.buffer.write(bytes(range(256)))", "printed no ExecCredential"),
        (printing({}), "printed no ExecCredential"),
        (printing({"token": 7}), "printed no ExecCredential"),
        (printing({"clientCertificateData": SECRET}), "printed no ExecCredential"),
        (printing({"token": SECRET, "expirationTimestamp": SECRET}), "printed no ExecCredential"),
        (printing({"clientCertificateData": SECRET, "clientKeyData": SECRET}), "not an unencrypted pair"),
        (printing({"token": SECRET}), "does not accept the credentials: the token or certificate has expired"),
        ("input('Password: ')", "exited with 1"),
    ],
)
def test_a_plugin_that_fails_is_a_failed_login(kubeconfig, plugin, code, words):
    user = plugin(code, args=[f"--pin={SECRET}-a", f"{SECRET}-b"], env=[{"name": "PIN", "value": f"{SECRET}-c"}])
    error = refusal(kubeconfig(user))
    assert (error.status, str(error).partition(".")[0]) == (401, "The login to the cluster failed")
    assert words in str(error)


def test_a_plugin_that_hangs_is_a_failed_login(kubeconfig, plugin, monkeypatch):
    monkeypatch.setattr(f"{connection.__package__}.login_plugin.DEADLINE_SECONDS", 0.2)
    assert "made-up-login gave no answer in 0.2 seconds" in str(refusal(kubeconfig(plugin("signal.pause()"))))


@pytest.mark.parametrize(
    ("user", "words"),
    [
        ({"exec": {"apiVersion": EXEC_VERSION, "command": "made-up-login"}}, "made-up-login is not installed"),
        ({"exec": {"args": [SECRET]}}, "exec needs a command and an apiVersion"),
        ({"token": SECRET}, "does not accept the credentials"),
        ({"token": f"{SECRET}\n{SECRET}"}, "The token has a line break"),
        ({"tokenFile": "gone"}, "No such file or directory"),
        ({"token": "valid-token", "as": "reader"}, "acts as another"),
        ({}, "takes the caller for anonymous"),
        ({"auth-provider": {"name": "oidc", "config": {"refresh-token": SECRET}}}, "could not renew its token"),
    ],
)
def test_a_user_who_cannot_log_in_is_told_why(kubeconfig, user, words):
    assert words in str(refusal(kubeconfig(user)))


def test_a_key_that_is_another_certificates_or_encrypted_is_a_failed_login(cluster, kubeconfig, tmp_path):
    run("openssl", "pkey", "-in", cluster.admin.key, "-aes128", "-passout", "pass:1234", "-out", tmp_path / "locked")
    for key in (cluster.other.key, tmp_path / "locked"):
        user = embedding(cluster.admin) | {"client-key-data": embedded(key)}
        assert "are not an unencrypted pair" in str(refusal(kubeconfig(user)))


def test_a_misindented_user_is_not_quoted(kubeconfig, tmp_path):
    path = kubeconfig({"token": SECRET})
    (tmp_path / "kubeconfig").write_text((tmp_path / "kubeconfig").read_text().replace("    token:", "  token:"))
    assert f"Expected key user in {path}" in str(refusal(path))


@pytest.mark.parametrize("release", ["34.1.0", "35.0.0", "36.0.0", "36.0.1"])
def test_a_broken_client_is_neither_installed_nor_used(kubeconfig, monkeypatch, release):
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    for lines in (project["dependencies"], (CHECKOUT / "requirements.txt").read_text().splitlines()):
        (allowed,) = (each.specifier for each in map(Requirement, lines) if each.name == "kubernetes")
        assert list(allowed.filter(["31.0.0", "33.1.0", release, "36.0.3"])) == ["31.0.0", "33.1.0", "36.0.3"]
    monkeypatch.setattr(kubernetes, "__version__", release)
    message = str(refusal(kubeconfig({"token": "valid-token"})))
    assert message.startswith(f"Release {release} of the Python package kubernetes")
    assert "pip install --upgrade" in message
