"""Shows a directory through FUSE, so that a write to one of its files can act at once, or fail, as in sysfs.

The messages are those of the kernel's include/uapi/linux/fuse.h, version 7.31.
"""

import ctypes
import errno
import os
import struct
from collections.abc import Callable
from pathlib import Path

LOOKUP, FORGET, GETATTR, SETATTR, READLINK = 1, 2, 3, 4, 5
OPEN, READ, WRITE, RELEASE, FLUSH, INIT, OPENDIR, READDIR, RELEASEDIR = 14, 15, 16, 18, 25, 26, 27, 28, 29
INTERRUPT, BATCH_FORGET = 36, 42
REQUEST, REPLY = struct.Struct("<IIQQ16x"), struct.Struct("<IiQ")
# The start of a read or a write, which is followed by the data.
TRANSFER = struct.Struct("<8xQI20x")
DIRECT_IO = 1
LONGEST_WRITE = 4096

# It gets the file and the text, and raises OSError to refuse the write.
OnWrite = Callable[[Path, str], None]


def mount(place: Path) -> int:
    device = os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0,allow_other,default_permissions"
    if ctypes.CDLL(None, use_errno=True).mount(b"lab", bytes(place), b"fuse", 0, options.encode()):
        raise OSError(ctypes.get_errno(), f"cannot mount {place}")
    return device


class Server:
    def __init__(self, root: Path, on_write: OnWrite) -> None:
        self._on_write = on_write
        # By inode number. The root's is 1.
        self._paths = [root, root]
        self._inodes = {root: 1}

    def serve(self, device: int) -> None:
        while True:
            message = os.read(device, 1 << 17)
            _, operation, unique, inode = REQUEST.unpack_from(message)
            if operation in (FORGET, BATCH_FORGET, INTERRUPT):
                continue
            try:
                status, body = 0, self._answer(operation, self._paths[inode], message[REQUEST.size :])
            except OSError as error:
                status, body = -(error.errno or errno.EIO), b""
            os.write(device, REPLY.pack(REPLY.size + len(body), status, unique) + body)

    def _answer(self, operation: int, path: Path, data: bytes) -> bytes:
        """Each time for which the kernel may keep an answer is zero."""
        if operation == INIT:
            return struct.pack("<II12xI40x", 7, 31, LONGEST_WRITE)
        if operation == LOOKUP:
            child = path / os.fsdecode(data.rstrip(b"\0"))
            return struct.pack("<Q32x", self._inode(child)) + self._attributes(child)
        if operation in (GETATTR, SETATTR):
            return bytes(16) + self._attributes(path)
        if operation == READLINK:
            return os.fsencode(path.readlink())
        if operation in (OPEN, OPENDIR):
            return struct.pack("<8xI4x", DIRECT_IO if operation == OPEN else 0)
        if operation in (RELEASE, RELEASEDIR, FLUSH):
            return b""
        if operation in (READ, READDIR, WRITE):
            return self._transfer(operation, path, data)
        raise OSError(errno.ENOSYS, "")

    def _transfer(self, operation: int, path: Path, data: bytes) -> bytes:
        offset, size = TRANSFER.unpack_from(data)
        if operation == READ:
            return path.read_bytes()[offset : offset + size]
        if operation == WRITE:
            self._on_write(path, data[TRANSFER.size :].decode().strip())
            return struct.pack("<I4x", size)
        listing = b""
        for position, child in list(enumerate(sorted(path.iterdir()), 1))[offset:]:
            name = os.fsencode(child.name)
            entry = struct.pack("<QQI4x", self._inode(child), position, len(name)) + name + bytes(-len(name) % 8)
            if len(listing) + len(entry) > size:
                break
            listing += entry
        return listing

    def _inode(self, path: Path) -> int:
        if path not in self._inodes:
            self._inodes[path] = len(self._paths)
            self._paths.append(path)
        return self._inodes[path]

    def _attributes(self, path: Path) -> bytes:
        status = path.lstat()
        return struct.pack("<QQ44xII20x", self._inode(path), status.st_size, status.st_mode, 1)
