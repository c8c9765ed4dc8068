"""The check `links` and the odd node, on three like hosts with a switch board. The tests follow one another."""

import json
import re

import pytest

from lab import client
from lab.node.machine import uuid
from tests.harness import host_state, play, reboot, start_lab
from tests.rollouts import LEAN

NODES = ("gpu1", "gpu2", "gpu3")
PROOF = "/var/lib/gpufleet/proof.json"
STRICT = {"nvidia_validation_links_enabled": True}


def run(playbook, *options, **variables):
    return play(playbook, *options, **LEAN, nvidia_cluster_enabled=False, **variables)


def found(result, node):
    return {(each["code"], each["gpu"]) for each in result.host(node)["checks"]["links"]["findings"]}


def history(node):
    return client.ssh(node, "stat -c '%n %y' /run/gpufleet/* /var/lib/gpufleet/*")


@pytest.fixture(scope="module", autouse=True)
def first():
    start_lab(*(f"{node},kubelet=no,runtime=none" for node in NODES))
    return run("site").succeeded()


@pytest.fixture(autouse=True)
def repaired():
    yield
    for node in NODES:
        client.clear_faults(node)


def test_healthy_nodes_pass_with_their_unused_port(first):
    for node in NODES:
        links = first.host(node)["checks"]["links"]
        assert (links["status"], first.host(node)["oddities"]) == ("pass", []), links
        assert links["measurements"] == {"nvlinks": 144, "ports": 8, "ports_gbps": 3200}


def test_a_proof_of_an_earlier_release_stays_good_and_a_converged_site_writes_nothing():
    proof = json.loads(client.ssh("gpu1", f"cat {PROOF}"))
    del proof["checks"]["links"]
    client.ssh("gpu1", f"cat > {PROOF}; rm /run/gpufleet/links.json /var/lib/gpufleet/links.json", json.dumps(proof))
    assert run("plan", "--limit gpu1").outcome("gpu1") == ("ready", "proven")
    assert run("site", "--limit gpu1").succeeded().checks("gpu1")["links"] == "pass"

    before = host_state("gpu1"), history("gpu1")
    again = run("site", "--limit gpu1 -vvv").succeeded()
    assert re.findall(r"Using module file \S+/(\w+)\.py", again.output) == ["_survey_and_confirm"]
    assert (again.changed, host_state("gpu1"), history("gpu1")) == (0, *before)


def test_each_fault_warns_and_fails_only_when_asked_to():
    of_gpus = {"nvlink-down": "nvlink_down", "nvlinks-down": "nvlink_down", "replays": "pcie_replays"}
    of_gpus |= {"power-cap": "power_limit_lowered", "acs": "acs_redirect"}
    of_ports = {"port-down": "port_down", "port-missing": "port_missing", "port-slow": "port_slow"}
    of_ports |= {"port-flap": "port_flapping", "port-errors": "port_errors"}
    for node, faults in (("gpu1", of_gpus), ("gpu2", of_ports)):
        for gpu, fault in enumerate(faults):
            client.set_fault(node, fault, gpu)
    client.set_fault("gpu3", "old-firmware")

    warned = run("site").succeeded()
    assert [warned.checks(node)["links"] for node in NODES] == ["warn", "warn", "pass"]
    assert found(warned, "gpu1") == {(code, uuid(f"gpu1/{gpu}")) for gpu, code in enumerate(of_gpus.values())}
    assert found(warned, "gpu2") == {(code, "") for code in of_ports.values()}
    odd = [[each["what"] for each in warned.host(node)["oddities"]] for node in NODES]
    assert odd == [["NVLinks up"], ["ports up"], ["VBIOS", "firmware of adapter MT_0000000838"]]
    assert "gpu1: odd node: NVLinks up: 125, where 2 nodes with the same GPUs have 144" in warned.output

    failed = run("validate", **STRICT)
    assert failed.statuses == {"gpu1": "failed", "gpu2": "failed", "gpu3": "ready"}
    assert [found(failed, node) for node in NODES] == [found(warned, node) for node in NODES]


def test_our_own_power_limit_is_no_fault_and_a_reboot_forgets_no_port():
    tuning = {"nvidia_tuning_enabled": True, "nvidia_tuning_power_limit": 500}
    assert run("site", "--limit gpu3", **tuning, **STRICT).succeeded().checks("gpu3")["links"] == "pass"

    client.set_fault("gpu3", "port-missing", 2)
    reboot("gpu3")
    assert found(run("validate", "--limit gpu3"), "gpu3") == {("port_missing", "")}
    assert found(run("validate", "--limit gpu3", nvidia_validation_links_ignored=["mlx5_2"]), "gpu3") == set()


def test_uninstall_leaves_no_history():
    run("uninstall", "--limit gpu1", nvidia_uninstall_confirm=True).succeeded()
    assert client.ssh("gpu1", "find /run/gpufleet /var/lib/gpufleet -type f") == ""
