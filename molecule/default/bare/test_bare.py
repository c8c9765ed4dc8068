from lab import client
from tests import snapshots
from tests.harness import GATE, loaded_driver, packages


def test_the_nodes_start_bare():
    assert (packages("debian13"), loaded_driver("debian13")) == ({}, "")
    client.kubectl(f"taint node debian13 {GATE} example.com/theirs=1:PreferNoSchedule")
    snapshots.save()
