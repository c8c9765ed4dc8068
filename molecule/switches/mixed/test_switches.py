import pytest

from lab import client
from tests.harness import NEWEST_580, NEWEST_620, OFF_BY_DEFAULT, loaded_driver, our_labels, packages, ready_apps

PLUGIN, ENGINE, EXPORTER = "nvidia-dra-driver-kubelet-plugin", "nvidia-dcgm", "nvidia-dcgm-exporter"


@pytest.mark.parametrize(
    ("node", "skipped"),
    [
        ("no-driver", set()),  # these checks are about the GPUs, whoever installed the driver
        ("no-toolkit", {"toolkit"}),
        ("no-dra", {"dra", "workload"}),
        ("no-exporter", {"metrics"}),
        ("no-validation", {"driver", "health", "cuda", "next_boot", "links", "toolkit", "dra", "workload", "metrics"}),
        ("no-cluster", {"dra", "workload", "metrics"}),
    ],
)
def test_only_the_components_checks_are_skipped(report, node, skipped):
    host = report["hosts"][node]
    assert host["status"] == "ready"
    not_passed = {name for name, check in host["checks"].items() if check["status"] != "pass"}
    assert not_passed == skipped | OFF_BY_DEFAULT | {"fabric"}
    assert all(host["checks"][name]["status"] == "skip" for name in skipped)


def test_driver_off_leaves_someone_elses_driver_alone():
    assert loaded_driver("no-driver") == NEWEST_620
    ours = client.ssh("no-driver", "find /etc /var/lib/gpufleet -name '*gpufleet*' -type f -o -name 'nvidia_*.json'")
    assert ours
    assert all("toolkit" in path or "cdi" in path for path in ours.split())


def test_toolkit_off_leaves_packages_and_runtime_alone():
    assert not [name for name in packages("no-toolkit") if "container" in name]
    assert "nvidia" not in client.ssh("no-toolkit", "cat /etc/containerd/config.toml")
    assert ready_apps("no-toolkit") == {PLUGIN, EXPORTER}


def test_dra_off_publishes_nothing_and_the_exporter_still_runs():
    assert (our_labels("no-dra"), ready_apps("no-dra")) == ({"dcgm-exporter"}, {EXPORTER})
    assert client.get("resourceslices --field-selector spec.nodeName=no-dra") == []


def test_exporter_off_and_dcgm_on():
    assert (our_labels("no-exporter"), ready_apps("no-exporter")) == ({"dra", "dcgm"}, {PLUGIN, ENGINE})


def test_validation_off_converges_and_records_no_proof():
    assert our_labels("no-validation") == {"dra", "dcgm-exporter"}
    assert not client.succeeds("no-validation", "test -e /var/lib/gpufleet/proof.json")


def test_cluster_off_gives_the_host_half():
    assert loaded_driver("no-cluster") == NEWEST_580
    assert "nvidia-container-toolkit" in packages("no-cluster")
    assert (our_labels("no-cluster"), ready_apps("no-cluster")) == (set(), set())
