"""The files that tell apt where packages come from, and which versions to keep."""

from urllib.parse import urlsplit

from ...module_utils import _apt
from ...module_utils._files import has_our_name
from ...module_utils._resolution import Repository, Request
from ...module_utils._survey import Survey
from .changes import HEADER, Files, file_stem
from .systems import ARCHITECTURES, Architecture

FORMAT = "deb"
LOCK_PACKAGES: list[str] = []

spec = _apt.spec


def architecture_name(architecture: Architecture) -> str:
    return architecture.apt


def key_path(role: str) -> str:
    return f"/etc/apt/keyrings/{file_stem(role)}.asc"


def source_path(role: str) -> str:
    return f"/etc/apt/sources.list.d/{file_stem(role)}.sources"


def repository_source(survey: Survey, role: str, repository: Repository) -> dict[str, str]:
    files = {}
    # apt refuses a second entry for the same URL with another key, so an existing one is used as it is.
    known = (source for source in survey["package_sources"] if not has_our_name(source["file"]))
    architecture = ARCHITECTURES[survey["architecture"]].apt
    if not any(source["url"].replace("$(ARCH)", architecture) == repository["url"] for source in known):
        files[source_path(role)] = HEADER + _stanza(repository["url"], "/", "", repository["key_path"])
    if repository["proxy"]:
        url = urlsplit(repository["url"])
        setting = f'Acquire::{url.scheme}::Proxy::{url.hostname} "{repository["proxy"]}";\n'
        files[f"/etc/apt/apt.conf.d/{file_stem(role)}"] = HEADER.replace("#", "//") + setting
    return files


def as_installed(survey: Survey, role: str, request: Request, *, guest: bool) -> dict[str, str]:
    """The request's sources, less one that another role has added: apt takes a URL with only one key."""
    sources, repository = dict(request["sources"]), request["repository"]
    others = (text for path, text in survey["files"].items() if path.endswith(".sources") and path != source_path(role))
    if repository and any(f"URIs: {repository['url']}\n" in text for text in others):
        sources.pop(source_path(role), None)
    if guest and source_path(role) in sources:
        # Ubuntu's own driver packages have the same names, and would be upgraded from there.
        pin = "Package: *\nPin: release l=NVIDIA CUDA\nPin-Priority: 1\n"
        sources[f"/etc/apt/preferences.d/{file_stem(role)}-source"] = HEADER + pin
    return sources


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
    return {f"/etc/apt/preferences.d/{file_stem(role)}": HEADER + _apt.pins(packages) if packages else None}
