"""dcgmi diag, after NVIDIA/DCGM 4.6.0.

The suites are those of nvvs/src/NvidiaValidationSuite.cpp, the JSON is that of dcgmi/Diag.cpp, and the sentences are
those of nvvs/plugin_src. As there, a signal stops the tests, and a dcgmi that is killed outright leaves them running.
"""

import json
import os
import random
import signal
import socket
import sys
import time

from lab.node import kernel, load, machine, mig
from lab.node.dcgm import ENGINE

NO_ENGINE, TEST_FAILED, STOPPED, BAD_ARGUMENTS = 235, 226, 190, 254
SECONDS_OF_LOAD = 1.5
# By test, its category and the first level that has it.
TESTS = {
    "software": ("Deployment", 1),
    "memory": ("Hardware", 2),
    "diagnostic": ("Hardware", 3),
    "pcie": ("Integration", 2),
    "targeted_stress": ("Stress", 3),
    "targeted_power": ("Stress", 3),
}


def main() -> int:
    if sys.argv[1:3] != ["diag", "-r"] or "-j" not in sys.argv:
        return BAD_ARGUMENTS
    try:
        socket.create_connection(ENGINE).close()
    except OSError:
        print("Error: unable to establish a connection to the specified host: localhost")
        return NO_ENGINE
    gpus, level = machine.visible_gpus(), int(sys.argv[3])
    if refusal := _mig_refusal(gpus):
        print(json.dumps({"DCGM Diagnostic": {"version": "4.6.0", "runtime_error": f"Error: {refusal}"}}))
        return TEST_FAILED
    if level >= 3:
        _stress(gpus)
    categories: dict[str, list[dict[str, object]]] = {}
    for name, (category, first_level) in TESTS.items():
        if level >= first_level:
            results = [_result(name, gpu, fails=name == ("memory" if level > 1 else "software")) for gpu in gpus]
            status = "Fail" if any(each["status"] == "Fail" for each in results) else "Pass"
            categories.setdefault(category, []).append(
                {"name": name, "results": results, "test_summary": {"status": status}}
            )
    listed = [{"category": category, "tests": tests} for category, tests in categories.items()]
    print(json.dumps({"DCGM Diagnostic": {"test_categories": listed}}))
    return 0 if machine.fault("diag") is None else TEST_FAILED


def _stress(gpus: list[machine.Gpu]) -> None:
    """The tests run in a process of their own, which in real life is a child of the host engine."""
    tests = os.fork()
    if not tests:
        os.setsid()
        os.closerange(0, 3)
        for name in ("nvidia-uvm", *(f"nvidia{gpu.minor}" for gpu in gpus)):
            kernel.create_device(name)
            os.open(f"/dev/{name}", os.O_RDWR)
        load.begin()
        time.sleep(SECONDS_OF_LOAD)
        while machine.fault("diag-long") is not None:
            time.sleep(0.2)
        os._exit(0)
    for each in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM):
        signal.signal(each, lambda *_: os.kill(tests, signal.SIGKILL))
    if os.waitpid(tests, 0)[1]:
        sys.exit(STOPPED)


def _result(test: str, gpu: machine.Gpu, *, fails: bool) -> dict[str, object]:
    result: dict[str, object] = {"entity_group": "GPU", "entity_group_id": 1, "entity_id": gpu.minor, "status": "Pass"}
    if fails and machine.fault("diag") == gpu.minor:
        warning = {"warning": "memory mismatch", "error_id": 33, "error_severity": 2}
        return result | {"status": "Fail", "warnings": [warning]}
    return result | ({"info": info} if (info := _info(test, gpu)) else {})


def _info(test: str, gpu: machine.Gpu) -> list[str]:
    def about(value: float) -> float:
        return value * random.uniform(0.98, 1.02)

    is_slow_branch = str(machine.fault("slow-branch")) == kernel.initialize_nvml().partition(".")[0]
    speed = load.speed(gpu) * (0.8 if is_slow_branch else 1)
    return {
        "memory": [f"Allocated {int(gpu.model.memory_mib * 0.984) << 20} bytes (98.4%)"],
        "diagnostic": [
            f"GPU {gpu.minor} calculated at approximately {about(39000 * speed):.2f} gigaflops during this test"
        ],
        "pcie": [
            f"GPU to Host bandwidth:\t\t{about(54):.2f} GB/s",
            f"Host to GPU bandwidth:\t\t{about(55):.2f} GB/s",
            f"bidirectional bandwidth:\t{about(101):.2f} GB/s",
            f"GPU to Host latency:\t\t{about(2.1):.3f} us",
            f"Host to GPU latency:\t\t{about(2.5):.3f} us",
            f"bidirectional latency:\t\t{about(3.8):.3f} us",
        ],
        "targeted_stress": [f"GPU {gpu.minor} relative stress level\t{about(29250 * min(speed / 0.75, 1)):.0f}"],
        "targeted_power": [f"GPU {gpu.minor} max power: {about(690):.1f} W average power usage: {about(660):.1f} W"],
    }.get(test, [])


def _mig_refusal(gpus: list[machine.Gpu]) -> str:
    """The rules of BuildCommonGpusList, in nvvs/src/NvidiaValidationSuite.cpp of NVIDIA/DCGM 4.6.0."""
    for gpu in filter(mig.is_enabled, gpus):
        instances = mig.instances(gpu)
        if any(not each.profile.startswith("7g.") for each in instances):
            return f"GPU {gpu.minor}'s MIG configuration is incompatible with the diagnostic"
        if len(gpus) > 1:
            return "Cannot run diagnostic: CUDA does not support enumerating GPUs with MIG mode enabled"
        if not any(each.usable for each in instances):
            return "Cannot run diagnostic: MIG is enabled, but no compute instances are configured."
    return ""
