"""Runs an all-reduce over all visible GPUs, alone or with other nodes, checks its sums and times it.

This is a program of its own, started with `python -c`, so it imports nothing from the collection. Its arguments are
its deadline in seconds, the number of nodes, its own place among them and, for all but the first, the first one's ID.
"""

from __future__ import annotations

import ctypes
import signal
import sys
import zlib
from collections.abc import Iterator
from ctypes import POINTER, byref, c_char_p, c_float, c_int, c_size_t, c_uint, c_uint32, c_uint64, c_void_p
from typing import Any, NamedTuple

MIB = 1 << 20
# An A100 reaches 98% of its bandwidth at this size, and the smallest GPUs have room for two such buffers.
BYTES = 1024 * MIB
# Each block has another value, and of each one MiB is read back.
BLOCK = 16 * MIB
WARM_UPS, ROUNDS = 2, 8
WORD = 4
NCCL_UINT32, NCCL_SUM = 3, 0
# NCCL writes its own log to the same output.
SAYS = "gpufleet:"


class UniqueId(ctypes.Structure):
    # Not c_char, which would end at the first zero.
    _fields_ = (("internal", ctypes.c_ubyte * 128),)


CUDA_SIGNATURES: dict[str, list[Any]] = {
    "cuInit": [c_uint],
    "cuDeviceGetCount": [POINTER(c_int)],
    "cuDeviceGet": [POINTER(c_int), c_int],
    "cuDevicePrimaryCtxRetain": [POINTER(c_void_p), c_int],
    "cuCtxSetCurrent": [c_void_p],
    "cuCtxSynchronize": [],
    "cuMemAlloc_v2": [POINTER(c_uint64), c_size_t],
    "cuMemsetD32_v2": [c_uint64, c_uint, c_size_t],
    "cuMemcpyDtoH_v2": [c_void_p, c_uint64, c_size_t],
    "cuStreamCreate": [POINTER(c_void_p), c_uint],
    "cuStreamSynchronize": [c_void_p],
    "cuEventCreate": [POINTER(c_void_p), c_uint],
    "cuEventRecord": [c_void_p, c_void_p],
    # Drivers before 570 lack its _v2, and later ones keep both.
    "cuEventElapsedTime": [POINTER(c_float), c_void_p, c_void_p],
}
NCCL_SIGNATURES: dict[str, list[Any]] = {
    "ncclGetUniqueId": [POINTER(UniqueId)],
    "ncclCommInitRank": [POINTER(c_void_p), c_int, UniqueId, c_int],
    "ncclGroupStart": [],
    "ncclGroupEnd": [],
    "ncclAllReduce": [c_void_p, c_void_p, c_size_t, c_int, c_int, c_void_p, c_void_p],
    "ncclCommDestroy": [c_void_p],
    "ncclGetLastError": [c_void_p],
}


class Failure(Exception):
    """Its text is what the program says last."""


class Library:
    def __init__(self, title: str, file: str, signatures: dict[str, list[Any]]) -> None:
        self._title, self._signatures = title, signatures
        try:
            self._library = ctypes.CDLL(file)
        except OSError as error:
            raise Failure(f"no library: {error}") from None

    def call(self, name: str, *arguments: object) -> None:
        if status := self._function(name)(*arguments):
            raise Failure(f"{name} returned {self._title} error {status}{self._explanation()}")

    def _explanation(self) -> str:
        if "ncclGetLastError" not in self._signatures:
            return ""
        function = self._function("ncclGetLastError")
        function.restype = c_char_p
        text = " ".join((function(None) or b"").decode(errors="replace").split())
        return f" ({text})" if text else ""

    def _function(self, name: str) -> Any:
        try:
            function = getattr(self._library, name)
        except AttributeError as error:
            raise Failure(f"no library: {error}") from None
        function.argtypes = self._signatures[name]
        return function


class Rank(NamedTuple):
    """One GPU's part in the all-reduce."""

    number: int
    context: c_void_p
    stream: c_void_p
    start: c_void_p
    end: c_void_p
    sent: c_uint64
    received: c_uint64
    communicator: c_void_p


class AllReduce:
    def __init__(self, cuda: Library, nccl: Library, nodes: int, place: int, unique_id: UniqueId) -> None:
        self._cuda, self._nccl, self._id = cuda, nccl, unique_id
        # All nodes have the same, and each test another. So nothing that an earlier one left in memory can pass.
        self._seed = zlib.crc32(bytes(unique_id))
        count = c_int()
        cuda.call("cuInit", 0)
        cuda.call("cuDeviceGetCount", byref(count))
        self.size = nodes * count.value
        self._ranks = [self._set_up(gpu, place * count.value + gpu) for gpu in range(count.value)]

    def connect(self) -> None:
        self._nccl.call("ncclGroupStart")
        for rank in self._each_rank():
            self._nccl.call("ncclCommInitRank", byref(rank.communicator), self.size, self._id, rank.number)
        self._nccl.call("ncclGroupEnd")

    def seconds_of(self, rounds: int) -> float:
        """Return how long one all-reduce takes the slowest GPU, by its own clock."""
        for rank in self._each_rank():
            self._cuda.call("cuMemsetD32_v2", rank.received, 0, BYTES // WORD)
            self._cuda.call("cuCtxSynchronize")
        for rank in self._each_rank():
            self._cuda.call("cuEventRecord", rank.start, rank.stream)
        for _ in range(rounds):
            self._enqueue()
        for rank in self._each_rank():
            self._cuda.call("cuEventRecord", rank.end, rank.stream)
        longest, milliseconds = 0.0, c_float()
        for rank in self._each_rank():
            self._cuda.call("cuStreamSynchronize", rank.stream)
            self._cuda.call("cuEventElapsedTime", byref(milliseconds), rank.start, rank.end)
            longest = max(longest, milliseconds.value)
        return longest / 1000 / rounds

    def check_sums(self) -> None:
        sample, wrong = ctypes.create_string_buffer(MIB), set()
        for block in range(BYTES // BLOCK):
            total = c_uint32(sum(self._value(rank, block) for rank in range(self.size)))
            expected = bytes(total) * (MIB // WORD)
            for gpu, rank in enumerate(self._each_rank()):
                offset = block * BLOCK + (self._seed + gpu) % (BLOCK // MIB) * MIB
                self._cuda.call("cuMemcpyDtoH_v2", sample, rank.received.value + offset, MIB)
                if sample.raw != expected:
                    wrong.add(gpu)
        if wrong:
            raise Failure(f"wrong sums on GPU {', '.join(map(str, sorted(wrong)))}")

    def close(self) -> None:
        for rank in self._each_rank():
            self._nccl.call("ncclCommDestroy", rank.communicator)

    def _set_up(self, gpu: int, number: int) -> Rank:
        call, device = self._cuda.call, c_int()
        rank = Rank(number, c_void_p(), c_void_p(), c_void_p(), c_void_p(), c_uint64(), c_uint64(), c_void_p())
        call("cuDeviceGet", byref(device), gpu)
        call("cuDevicePrimaryCtxRetain", byref(rank.context), device)
        call("cuCtxSetCurrent", rank.context)
        call("cuStreamCreate", byref(rank.stream), 0)
        call("cuEventCreate", byref(rank.start), 0)
        call("cuEventCreate", byref(rank.end), 0)
        call("cuMemAlloc_v2", byref(rank.sent), BYTES)
        call("cuMemAlloc_v2", byref(rank.received), BYTES)
        for block in range(BYTES // BLOCK):
            call("cuMemsetD32_v2", rank.sent.value + block * BLOCK, self._value(number, block), BLOCK // WORD)
        return rank

    def _enqueue(self) -> None:
        self._nccl.call("ncclGroupStart")
        for rank in self._ranks:
            buffers = rank.sent.value, rank.received.value
            self._nccl.call(
                "ncclAllReduce", *buffers, BYTES // WORD, NCCL_UINT32, NCCL_SUM, rank.communicator, rank.stream
            )
        self._nccl.call("ncclGroupEnd")

    def _value(self, rank: int, block: int) -> int:
        return zlib.crc32(f"{rank} {block}".encode(), self._seed)

    def _each_rank(self) -> Iterator[Rank]:
        """Yield each with its context current. NCCL, too, takes that for the GPU that is meant."""
        for rank in self._ranks:
            self._cuda.call("cuCtxSetCurrent", rank.context)
            yield rank


def say(text: str) -> None:
    print(f"\n{SAYS} {text}", flush=True)


def run(nodes: int, place: int, given_id: str) -> None:
    nccl, unique_id = Library("NCCL", "libnccl.so.2", NCCL_SIGNATURES), UniqueId()
    if given_id:
        unique_id = UniqueId.from_buffer_copy(bytes.fromhex(given_id))
    else:
        nccl.call("ncclGetUniqueId", byref(unique_id))
        say(f"id {bytes(unique_id).hex()}")
    all_reduce = AllReduce(Library("CUDA", "libcuda.so.1", CUDA_SIGNATURES), nccl, nodes, place, unique_id)
    all_reduce.connect()
    all_reduce.seconds_of(WARM_UPS)
    seconds = all_reduce.seconds_of(ROUNDS)
    all_reduce.check_sums()
    all_reduce.close()
    say(f"done {all_reduce.size} {seconds}")


def main() -> None:
    deadline, nodes, place = map(int, sys.argv[1:4])
    signal.alarm(deadline)  # with no handler, this ends the process even inside a call that hangs
    try:
        run(nodes, place, "".join(sys.argv[4:]))
    except Failure as failure:
        say(f"failed {failure}")
        sys.exit(1)


if __name__ == "__main__":
    main()
