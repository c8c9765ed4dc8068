"""Stand-ins for NVIDIA's images and a user's, as an archive for containerd. They share one layer."""

import hashlib
import json
import shutil
import tempfile
from pathlib import Path

from lab import images, layout
from lab.shell import cached, run, write

PAUSE = "example.com/pause:1"
JOB = "example.com/train:1"
PROGRAMS = {"gpu-kubelet-plugin": "dra_plugin.py", "dcgm-exporter": "exporter.py"}
IDLE = "trap exit TERM; busybox sleep 1000000 & wait"
ENTRY_POINTS = {
    PAUSE: ["busybox", "sh", "-c", IDLE],
    # It keeps the driver open if it was given it, as a CUDA program does.
    JOB: ["busybox", "sh", "-c", f"[ ! -e /dev/nvidiactl ] || exec 3</dev/nvidiactl; busybox ls /dev/nvidia*; {IDLE}"],
    "nvcr.io/nvidia/dra-driver-nvidia-gpu:v0.5.0": [],
    "nvcr.io/nvidia/k8s/dcgm-exporter:4.6.0-4.8.3-distroless": ["dcgm-exporter"],
}


def archive() -> Path:
    sources = [Path(__file__), *(layout.SOURCE / "vm/pods" / name for name in PROGRAMS.values())]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:8]
    return cached(layout.CACHE / f"pod-images-{digest}", _build) / "images.tar"


def _build(directory: Path) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        content = Path(temporary)
        layer = _layer(content / "layer.tar")
        manifest = []
        for number, (name, entry_point) in enumerate(ENTRY_POINTS.items()):
            config = {
                "architecture": "amd64",
                "os": "linux",
                "config": {"Entrypoint": entry_point, "Env": ["PATH=/usr/bin:/bin"]},
                "rootfs": {"type": "layers", "diff_ids": [f"sha256:{layer}"]},
            }
            write(content / f"{number}.json", json.dumps(config))
            manifest.append({"Config": f"{number}.json", "RepoTags": [name], "Layers": ["layer.tar"]})
        write(content / "manifest.json", json.dumps(manifest))
        run(
            "tar",
            "--create",
            "--file",
            directory / "images.tar",
            *sorted(p.name for p in content.iterdir()),
            cwd=content,
        )


def _layer(path: Path) -> str:
    """Returns its digest. Each file costs the VM time at its first boot."""
    unused = shutil.ignore_patterns("share", "gconv", "perl*", "dev", "var", "sbin", "test", "pydoc_data", "lib2to3")
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary, "root")
        shutil.copytree(
            images.unpacked("bookworm", "python3-grpcio,busybox-static"), root, symlinks=True, ignore=unused
        )
        for name, source in PROGRAMS.items():
            write(
                root / "usr/bin" / name,
                f"#!/usr/bin/python3\n{(layout.SOURCE / 'vm/pods' / source).read_text()}",
                0o755,
            )
        # Compiles what the programs import.
        run(
            "chroot",
            root,
            "/usr/bin/python3",
            "-E",
            "-c",
            "import concurrent.futures.thread, grpc, http.server, json, urllib.request",
        )
        run("tar", "--create", "--file", path, ".", cwd=root)
    return hashlib.sha256(path.read_bytes()).hexdigest()
