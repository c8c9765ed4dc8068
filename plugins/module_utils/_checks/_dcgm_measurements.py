"""Reads the figures that DCGM's tests give as sentences. The wording is from nvvs/plugin_src of NVIDIA/DCGM 4.6.0."""

from __future__ import annotations

import re
from collections.abc import Sequence

from . import _results

NUMBER = r"([0-9]{1,9}(?:\.[0-9]+)?)"
# By measurement, the test that has it and its sentence. Version 3 spells the tests with capitals and spaces.
SENTENCES = {
    "compute_gflops": ("diagnostic", rf"calculated at approximately {NUMBER} gigaflops"),
    "stress_gflops": ("targeted_stress", rf"relative stress level:?\s+{NUMBER}"),
    "pcie_to_gpu_gb_s": ("pcie", rf"Host to GPU bandwidth:\s+{NUMBER} GB/s"),
    "pcie_from_gpu_gb_s": ("pcie", rf"GPU to Host bandwidth:\s+{NUMBER} GB/s"),
    "pcie_both_ways_gb_s": ("pcie", rf"bidirectional bandwidth:\s+{NUMBER} GB/s"),
    "power_watts": ("targeted_power", rf"average power usage:\s+{NUMBER} W"),
}


def added_to(result: _results.CheckResult, info: Sequence[tuple[str, str, str]]) -> _results.CheckResult:
    """Each entry of `info` has a test, the GPU whose result it is, and what DCGM has said."""
    for name, (wanted_test, sentence) in SENTENCES.items():
        by_gpu: dict[int, float] = {}
        for test, entity, text in info:
            if test.lower().replace(" ", "_") != wanted_test:
                continue
            for named, value in re.findall(rf"(?:GPU ([0-9]+) (?:max power: \S+ W )?)?{sentence}", text):
                # Version 3 has one result for several GPUs, and names the GPU in each sentence.
                number = named or entity.removeprefix("GPU ")
                if number.isdecimal():
                    by_gpu[int(number)] = float(value)
        result = _results.measured_by_gpu(result, name, by_gpu, worst=min)
    return result
