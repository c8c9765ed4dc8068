from functools import partial

import pytest

from lab import client
from tests.harness import play, taints

STATUS = "/run/nvidia/validations"


@pytest.fixture
def run(request):
    def playing(playbook, limit, **variables):
        return play(playbook, f"-i {request.path.parents[1]}/inventory.yml --limit {limit}", **variables)

    return playing


def test_a_fault_is_found_from_a_pod_and_only_site_lifts_the_quarantine(run):
    client.set_fault("by-api", "ecc", gpu=1)
    client.ssh("passthrough", "rm /sys/bus/pci/devices/*/driver")
    client.kubectl("label node vgpu nvidia.com/gpu.workload.config=vm")
    result = run("validate", "by-api,passthrough,vgpu", nvidia_validation_quarantine=True, nvidia_workload_type="auto")
    assert list(result.failures("by-api")) == ["health"]
    assert "GPU 1: uncorrected ECC errors" in result.failures("by-api")["health"]
    assert list(result.failures("passthrough")) == ["vfio"]
    assert result.outcome("vgpu") == ("blocked", "bad_workload_type")
    client.clear_faults("by-api")
    assert run("validate", "by-api").outcome("by-api") == ("deferred", "quarantined")
    assert taints("by-api") == ["gpufleet.stack/failed"]
    run("site", "by-api").succeeded()
    assert taints("by-api") == []


def test_it_waits_for_someone_elses_driver_and_keeps_status_files_of_its_own(run):
    smi = "/home/kubernetes/bin/nvidia/bin/nvidia-smi"
    client.ssh("by-ssh", f"mv {smi} /root; mkdir -p {STATUS}; echo theirs > {STATUS}/cuda-ready")
    bring_it = {"Waiting (": partial(client.ssh, "by-ssh", f"cp -p /root/nvidia-smi {smi}")}
    run("validate", "by-ssh", when_shown=bring_it, nvidia_validation_status_dir=STATUS).succeeded()
    assert client.ssh("by-ssh", f"ls {STATUS}").split() == [
        f"{name}-ready" for name in ("cuda", "driver", "health", "links", "metrics", "workload")
    ]

    client.ssh("by-ssh", f"rm {smi}")
    result = run("validate", "by-ssh", nvidia_validation_status_dir=STATUS, nvidia_validation_timeout=1)
    assert "(waited 1 s for nvidia-smi under /home/kubernetes/bin/nvidia)" in result.failures("by-ssh")["driver"]
    assert client.ssh("by-ssh", f"grep -r . {STATUS}") == f"{STATUS}/cuda-ready:theirs"


def test_it_says_what_it_waited_for_in_vain(run):
    variables = {"nvidia_validation_wait_for_files": "/run/late", "nvidia_validation_version": "unpublished"}
    result = run("validate", "by-api,by-ssh", nvidia_validation_timeout=3, **variables)
    assert (result.outcome("by-ssh"), result.host("by-ssh")["message"]) == (
        ("failed", "wait_timed_out"),
        "waited 3 s for /run/late",
    )
    assert "ImagePullBackOff" in result.failures("by-api")["driver"]
    client.kubectl("wait --for delete pods -A -l gpufleet.stack/component=validation")
