"""The kernel and its calls against the CUDA toolkit, since no test here has a GPU to run them on."""

import os
import re
import shutil
from pathlib import Path

import pytest

from ansible_collections.gpufleet.stack.plugins.module_utils._checks import _cuda_kernel, _nccl_program
from lab.shell import run
from tests import headers

TOOLKITS = [Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")), *Path("/usr/local").glob("cuda-*"), Path("/usr")]
PTXAS = shutil.which("ptxas") or shutil.which("ptxas", path=":".join(str(root / "bin") for root in TOOLKITS))
HEADER = next((path for root in TOOLKITS if (path := root / "include/cuda.h").exists()), None)


@pytest.mark.skipif(not PTXAS, reason="needs ptxas from the CUDA toolkit")
def test_the_kernel_assembles_for_every_target_from_turing_on(tmp_path):
    known = re.findall(r"'(sm_(\d+)[a-z]?)'", run(PTXAS, "--help"))
    targets = sorted({target for target, number in known if int(number) >= 75})
    assert "sm_75" in targets
    (tmp_path / "kernel.ptx").write_text(_cuda_kernel.PTX)
    for target in targets:
        run(PTXAS, "--warning-as-error", f"-arch={target}", "kernel.ptx", "-o", target, cwd=tmp_path)
        assert b".text.fill" in (tmp_path / target).read_bytes(), target


@pytest.fixture(scope="module")
def declarations():
    """cuda.h as a compiler sees it, with its macros having renamed cuMemAlloc to cuMemAlloc_v2."""
    if not HEADER or not shutil.which("cpp"):
        pytest.skip("needs cuda.h from the CUDA toolkit, and cpp")
    return run("cpp", "-P", HEADER)


@pytest.mark.parametrize("name", _cuda_kernel.SIGNATURES)
def test_the_signature_agrees_with_the_header(declarations, name):
    assert _cuda_kernel.SIGNATURES[name] == headers.signature(declarations, name)


@pytest.mark.parametrize("name", _nccl_program.CUDA_SIGNATURES)
def test_the_signature_of_the_all_reduce_agrees_with_the_header(declarations, name):
    declared = f"{name}_v2" if name == "cuEventElapsedTime" and f"{name}_v2" in declarations else name
    assert _nccl_program.CUDA_SIGNATURES[name] == headers.signature(declarations, declared)
