"""make check-upstream, on the lab's repositories and registry."""

import subprocess
import threading
from dataclasses import replace
from functools import partial
from http.server import ThreadingHTTPServer

import pytest
import zstandard

from ansible_collections.gpufleet.stack.plugins.plugin_utils._components.toolkit import planning
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.images import IMAGES
from ansible_collections.gpufleet.stack.plugins.plugin_utils._packages import systems
from lab import layout, prerequisites, repositories, server
from upstream import indexes
from upstream.__main__ import main

NO_EXPORTER = ["no package datacenter-gpu-manager-exporter"]


@pytest.fixture(scope="module")
def url():
    prerequisites.install_packages()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(server.Handler, directory=repositories.directory())) as serving:
        threading.Thread(target=serving.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{serving.server_port}"
        serving.shutdown()


def options(url):
    return [
        f"--driver-url={url}/cuda/$distro/$arch",
        f"--toolkit-url={url}/nvidia/stable/$format/$arch",
        f"--registry-url={url}",
    ]


def by_place(output, url):
    found = {}
    for line in output.replace(f"{url}/", "").splitlines():
        if line.startswith("FAILED"):
            lines = found[line.split()[1]] = []
        elif line.startswith(" "):
            lines.append(line.strip())
    return found


@pytest.fixture
def check(url, monkeypatch, capsys):
    """With the lab's keys in the place of NVIDIA's."""
    (fingerprint,) = indexes.fingerprints(f"{url}/cuda/key.asc")
    for name, system in systems.SYSTEMS.items():
        monkeypatch.setitem(systems.SYSTEMS, name, replace(system, fingerprint=fingerprint))
    monkeypatch.setattr(planning, "FINGERPRINT", *indexes.fingerprints(f"{url}/toolkit/key.asc"))

    def run(*more):
        return main([*options(url), "--architecture=x86_64", *more]), by_place(capsys.readouterr().out, url)

    return run


def test_the_tables_match_the_lab_but_for_its_one_gap(check):
    assert check() == (1, {"cuda/debian12/x86_64": NO_EXPORTER})


def test_it_passes_where_nothing_differs(check, monkeypatch):
    monkeypatch.delitem(systems.SYSTEMS, ("debian", "12"))
    assert check() == (0, {})


def test_a_wrong_name_stream_branch_and_tag_are_found(check, monkeypatch):
    names = systems.PackageNames(0, {"open": "kmod-nvidia-open-dkms"}, ("nvidia-driver-misspelt",))
    family = replace(systems.AMAZON, nvidia=(names,), streams={"open": ("{b}-free",)})
    monkeypatch.setitem(systems.SYSTEMS, ("amzn", "2023"), replace(systems.SYSTEMS["amzn", "2023"], family=family))
    monkeypatch.setitem(IMAGES, "nvidia_dra", IMAGES["nvidia_dra"]._replace(newest="v9"))
    monkeypatch.setattr("upstream.repositories.ABSENT_BRANCHES", {("rhel10", "595")})

    _, found = check()

    assert found["cuda/amzn2023/x86_64"][:2] == [
        "no package of branch 580: nvidia-driver-misspelt",
        "no module stream 580-free",
    ]
    assert found["cuda/debian13/x86_64"][0].startswith("no package of branch 580: nvidia-kernel-open-dkms")
    assert found["cuda/rhel10/x86_64"] == ["branch 595 is there, though our docs say that it is not"]
    assert found["nvcr.io/nvidia/dra-driver-nvidia-gpu:v9"] == ["no such tag"]


def test_an_index_may_be_packed_with_zstd(tmp_path):
    (tmp_path / "primary.xml.zst").write_bytes(zstandard.compress(b"<metadata/>"))
    assert indexes.download((tmp_path / "primary.xml.zst").as_uri()) == b"<metadata/>"


def test_the_make_target_finds_other_keys_and_a_missing_architecture(url):
    quoted = " ".join(f"'{option}'" for option in options(url)).replace("$", "$$")
    command = ["make", "--silent", "check-upstream", f"OPTIONS={quoted}"]
    done = subprocess.run(command, cwd=layout.CHECKOUT, capture_output=True, text=True, check=False)

    found = by_place(done.stdout, url)
    assert done.returncode != 0
    assert found["cuda/rhel10/x86_64"][0].endswith("not 327FC5D76A76DC2099AEF71F7ABC4241CDF6BA43")
    assert found["cuda/ubuntu2604/sbsa"][0].startswith("cannot read cuda/ubuntu2604/sbsa/Packages: HTTP Error 404")
    assert found["nvcr.io/nvidia/k8s-device-plugin:v0.20.2"] == ["no image for arm64"]
