from tests import snapshots


def test_a_second_run_changes_restarts_and_reloads_nothing():
    assert snapshots.take() == snapshots.saved()


def test_the_costly_checks_are_not_repeated(report):
    checks = report["hosts"]["debian13"]["checks"]
    assert {name for name, check in checks.items() if "proven earlier" in check["message"]} == {"cuda", "workload"}
