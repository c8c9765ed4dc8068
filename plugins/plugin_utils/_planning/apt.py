"""The files that tell apt where packages come from, and which versions to keep."""

from urllib.parse import urlsplit

from ...module_utils._resolution import Repository
from ...module_utils._survey import Survey
from .changes import HEADER, Files, file_stem

FORMAT = "deb"
# What must be installed for the lock to hold.
LOCK_PACKAGES: list[str] = []


def spec(name: str, version: str) -> str:
    return f"{name}={version}"


def key_path(role: str) -> str:
    return f"/etc/apt/keyrings/{file_stem(role)}.asc"


def source_path(role: str) -> str:
    return f"/etc/apt/sources.list.d/{file_stem(role)}.sources"


def repository_source(survey: Survey, role: str, repository: Repository) -> dict[str, str]:
    files = {}
    # apt refuses a second entry for the same URL with another key, so an existing one is used as it is.
    known = (source for source in survey["package_sources"] if source["file"] != source_path(role))
    architecture = {"aarch64": "arm64"}.get(survey["architecture"], "amd64")
    if not any(source["url"].replace("$(ARCH)", architecture) == repository["url"] for source in known):
        files[source_path(role)] = HEADER + _stanza(repository["url"], "/", "", repository["key_path"])
    if repository["proxy"]:
        url = urlsplit(repository["url"])
        setting = f'Acquire::{url.scheme}::Proxy::{url.hostname} "{repository["proxy"]}";\n'
        files[f"/etc/apt/apt.conf.d/{file_stem(role)}"] = HEADER.replace("#", "//") + setting
    return files


def archive_components(survey: Survey, role: str, components: tuple[str, ...]) -> dict[str, str]:
    """Add the components that hold the driver to each suite of the distribution's archive that lacks them."""
    codename, keyring = survey["os"]["codename"], f"{survey['os']['id']}-archive"
    archive = [
        source
        for source in survey["package_sources"]
        if source["file"] != source_path(role)
        and source["suite"] in (codename, f"{codename}-updates", f"{codename}-security")
        and (not source["signed_by"] or keyring in source["signed_by"])
    ]
    stanzas = []
    for source in (source for source in archive if "main" in source["components"]):
        present = {name for other in archive if other["suite"] == source["suite"] for name in other["components"]}
        if missing := " ".join(name for name in components if name not in present):
            stanzas.append(_stanza(source["url"], source["suite"], missing, source["signed_by"]))
    return {source_path(role): HEADER + "\n".join(dict.fromkeys(stanzas))} if stanzas else {}


def _stanza(url: str, suite: str, components: str, key: str) -> str:
    fields = {"Types": "deb", "URIs": url, "Suites": suite, "Components": components, "Signed-By": key}
    return "".join(f"{name}: {value}\n" for name, value in fields.items() if value)


def lock(_survey: Survey, role: str, packages: dict[str, str], _stream: str) -> Files:
    """Above priority 1000 apt keeps exactly this version, against upgrades and against other pins."""
    stanzas = [f"Package: {name}\nPin: version {packages[name]}\nPin-Priority: 1001\n" for name in sorted(packages)]
    return {f"/etc/apt/preferences.d/{file_stem(role)}": HEADER + "\n".join(stanzas) if stanzas else None}
