import json

import pytest

from lab import client
from tests import runtimes


def test_every_runtime_has_loaded_our_settings(report):
    assert {host["checks"]["toolkit"]["status"] for host in report["hosts"].values()} == {"pass"}
    runtimes.remember("processes", {node: runtimes.process(node) for node in report["hosts"]})


@pytest.mark.parametrize("node", runtimes.REAL)
def test_the_running_container_survives(node):
    assert runtimes.container(node) == runtimes.recall("containers")[node]


@pytest.mark.parametrize("node", ["one", "two"])
def test_the_nvidia_runtime_has_runcs_options_and_is_not_the_default(node):
    dump = client.ssh(node, "containerd config dump").replace("'", '"')
    assert dump.count("SystemdCgroup = true") == 2
    assert all(
        line in dump for line in ("enable_cdi = true", 'default_runtime_name = "runc"', "nvidia-container-runtime")
    )


def test_a_link_stays_a_link_and_its_file_keeps_owner_and_mode():
    assert client.ssh("one", "test -L /etc/containerd/config.toml && stat -c '%U %a' /srv/*.toml") == "admin 640"


def test_docker_keeps_its_other_features_and_its_containerd_is_left_alone():
    assert json.loads(client.ssh("docker", "cat /etc/docker/daemon.json"))["features"] == {
        "buildkit": True,
        "cdi": True,
    }
    assert client.ssh("docker", "cat /etc/containerd/config.toml") == 'disabled_plugins = ["cri"]'
    assert client.succeeds("docker", "docker run --rm --network host --runtime nvidia job /usr/bin/sleep 0")


def test_there_is_one_cdi_spec_and_the_devices_have_their_links():
    assert client.ssh("docker", "ls /etc/cdi/*.yaml /run/cdi/*.yaml 2>/dev/null || true") == "/run/cdi/nvidia.yaml"
    assert client.ssh("docker", "realpath /dev/char/195:0") == "/dev/nvidia0"


def test_k3s_adds_the_runtime_itself_and_the_containerd_beside_it_is_left_alone():
    assert "default_runtime_name = 'nvidia'" in client.ssh("k3s", "cat /var/lib/rancher/k3s/agent/etc/containerd/*")
    assert "nvidia" not in client.ssh("k3s", "cat /etc/containerd/config.toml")


def test_an_old_toolkit_gets_a_warning_with_its_cve(report):
    assert report["hosts"]["microk8s"]["notes"] == ["toolkit 1.17.8 is open to CVE-2026-24260; use 1.19.1 or newer"]
