"""Debian's own NVIDIA packages and a real DKMS build. The archive moves, so this is not part of `make test`."""

from lab import client
from tests.harness import loaded_driver, packages, play, start_lab

# The open module of Debian 12 builds on this kernel.
KERNEL = "6.1.0-50-amd64"
BAKING = {"nvidia_driver_source": "distribution", "nvidia_driver_activate": False, "nvidia_toolkit_enabled": False}


def install_kernel(node, package):
    # A small initramfs is quicker to build, and the node never boots this kernel.
    client.ssh(node, "mkdir -p /etc/initramfs-tools/conf.d; echo MODULES=list > /etc/initramfs-tools/conf.d/small")
    client.ssh(node, f"apt-get update -q && apt-get install -qy --no-install-recommends {package}")


def test_the_role_installs_debians_packages_and_dkms_builds_the_module():
    start_lab("image,os=debian12,archive=real,kubelet=no,count=1")
    install_kernel("image", f"linux-image-{KERNEL}")

    run = play("site", **BAKING).succeeded()

    assert run.statuses == {"image": "ready"}
    installed = packages("image")
    version = installed["nvidia-open-kernel-dkms"].partition("-")[0]
    # The security archive has a newer version of everything but the open module, so apt alone cannot install it.
    assert version not in client.ssh("image", "apt-cache madison libcuda1").splitlines()[0]
    assert {installed[name].partition("-")[0] for name in ("libcuda1", "libnvidia-ml1", "nvidia-smi")} == {version}
    assert f"{version}, {KERNEL}, x86_64: installed" in client.ssh("image", "dkms status")
    assert client.ssh("image", f"modinfo -k {KERNEL} -F version nvidia-current-open") == version
    assert loaded_driver("image") == ""
    assert client.ssh("image", "systemctl is-enabled nvidia-persistenced") == "enabled"
    upgrades = client.ssh("image", "apt-get --simulate dist-upgrade")
    assert not [line for line in upgrades.splitlines() if line.startswith("Inst") and "nvidia" in line]
    assert play("site", **BAKING).succeeded().changed == 0


def test_a_driver_that_does_not_build_on_the_kernel_is_rolled_back_and_explained():
    start_lab("image,os=debian13,archive=real,kubelet=no,count=1")
    install_kernel("image", "linux-image-amd64")

    run = play("site", **BAKING)

    assert run.outcome("image") == ("failed", "rolled_back"), run.output
    assert any("pci_resize_resource" in line for line in run.host("image")["build_log"])
    assert "pci_resize_resource" in run.output
    assert packages("image") == {}
    assert client.ssh("image", "dpkg --audit; find /etc /var/lib/gpufleet -type f -path '*gpufleet*'") == ""
