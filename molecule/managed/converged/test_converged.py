import json

import pytest

from lab import client
from tests.harness import our_labels, packages, taints

GPU_CHECKS = {"driver", "health", "cuda", "workload", "metrics"}


@pytest.mark.parametrize(
    ("node", "passed"),
    [
        ("by-api", {*GPU_CHECKS, "fabric"}),
        ("by-ssh", {*GPU_CHECKS, "links"}),
        ("passthrough", {"vfio"}),
        ("vgpu", {"vgpu"}),
    ],
)
def test_each_node_runs_its_own_checks_and_is_opened(report, node, passed):
    checks = report["hosts"][node]["checks"]
    assert {name: check["status"] for name, check in checks.items() if check["on"]} == dict.fromkeys(passed, "pass")
    assert (checks["toolkit"]["status"], packages(node), taints(node)) == ("skip", {}, [])


def test_only_container_nodes_get_the_exporter():
    assert [our_labels(node) for node in ("by-api", "passthrough", "vgpu")] == [{"dcgm-exporter"}, set(), set()]


def test_auto_taint_has_left_its_marker():
    marker = client.get("node by-ssh")["metadata"]["annotations"]["gpufleet.stack/auto-taint"]
    assert json.loads(marker)["key"] == "gpufleet.stack/unproven"
