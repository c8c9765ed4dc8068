from lab import client
from tests.harness import our_labels


def test_the_cluster_is_untouched():
    assert client.get("namespaces,clusterroles,deviceclasses -l app.kubernetes.io/managed-by=gpufleet") == []
    assert client.get("daemonsets,deployments,customresourcedefinitions --all-namespaces") == []
    assert our_labels("no-exporter") == set()


def test_the_cluster_checks_are_skipped(report):
    for host in report["hosts"].values():
        assert host["status"] == "ready"
        assert {host["checks"][name]["status"] for name in ("dra", "workload", "metrics")} == {"skip"}
