"""Keeps the reports of the last runs beside the newest, each in a directory of its own."""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path

KEPT = 20
# The start, the playbook and the run's process. Anything else in that directory is the user's.
OUR_NAME = re.compile(r"\d{8}T\d{6}Z-[a-z]+-\d+")


def keep(directory: Path, texts: dict[str, str], *, started: str, playbook: str, process: int) -> None:
    history = directory / "history"
    own = history / f"{re.sub('[-:]', '', started)}-{playbook}-{process}"
    own.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        (own / name).write_text(text, encoding="utf-8")
    for surplus in _oldest_first(path for path in history.iterdir() if path != own)[: -(KEPT - 1)]:
        shutil.rmtree(surplus, ignore_errors=True)  # another run may be at it too


def _oldest_first(paths: Iterable[Path]) -> list[Path]:
    return sorted(path for path in paths if OUR_NAME.fullmatch(path.name))
