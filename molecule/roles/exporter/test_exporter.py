from lab import client
from tests.harness import NAMESPACE


def test_the_exporter_uses_the_standalone_engine(report):
    assert report["hosts"]["gpu1"]["checks"]["metrics"]["status"] == "pass"
    (pod,) = client.get(f"pods -n {NAMESPACE} -l app=nvidia-dcgm-exporter")
    assert {"name": "DCGM_REMOTE_HOSTENGINE_INFO", "value": "nvidia-dcgm:5555"} in pod["spec"]["containers"][0]["env"]


def test_a_part_of_the_proof_does_not_lift_the_gate():
    assert client.get("node gpu1")["spec"]["taints"]
