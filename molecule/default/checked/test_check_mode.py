from tests import snapshots


def test_check_mode_changes_nothing():
    assert snapshots.take() == snapshots.saved()


def test_check_mode_reports_the_steps(report):
    host = report["hosts"]["debian13"]
    assert (report["ok"], host["status"], host["plan"]["disruption"]) == (True, "pending", "restart")
    assert {"packages", "load", "runtime", "label", "objects"} <= {step["action"] for step in host["plan"]["steps"]}
