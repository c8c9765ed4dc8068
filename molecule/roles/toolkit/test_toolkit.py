from lab import client
from tests.harness import OLDER_580, our_labels, packages


def test_only_the_toolkit_is_added(report):
    assert report["hosts"]["gpu1"]["checks"]["toolkit"]["status"] == "pass"
    assert packages("gpu1")["nvidia-container-toolkit"] == "1.20.0-1"
    assert OLDER_580 in client.ssh("gpu1", "cat /var/run/cdi/nvidia.yaml")
    assert our_labels("gpu1") == set()
