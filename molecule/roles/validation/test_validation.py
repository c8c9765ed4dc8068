from lab import client


def test_every_check_runs_and_the_gate_is_lifted(report):
    checks = report["hosts"]["gpu1"]["checks"].values()
    assert all(check["status"] == "pass" and "earlier" not in check["message"] for check in checks)
    assert "taints" not in client.get("node gpu1")["spec"]
