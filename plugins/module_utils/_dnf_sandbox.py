"""dnf on private copies of the host's repositories and metadata. Proxies and credentials still apply."""

from __future__ import annotations

import os
import re
from pathlib import Path

from ansible.module_utils.urls import open_url

from . import _dnf
from ._files import has_our_name, read
from ._packages import without_passwords
from ._process import Completed, run
from ._resolution import Available, Refusal, Repository, Request, Transaction

TIMEOUT = 600
MODULE = "nvidia-driver"
# The table of a transaction: sections of rows, which wrap after a long name.
SECTION = re.compile(r"^(Installing|Upgrading|Downgrading|Removing)[\w /]*:\n((?: .*\n)+)", re.M)
ROW = re.compile(r"^ (\S+)\s+(?:x86_64|aarch64|noarch)\s+(\S+)\s", re.M)
OBSOLETED = re.compile(r"^ +replacing +(\S+)\.\w+\s", re.M)


class DnfSandbox:
    spec = staticmethod(_dnf.spec)

    def __init__(self, root: Path) -> None:
        self.root = root
        self.installed = _dnf.installed()
        self._wanted_ids: list[str] | None = None
        self._install_options: tuple[str, ...] = ()
        (root / "repos").mkdir()
        # Our own version locks are about to change, but other people's will hold.
        (root / "plugins").mkdir()
        (root / "locks").write_text(_dnf.without_our_locks(read(_dnf.VERSION_LOCKS)))
        for path in Path(_dnf.VERSION_LOCKS).parent.glob("*"):
            if path.name == "versionlock.conf":
                (root / "plugins" / path.name).write_text(read(path).replace(_dnf.VERSION_LOCKS, str(root / "locks")))
            else:
                (root / "plugins" / path.name).symlink_to(path)

    def download(self, url: str, proxy: str) -> bytes:
        configured = re.search(r"^proxy\s*=\s*(http\S+)", read("/etc/dnf/dnf.conf"), re.M)
        proxy = proxy or (configured.group(1) if configured else "")
        if proxy:
            os.environ.update(http_proxy=proxy, https_proxy=proxy)  # open_url takes it from nowhere else
        try:
            return bytes(open_url(url, timeout=30).read())
        except (OSError, ValueError) as error:
            raise Refusal("repository_unreachable", without_passwords(f"cannot fetch {url}: {error}")) from None

    def refresh(self, request: Request, key: str) -> None:
        repository = request["repository"]
        for path in _dnf.source_files():
            # Ours are replaced, or belong to another component, whose faults are its own.
            if not has_our_name(path):
                (self.root / "repos" / path.name).symlink_to(path)
        (self.root / "key.asc").write_text(key)
        for name, text in request["sources"].items():
            private = text.replace(repository["key_path"], str(self.root / "key.asc")) if repository else text
            (self.root / "repos" / Path(name).name).write_text(private)
        if repository:
            files = (self.root / "repos").iterdir()
            known = [source for path in files for source in _dnf.parse_sources(str(path), read(path))]
            self._wanted_ids = [source["suite"] for source in known if source["url"] == repository["url"]]
        strict = [f"--setopt={name}.skip_if_unavailable=False" for name in self._wanted_ids or []]
        done = self._dnf("makecache", "--assumeyes", *strict)
        if done.code != 0:
            raise self._refusal(done, repository)
        if repository and key and not repository["signs_metadata"]:
            self._verify_a_package(repository)

    def available(self, patterns: list[str]) -> list[Available]:
        rows = self._query("%{name} %{epoch}:%{version}-%{release} %{repoid}", *patterns)
        return [Available(name, version, repo in (self._wanted_ids or [repo])) for name, version, repo in rows]

    def stream(self, candidates: list[str]) -> str:
        if not candidates:
            return ""
        listed = re.findall(rf"^{MODULE}\s+(\S+)", self._dnf("module", "list", "--quiet", MODULE).stdout, re.M)
        for stream in candidates:
            if stream in listed:
                return stream
        has = ", ".join(listed) or "none; a mirror must keep NVIDIA's module metadata"
        raise Refusal("version_unavailable", f"there is no module stream {MODULE}:{candidates[0]}; there are: {has}")

    def simulate(self, install: list[str], pins: dict[str, str]) -> Transaction:
        # dnf has no pins, so the other versions are hidden, as our version locks will hide them.
        # Not the installed one: dnf would then refuse to replace it.
        known = self.available(list(pins))
        others = [self.spec(name, has) for name, has, _ in known if has not in (pins[name], self.installed.get(name))]
        # The stream is not enabled yet; a hotfix repository is exempt from the filtering by streams.
        hotfixes = [f"--setopt={name}.module_hotfixes=True" for name in self._wanted_ids or ["*"]]
        exclusions = [f"--exclude={','.join(others)}"] if others else []
        options = ("--allowerasing", "--setopt=install_weak_deps=False", "--setopt=strict=True", *hotfixes, *exclusions)
        self._install_options = options
        return self._transaction("install", *options, *install)

    def simulate_removal(self, names: list[str]) -> Transaction:
        return self._transaction("remove", "--noautoremove", "--disablerepo=*", *names)

    def fetch(self, install: list[str]) -> None:
        # The signatures are checked when they are installed; doing so here would import a key.
        options = ("--downloadonly", "--assumeyes", "--setopt=*.gpgcheck=0", "--setopt=cachedir=/var/cache/dnf")
        done = self._dnf("install", *self._install_options, *options, *install)
        if done.code != 0:
            raise Refusal("repository_unreachable", f"dnf cannot download the packages: {_cause(done)}")

    def _transaction(self, *arguments: str) -> Transaction:
        done = self._dnf(*arguments, "--assumeno")
        if done.code != 0 and "Operation aborted" not in done.stderr:
            missing = re.findall(
                r"^No match for argument: (\S+)|nothing provides (\S+)", done.stdout + done.stderr, re.M
            )
            held = re.findall(r"filtered out by exclude filtering for argument: (\S+)", done.stdout)
            if held:
                raise Refusal("package_conflict", f"a version lock or an exclude of this host hides {', '.join(held)}")
            if missing:
                names = ", ".join(dict.fromkeys(map("".join, missing)))
                raise Refusal("package_unavailable", f"no package source of this host has {names}")
            raise Refusal("package_conflict", f"dnf cannot make the change: {_cause(done)}")
        rows = [(verb, *row) for verb, body in SECTION.findall(done.stdout) for row in ROW.findall(body)]
        installs = {name: evr if ":" in evr else f"0:{evr}" for verb, name, evr in rows if verb != "Removing"}
        leaving = [name for verb, name, _ in rows if verb == "Removing"] + OBSOLETED.findall(done.stdout)
        return Transaction(installs, [name for name in leaving if name not in installs])

    def _verify_a_package(self, repository: Repository) -> None:
        """Only the packages are signed, so a small one that every branch has stands for them all."""
        here = [f"--repo={name}" for name in self._wanted_ids or []]
        query = ("repoquery", "--quiet", "--disable-modular-filtering", "--latest-limit=1", "--location", *here)
        locations = self._dnf(*query, "nvidia-persistenced").stdout.split()
        if not locations:
            return  # the versions that it lacks are reported next
        url = locations[0]
        (self.root / "sample.rpm").write_bytes(self.download(url, repository["proxy"]))
        rpmkeys = ["rpmkeys", "--dbpath", str(self.root / "rpmdb")]
        run([*rpmkeys, "--import", str(self.root / "key.asc")])
        if "signatures OK" not in run([*rpmkeys, "--checksig", str(self.root / "sample.rpm")]).stdout:
            raise Refusal("bad_signing_key", f"{repository['url']} is not signed by the key {repository['key_url']}")

    def _refusal(self, done: Completed, repository: Repository | None) -> Refusal:
        cause = _cause(done)
        if not (repository and any(f"'{name}'" in cause for name in self._wanted_ids or [])):
            return Refusal("package_sources_broken", f"dnf cannot refresh this host's other sources: {cause}")
        if "GPG" in cause:
            return Refusal("bad_signing_key", f"{repository['url']} is not signed by the key {repository['key_url']}")
        return Refusal("repository_unreachable", f"cannot read {repository['url']}: {cause}")

    def _query(self, fields: str, *arguments: str) -> list[list[str]]:
        done = self._dnf("repoquery", "--quiet", "--disable-modular-filtering", f"--queryformat={fields}", *arguments)
        return [line.split() for line in done.stdout.splitlines() if len(line.split()) == len(fields.split())]

    def _dnf(self, *arguments: str) -> Completed:
        places = {
            "reposdir": "repos",
            "cachedir": "cache",
            "logdir": "log",
            "persistdir": "state",
            "pluginconfpath": "plugins",
        }
        options = [f"--setopt={name}={self.root / directory}" for name, directory in places.items()]
        return run(
            ["dnf", *options, "--disableplugin=generate_completion_cache", "--setopt=timeout=30", *arguments], TIMEOUT
        )


def _cause(done: Completed) -> str:
    # After some errors dnf prints a repository's whole configuration, passwords included.
    text = done.stderr.partition("Problem repository:")[0].rpartition("Error: ")[2]
    return without_passwords(" ".join(text.split())[:600]) or "it gave no answer"
