from tests.harness import ready_apps


def test_only_the_dra_driver_is_added(report):
    assert report["hosts"]["gpu1"]["checks"]["workload"]["status"] == "pass"
    assert ready_apps("gpu1") == {"nvidia-dra-driver-kubelet-plugin"}
