from tests import runtimes


def test_no_runtime_was_restarted(report):
    assert {node: runtimes.process(node) for node in report["hosts"]} == runtimes.recall("processes")
