"""The simulated kubelet does what test_vm.py sees the real one do."""

import pytest

from lab import client
from tests.harness import play, start_lab
from tests.rollouts import cordoned, deploy

WITHOUT_EXPORTER = {"nvidia_dcgm_exporter_enabled": False}


@pytest.fixture(scope="module", autouse=True)
def _lab():
    start_lab("gpu1,count=1")
    play("site", **WITHOUT_EXPORTER).succeeded()


def test_a_pod_with_a_generated_claim_can_be_deleted_in_the_foreground():
    deploy("serve", 1, ["gpu1"])

    client.kubectl("delete deployment serve --cascade=foreground --timeout=60s")

    assert client.get("pods,resourceclaims") == []


def test_once_dra_is_removed_the_node_opens_with_nothing_on_offer():
    play("site", nvidia_dra_enabled=True, nvidia_dra_state="absent", **WITHOUT_EXPORTER).succeeded()

    assert (client.get("resourceslices"), cordoned()) == ([], set())
