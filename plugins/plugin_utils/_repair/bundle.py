"""The archive for a GPU's vendor."""

import base64
import io
import json
import os
import re
import tarfile
import tempfile
from collections.abc import Mapping
from pathlib import Path

from .._model.wording import moment


def path_of(report_directory: Path, host: str, began: float) -> Path:
    """Each repair has one, named by the time at which it began."""
    name = re.sub(r"[^\w.-]", "_", host)
    return report_directory / "bundles" / f"{name}-{re.sub('[-:]', '', moment(began))}.tar.gz"


def write(path: Path, summary: Mapping[str, object], evidence: Mapping[str, str], now: float) -> None:
    """`evidence` has the host's files in base64. Only its owner can read the archive: they tell much about the host."""
    files = {Path(name).name: base64.b64decode(data) for name, data in evidence.items()}
    files["summary.json"] = json.dumps(summary, indent=2).encode() + b"\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.NamedTemporaryFile(dir=path.parent, prefix=".gpufleet-", delete=False) as draft,
        tarfile.open(fileobj=draft, mode="w:gz") as archive,
    ):
        for name, data in files.items():
            member = tarfile.TarInfo(f"{path.name.removesuffix('.tar.gz')}/{name}")
            member.size, member.mtime = len(data), round(now)
            archive.addfile(member, io.BytesIO(data))
    os.replace(draft.name, path)
