from lab import client
from tests.harness import offered, start_gke_plugin


def test_the_nodes_come_with_a_stack():
    client.ssh("by-ssh", "printf 'ID=cos\\nVERSION_ID=121\\n' > /usr/lib/os-release")
    client.kubectl("label node passthrough nvidia.com/gpu.workload.config=vm-passthrough")
    start_gke_plugin("by-api", "by-ssh")
    assert offered("by-api") == {"nvidia.com/gpu": 2}
    assert not client.succeeds("by-ssh", "command -v nvidia-smi")
