"""The all-reduce against NVIDIA's own libnccl and nccl.h, as far as it goes without a GPU."""

import ctypes
import re
import subprocess
import sys
from pathlib import Path

import pytest

from ansible_collections.gpufleet.stack.plugins.module_utils._checks import _nccl, _nccl_program
from ansible_collections.gpufleet.stack.plugins.module_utils._system import _process
from lab import layout
from lab.shell import cached, run
from tests import headers

WHEEL = "nvidia-nccl-cu12==2.32.7"
# All that nccl.h needs of the CUDA toolkit, so that the test needs none.
CUDA_RUNTIME = "typedef struct CUstream_st *cudaStream_t;\n"
CALLS = """
import sys
from ctypes import byref, c_void_p
sys.path.insert(0, sys.argv[1])
from _nccl_program import *
nccl, unique_id = Library("NCCL", "libnccl.so.2", NCCL_SIGNATURES), UniqueId()
nccl.call("ncclGetUniqueId", byref(unique_id))
nccl.call("ncclGroupStart")
nccl.call("ncclGroupEnd")
nccl.call("ncclCommDestroy", None)
for call in (
    ("ncclGroupEnd",),
    ("ncclAllReduce", None, None, 1, NCCL_UINT32, NCCL_SUM, None, None),
    ("ncclCommInitRank", byref(c_void_p()), 1, unique_id, 0),
):
    try:
        nccl.call(*call)
    except Failure as failure:
        print(failure)
"""


@pytest.fixture(scope="module")
def nccl():
    def install(directory):
        uv = Path(sys.executable).with_name("uv")
        run(uv, "pip", "install", "--quiet", "--no-deps", "--python", sys.executable, "--target", directory, WHEEL)

    return cached(layout.CACHE / WHEEL.replace("==", "-"), install) / "nvidia/nccl"


@pytest.fixture(scope="module")
def declarations(nccl):
    text = re.sub(r"#\s*include <cuda\w*\.h>", "", (nccl / "include/nccl.h").read_text())
    return run("cpp", "-P", stdin=CUDA_RUNTIME + text)


@pytest.fixture
def environment(nccl):
    return {"LD_LIBRARY_PATH": str(nccl / "lib"), "NCCL_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}


@pytest.mark.parametrize("name", _nccl_program.NCCL_SIGNATURES)
def test_the_signature_agrees_with_the_header(declarations, name):
    expected = headers.signature(declarations, name, ncclUniqueId=_nccl_program.UniqueId)
    assert _nccl_program.NCCL_SIGNATURES[name] == expected


def test_the_constants_agree_with_the_header(declarations):
    assert f"struct {{ char internal[{ctypes.sizeof(_nccl_program.UniqueId)}]; }} ncclUniqueId;" in declarations
    assert re.search(rf"ncclUint32 = {_nccl_program.NCCL_UINT32},", declarations)
    assert re.search(rf"ncclSum = {_nccl_program.NCCL_SUM},", declarations)


def test_the_real_library_takes_each_call(environment):
    directory = Path(_nccl_program.__file__).parent
    done = subprocess.run(
        [sys.executable, "-B", "-c", CALLS, directory], env=environment, capture_output=True, text=True, check=True
    )
    group, all_reduce, rank = done.stdout.splitlines()
    assert group.startswith("ncclGroupEnd returned NCCL error 5 (ncclGroupEnd: not in a group call")
    assert re.match(r"ncclAllReduce returned NCCL error 4 \(.*comm.*NULL", all_reduce)
    assert rank.startswith("ncclCommInitRank returned NCCL error 1 (Cuda failure")


def test_the_program_gets_an_id_and_blames_no_hardware_for_the_lack_of_a_gpu(environment):
    done = _process.run(_nccl.command(30, nodes=2, place=0), 60, environment)
    assert len(_nccl.said(done.stdout, "id")) == 256
    assert _nccl.verdict(done, 30, is_alone=False)["findings"][0]["code"] == _nccl.UNUSABLE


def test_an_interface_that_is_not_there_blames_no_hardware(environment):
    done = _process.run(_nccl.command(30, nodes=1, place=0), 60, environment | {"NCCL_SOCKET_IFNAME": "none0"})
    result = _nccl.verdict(done, 30, is_alone=True)
    assert (result["findings"][0]["code"], "no socket interface found" in result["message"]) == (_nccl.UNUSABLE, True)
