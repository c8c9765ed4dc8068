"""Builds rpm packages and their repositories."""

import re
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import yaml

from lab.packages import SIGNER, Key, Package
from lab.shell import run, write

SPEC = """\
%define __os_install_post %{{nil}}
%define _build_id_links none
Name: {name}
Epoch: {epoch}
Version: {version}
Release: {release}
Summary: Stand-in for tests
License: none
Vendor: {vendor}
AutoReqProv: no
{relations}
%description
%install
cp -a {payload}/. %{{buildroot}}
{scripts}
%files
{files}
"""


def build(package: Package, directory: Path) -> None:
    epoch, version, release = _version_parts(package)
    relations = [f"Requires: {_requirement(dependency)}" for dependency in package.depends]
    relations += [f"Provides: {name}" for name in package.provides]
    relations += [f"{kind}: {package.exclusive}" for kind in ("Provides", "Conflicts") if package.exclusive]
    enable = f"systemctl daemon-reload\nsystemctl enable {package.service}" if package.service else ""
    # A failing script does not fail an rpm transaction, and real packages say so with `|| :`.
    scripts = {"post": f"{package.after_install}\n{enable}".strip(), "preun": package.before_removal}
    with tempfile.TemporaryDirectory() as temporary:
        top = Path(temporary)
        (top / "payload").mkdir()
        package.lay_out(top / "payload")
        spec = SPEC.format(
            name=package.name,
            epoch=epoch,
            version=version,
            release=release,
            vendor=package.vendor,
            relations="\n".join(relations),
            payload=top / "payload",
            scripts="".join(f"%{when}\n( {script} ) || :\n" for when, script in scripts.items() if script),
            files="\n".join(_file_entry(name) for name in (*package.files, *package.links)),
        )
        write(top / "package.spec", spec)
        macros = {"_topdir": top, "_rpmdir": directory, "_dbpath": top / "db"}
        run(
            "rpmbuild",
            "-bb",
            "--quiet",
            *(f"--define={name} {value}" for name, value in macros.items()),
            top / "package.spec",
        )


def _version_parts(package: Package) -> tuple[str, str, str]:
    """Return the epoch, the version and the release."""
    epoch, _, rest = package.version.rpartition(":")
    version, _, release = rest.partition("-")
    return epoch or "0", version, release or "1"


def _file_entry(name: str) -> str:
    return f"%config(noreplace) /{name}" if name.startswith("etc/") else f"/{name}"


def _requirement(dependency: str) -> str:
    choices = re.sub(r"[()]", "", dependency).split(" | ")
    return f"({' or '.join(choices)})" if len(choices) > 1 else choices[0]


def repository(
    directory: Path,
    packages: Iterable[Package],
    key: Key,
    *,
    signed: Literal["packages", "metadata", "both"] = "packages",
    ready: Iterable[Path] = (),
) -> None:
    """zypper expects both to be signed. `ready` are files that another repository with this key has."""
    directory.mkdir(parents=True)
    for package in packages:
        build(package, directory)
    if signed != "metadata":
        _sign_packages(directory, key)
    for path in ready:
        shutil.copy(path, directory)
    run("createrepo_c", "--no-database", directory)
    if signed != "packages":
        run("gpg", "--armor", "--detach-sign", directory / "repodata/repomd.xml", env=key)
    if signed == "both":
        run("gpg", "--armor", "--output", directory / "repodata/repomd.xml.key", "--export", env=key)


def _sign_packages(directory: Path, key: Key) -> None:
    macros = (f"_gpg_name {SIGNER}", "__gpg /usr/bin/gpg", f"_dbpath {key['GNUPGHOME']}/db")
    if files := list(directory.rglob("*.rpm")):
        run("rpmsign", "--addsign", *(f"--define={macro}" for macro in macros), *files, env=key)


def add_streams(directory: Path, module: str, streams: dict[str, list[Package]]) -> None:
    """dnf hides a package that is in some stream unless it is in the enabled one."""
    documents = [
        {
            "document": "modulemd",
            "version": 2,
            "data": {
                "name": module,
                "stream": stream,
                "version": 1,
                "context": "0000",
                "arch": "x86_64",
                "summary": "Stand-in",
                "description": "Stand-in",
                "license": {"module": ["MIT"]},
                "artifacts": {"rpms": [_full_name(package) for package in packages]},
            },
        }
        for stream, packages in streams.items()
    ]
    write(directory / "modules.yaml", yaml.safe_dump_all(documents, explicit_start=True))
    run("modifyrepo_c", "--mdtype=modules", directory / "modules.yaml", directory / "repodata")


def _full_name(package: Package) -> str:
    """A stream names the epoch, even if it is 0."""
    epoch, version, release = _version_parts(package)
    return f"{package.name}-{epoch}:{version}-{release}.x86_64"
