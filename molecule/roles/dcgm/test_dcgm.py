from lab.shell import wait_for
from tests.harness import our_labels, ready_apps


def test_only_the_engine_is_added():
    assert our_labels("gpu1") == {"dra", "dcgm"}
    wait_for("the engine's pod", lambda: "nvidia-dcgm" in ready_apps("gpu1"), 30)
