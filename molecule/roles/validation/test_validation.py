from lab import client
from tests.harness import OFF_BY_DEFAULT


def test_every_check_runs_and_the_gate_is_lifted(report):
    checks = [check for name, check in report["hosts"]["gpu1"]["checks"].items() if name not in OFF_BY_DEFAULT]
    assert all(check["status"] == "pass" and "earlier" not in check["message"] for check in checks)
    assert "taints" not in client.get("node gpu1")["spec"]
