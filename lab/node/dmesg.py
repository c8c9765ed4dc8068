"""dmesg: a container may not read the kernel's log."""

from lab.node import kernel, machine


def main() -> int:
    print("[    0.000000] Linux version (lab)")
    if version := kernel.loaded_version():
        print(f"[    9.000000] NVRM: loading NVIDIA UNIX Kernel Module  {version}")
    if (gpu := machine.fault("xid")) is not None:
        address = machine.pci_address(gpu).removesuffix(".0")
        print(f"[   60.000000] NVRM: Xid (PCI:{address}): 119, pid=1, name=systemd, Timeout waiting for RPC from GSP!")
    return 0
