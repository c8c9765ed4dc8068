"""Hosts without Kubernetes that are not bare, or take the driver from the distribution."""

import pytest

from lab import client
from tests.harness import NEWEST_595, OLDER_580, host_state, install_by_hand, loaded_driver, packages, play, start_lab

HOSTS = {"archive": {"nvidia_driver_source": "distribution"}, "image": {"nvidia_driver_activate": False}}


def site(*options, **variables):
    return play("site", *options, hosts=HOSTS, nvidia_cluster_enabled=False, **variables)


@pytest.fixture(scope="module", autouse=True)
def lab():
    start_lab(*(f"{node},kubelet=no,count=1" for node in ("theirs", "archive,os=ubuntu2404", "image")))
    install_by_hand("theirs", "nvidia-kernel-open-dkms")
    install_by_hand("theirs", "nvidia-driver-cuda", "nvidia-container-toolkit")


def test_what_we_did_not_install_is_a_blocker_with_both_ways_out():
    before = host_state("theirs")
    run = site("--limit theirs")
    assert run.outcome("theirs") == ("blocked", "not_ours")
    for blocker, role in zip(run.host("theirs")["plan"]["blockers"], ("nvidia_driver", "nvidia_toolkit"), strict=True):
        assert f"{role}_adopt: true" in blocker["fix"]
        assert f"{role}_enabled: false" in blocker["fix"]
    assert host_state("theirs") == before


def test_adoption_keeps_the_packages_and_a_running_job():
    client.ssh("theirs", "systemd-run --unit=job bash -c 'exec sleep 600 3</dev/nvidiactl'")
    before = packages("theirs")
    site("--limit theirs", nvidia_driver_adopt=True, nvidia_toolkit_adopt=True).succeeded()
    assert (packages("theirs"), loaded_driver("theirs")) == (before, NEWEST_595)
    client.ssh("theirs", "systemctl is-active job && systemctl stop job")
    assert site("--limit theirs").succeeded().changed == 0


def test_an_adopted_driver_changes_through_the_source_that_the_host_had():
    site("--limit theirs", nvidia_driver_version=OLDER_580, nvidia_driver_flavor="proprietary").succeeded()
    assert loaded_driver("theirs") == OLDER_580
    assert packages("theirs")["nvidia-kernel-dkms"] == f"{OLDER_580}-1"
    assert client.ssh("theirs", "ls /etc/apt/sources.list.d").split() == ["cuda.list", "debian.sources", "toolkit.list"]


def test_the_distributions_archive_and_a_baked_image():
    assert site("--limit archive,image").succeeded().statuses == {"archive": "ready", "image": "ready"}
    assert packages("archive")["nvidia-dkms-580-server-open"] == f"{OLDER_580}-0ubuntu0.24.04.1"
    assert loaded_driver("archive") == OLDER_580
    assert client.succeeds("image", "modinfo nvidia && systemctl is-enabled nvidia-persistenced")
    assert loaded_driver("image") == ""
    assert site("--limit archive,image").succeeded().changed == 0
