"""apt on private copies of the host's sources, indexes and pins. Proxies and credentials still apply."""

from __future__ import annotations

import re
import shutil
from pathlib import Path
from urllib.parse import unquote

from . import _apt, _versions
from ._process import Completed, run
from ._resolution import Refusal, Repository, Request

TIMEOUT = 600
SIGNATURE_ERROR = re.compile(r"NO_PUBKEY|is not signed|signature|Missing key|EXPKEYSIG", re.I)

CONFIGURATION = """\
Dir::State::lists "{root}/lists";
Dir::Cache "{root}/cache";
Dir::Cache::pkgcache "pkgcache.bin";
Dir::Etc::sourcelist "/dev/null";
Dir::Etc::sourceparts "{root}/sources";
Dir::Etc::preferences "{root}/pins";
Dir::Log "{root}/log";
Debug::NoLocking "true";
Acquire::Languages "none";
Acquire::Retries "1";
Acquire::http::Timeout "30";
Acquire::https::Timeout "30";
#clear APT::Update;
"""


class AptSandbox:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.installed = _apt.installed()
        root.chmod(0o755)  # apt downloads and verifies as the user _apt
        for directory in ("lists/partial", "cache/archives/partial", "sources", "download"):
            (root / directory).mkdir(parents=True)
        (root / "apt.conf").write_text(CONFIGURATION.format(root=root))
        # With their dates, so that only what has changed is fetched.
        for index in Path("/var/lib/apt/lists").glob("*_*"):
            if "Release" in index.name or "_Packages" in index.name:
                shutil.copy2(index, root / "lists")

    def download(self, url: str) -> bytes:
        target = self.root / "download/key"
        done = self._run("/usr/lib/apt/apt-helper", "download-file", url, str(target))
        if done.code != 0:
            raise Refusal("repository_unreachable", f"cannot fetch the signing key {url}: {_cause(done)}")
        return target.read_bytes()

    def refresh(self, request: Request, key: str) -> None:
        repository = request["repository"]
        for number, path in enumerate(_apt.source_files()):
            # Ours are replaced, or belong to another component, whose faults are its own.
            if not path.name.startswith("gpufleet-"):
                (self.root / "sources" / f"{number:03}-{path.name}").symlink_to(path)
        key_path = self.root / "key.asc"
        key_path.write_text(key)
        key_path.chmod(0o644)
        for name, text in request["sources"].items():
            private = text.replace(repository["key_path"], str(key_path)) if repository else text
            (self.root / "sources" / Path(name).name).write_text(private)
        done = self._run("apt-get", "update", "--error-on=any")
        if done.code == 0:
            return
        lines = [line for line in done.stderr.splitlines() if repository and repository["url"] in line]
        if repository and SIGNATURE_ERROR.search(" ".join(lines)):
            signer = f"the key {repository['key_url']}" if key else "the key that this host's source for it names"
            raise Refusal("bad_signing_key", f"{repository['url']} is not signed by {signer}")
        if repository and lines:
            raise Refusal("repository_unreachable", f"cannot read {repository['url']}: {_cause(done)}")
        raise Refusal("package_sources_broken", f"apt cannot refresh this host's own sources: {_cause(done)}")

    def names(self) -> list[str]:
        return sorted(self._run("apt-cache", "pkgnames").stdout.split())

    def offered(self, names: list[str], repository: Repository | None) -> dict[str, dict[str, str]]:
        offered: dict[str, dict[str, str]] = {}
        for line in self._run("apt-cache", "madison", *names).stdout.splitlines():
            name, version, index = (part.strip() for part in line.split("|"))
            url, *place, kind = index.split()
            # NVIDIA's repositories are flat; a distribution's has suites.
            ours = unquote(url).rstrip("/") == repository["url"] if repository else len(place) == 2
            if ours and kind == "Packages" and _versions.upstream(version):
                offered.setdefault(name, {}).setdefault(_versions.upstream(version), version)
        return offered

    def simulate(self, install: list[str], pins: dict[str, str]) -> dict[str, str]:
        stanzas = (f"Package: {name}\nPin: version {version}\nPin-Priority: 1001\n\n" for name, version in pins.items())
        (self.root / "pins").write_text("".join(stanzas))
        specs = [f"{name}={pins[name]}" if name in pins else name for name in install]
        options = ("--simulate", "--yes", "--no-install-recommends", "--allow-downgrades")
        done = self._run("apt-get", "install", *options, *specs)
        if done.code != 0:
            unmet = " ".join(re.findall(r"^ \S.*(?:Depends|Conflicts|Breaks):.*$", done.stdout, re.M)[:3]).strip()
            raise Refusal("package_conflict", f"apt cannot install the set: {unmet or _cause(done)}")
        removed = set(re.findall(r"^Remv (\S+)", done.stdout, re.M))
        after = {name: version for name, version in self.installed.items() if name not in removed}
        after.update(re.findall(r"^Inst (\S+) (?:\[\S+\] )?\((\S+)", done.stdout, re.M))
        return after

    def _run(self, program: str, *arguments: str) -> Completed:
        return run([program, "-c", str(self.root / "apt.conf"), *arguments], TIMEOUT)


def _cause(done: Completed) -> str:
    errors = re.findall(r"^E: (.*)$", done.stderr, re.M)
    cause = re.sub(r"\s+", " ", errors[0]) if errors else done.explain()
    return re.sub(r"//[^/\s]*@", "//", cause)
