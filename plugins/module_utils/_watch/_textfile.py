"""The watch's file for the node exporter. One that was left at an earlier path would be served for ever."""

from __future__ import annotations

from .._system import _files

# It names the file that was last written.
NOTE = f"{_files.RUN_DIRECTORY}/check.textfile"


def replace(path: str, text: str) -> None:
    """With an empty path, only delete the earlier file."""
    earlier = _files.read(NOTE)
    if earlier and earlier != path:
        _files.put(earlier, None)
    if path:
        _files.write(path, text)
    if earlier != path:
        _files.put(NOTE, path or None)
