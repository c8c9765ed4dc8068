"""Running programs, waiting for them, and building things once."""

import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path


class LabError(Exception):
    """A failure that the user can act on; shown without a traceback."""


def say(message: str) -> None:
    print(f"lab: {message}", file=sys.stderr, flush=True)


def run(*argv: str | Path, cwd: Path | None = None, env: Mapping[str, str] | None = None, stdin: str = "") -> str:
    done = subprocess.run(argv, cwd=cwd, env=env, input=stdin, capture_output=True, text=True, check=False)
    if done.returncode:
        output = (done.stdout + done.stderr)[-3000:]
        raise LabError(f"{' '.join(map(str, argv))} exited with {done.returncode}:\n{output}")
    return done.stdout


def wait_for(what: str, condition: Callable[[], object], timeout: float = 90) -> None:
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            raise LabError(f"gave up waiting for {what} after {timeout:.0f} s")
        time.sleep(0.2)


def write(path: Path, text: str, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)


def cached(directory: Path, build: Callable[[Path], None]) -> Path:
    """Fill `directory` unless an earlier build ran to its end."""
    done = directory.with_name(f"{directory.name}.done")
    if not done.exists():
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(parents=True)
        build(directory)
        done.touch()
    return directory
