"""Keeps our compiled Jinja templates where Python keeps our compiled code, so that no run compiles them again."""

import contextlib
import sys
from pathlib import Path

import jinja2
from jinja2.bccache import Bucket

# Jinja goes by a template's text alone, and pip leaves our cache behind. Another release may compile it differently.
INSTALLATION = f"{jinja2.__version__} {Path(__file__).stat().st_mtime_ns}"


class _WherePossible(jinja2.FileSystemBytecodeCache):
    def get_source_checksum(self, source: str) -> str:
        return super().get_source_checksum(f"{INSTALLATION}\n{source}")

    def load_bytecode(self, bucket: Bucket) -> None:
        with contextlib.suppress(Exception):  # a damaged file can raise anything, and is then compiled again
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        if sys.dont_write_bytecode:
            return
        with contextlib.suppress(OSError):  # the collection may be installed read-only
            super().dump_bytecode(bucket)


BYTECODE = _WherePossible(str(Path(__file__).with_name("__pycache__")))
