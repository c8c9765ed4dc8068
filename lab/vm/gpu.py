"""The far end of qemu's x-pci-proxy-dev: enough of an H100 for nvidia.ko to load. Its firmware never answers."""

import socket
import struct

HEADER = struct.Struct("<i4xQ")
SYNC_MEMORY, REPLY, CONFIG_WRITE, CONFIG_READ, BAR_WRITE, BAR_READ, SET_INTERRUPT = range(7)

COMMAND, INTERRUPT_LINE, INTERRUPT_PIN, BARS = 0x04, 0x3C, 0x3D, (0x10, 0x14, 0x18)
BAR_SIZE = 16 << 20
# The two registers from which drivers read the chip: GH100.
REGISTERS = {0x000: 0x180000A1, 0xA00: 0x180A1000}


class Gpu:
    def __init__(self) -> None:
        self.config, self.writable = bytearray(4096), bytearray(4096)
        struct.pack_into("<HH4xI", self.config, 0, 0x10DE, 0x2330, 0x030200A1)
        self.config[INTERRUPT_PIN] = 1
        self.writable[COMMAND] = self.writable[COMMAND + 1] = self.writable[INTERRUPT_LINE] = 0xFF
        for bar in BARS:
            struct.pack_into("<i", self.writable, bar, -BAR_SIZE)

    def answer(self, command: int, payload: bytes) -> int:
        if command == BAR_READ:
            return REGISTERS.get(int.from_bytes(payload[:8], "little") % BAR_SIZE, 0)
        if command not in (CONFIG_READ, CONFIG_WRITE):
            return 0
        offset, value, length = struct.unpack_from("<IIi", payload)
        if command == CONFIG_WRITE:
            for place, byte in enumerate(value.to_bytes(4, "little")[:length], offset):
                self.config[place] = self.config[place] & ~self.writable[place] | byte & self.writable[place]
        return int.from_bytes(self.config[offset : offset + length], "little")


def serve(qemu: socket.socket) -> None:
    """Returns when qemu has ended."""
    gpu = Gpu()
    while header := qemu.recv(HEADER.size, socket.MSG_WAITALL):
        command, size = HEADER.unpack(header)
        value = gpu.answer(command, qemu.recv(size, socket.MSG_WAITALL) if size else b"")
        if command not in (SYNC_MEMORY, SET_INTERRUPT):
            qemu.sendall(HEADER.pack(REPLY, 8) + struct.pack("<Q", value))
