"""Builds rpm packages and dnf repositories."""

import re
import tempfile
from collections.abc import Iterable
from pathlib import Path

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
    epoch, _, rest = package.version.rpartition(":")
    version, _, release = rest.partition("-")
    relations = [f"Requires: {re.sub(r'[()]', '', dependency)}" for dependency in package.depends]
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
            epoch=epoch or 0,
            version=version,
            release=release or 1,
            relations="\n".join(relations),
            payload=top / "payload",
            scripts="".join(f"%{when}\n( {script} ) || :\n" for when, script in scripts.items() if script),
            files="\n".join(
                f"{'%config(noreplace) ' * name.startswith('etc/')}/{name}" for name in (*package.files, *package.links)
            ),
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


def repository(directory: Path, packages: Iterable[Package], key: Key, *, sign_metadata: bool = False) -> None:
    directory.mkdir(parents=True)
    for package in packages:
        build(package, directory)
    if not sign_metadata:
        macros = (
            f"--define=_gpg_name {SIGNER}",
            "--define=__gpg /usr/bin/gpg",
            f"--define=_dbpath {key['GNUPGHOME']}/db",
        )
        run("rpmsign", "--addsign", *macros, *directory.rglob("*.rpm"), env=key)
    run("createrepo_c", "--no-database", directory)
    if sign_metadata:
        run("gpg", "--armor", "--detach-sign", directory / "repodata/repomd.xml", env=key)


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
                "artifacts": {
                    "rpms": [f"{p.name}-{'0:' * (':' not in p.version)}{p.version}.x86_64" for p in packages]
                },
            },
        }
        for stream, packages in streams.items()
    ]
    write(directory / "modules.yaml", yaml.safe_dump_all(documents, explicit_start=True))
    run("modifyrepo_c", "--mdtype=modules", directory / "modules.yaml", directory / "repodata")
