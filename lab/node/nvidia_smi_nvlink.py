"""nvidia-smi nvlink -s.

The A100 is as in the recordings of leptonai/gpud and Azure/azurehpc-health-checks, and MIG mode as in one of
utkuozdemir/nvidia_gpu_exporter. The rest is as users have published it: the V100 and an inactive link in
Azure/azhpc-diagnostics issue 73, the H100 in bottlerocket-os/bottlerocket pull request 4418, and the GB200 in
NVIDIA/k8s-test-infra issue 371. The B200 is from no recording.
"""

from lab.node import machine, mig

# By architecture, the number of links and the speed of each in GB/s.
LINKS = {"Volta": (6, "25.781"), "Ampere": (12, "25"), "Hopper": (18, "26.562"), "Blackwell": (18, "53.125")}
BROKEN_LINK = 3


def status() -> None:
    for index, gpu in enumerate(machine.visible_gpus()):
        print(f"GPU {index}: {gpu.model.product} (UUID: {gpu.uuid})")
        print("\n".join(_lines(gpu)))


def _lines(gpu: machine.Gpu) -> list[str]:
    if gpu.model.architecture not in LINKS:
        return ["Device does not have or support Nvlink"]
    if mig.is_enabled(gpu):
        return ["Nvlink queries are not supported for Devices in MIG mode"]
    if len(machine.gpus()) == 1 or machine.fault("nvlinks-down") == gpu.minor:
        return ["NVML: Unable to retrieve NVLink information as all links are inActive"]
    count, speed = LINKS[gpu.model.architecture]
    states = [f"{speed} GB/s"] * count
    if machine.fault("nvlink-down") == gpu.minor:
        states[BROKEN_LINK] = "<inactive>"
    return [f"\t Link {number}: {state}" for number, state in enumerate(states)]
