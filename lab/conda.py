"""Installs programs from conda-forge: `python -m lab.conda PREFIX SPEC...`."""

import asyncio
import sys
from pathlib import Path

import rattler

from lab import layout


def install(prefix: Path, specs: list[str]) -> None:
    async def solve_and_install() -> None:
        records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, prefix, cache_dir=layout.CACHE / "conda", show_progress=False)

    asyncio.run(solve_and_install())


if __name__ == "__main__":
    install(Path(sys.argv[1]).absolute(), sys.argv[2:])
