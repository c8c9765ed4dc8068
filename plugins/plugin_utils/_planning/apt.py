"""The files that tell apt where packages come from, and which versions to keep."""

from ...module_utils._resolution import Repository
from ...module_utils._survey import Survey
from .._names import component
from .changes import HEADER


def _name(role: str) -> str:
    return f"gpufleet-nvidia-{component(role)}"


def key_path(role: str) -> str:
    return f"/etc/apt/keyrings/{_name(role)}.asc"


def source_path(role: str) -> str:
    return f"/etc/apt/sources.list.d/{_name(role)}.sources"


def repository_source(survey: Survey, role: str, repository: Repository) -> dict[str, str]:
    # apt refuses a second entry for the same URL with another key, so an existing one is used as it is.
    known = (source for source in survey["package_sources"] if source["file"] != source_path(role))
    architecture = {"aarch64": "arm64"}.get(survey["architecture"], "amd64")
    if any(source["url"].replace("$(ARCH)", architecture) == repository["url"] for source in known):
        return {}
    return {source_path(role): HEADER + _stanza(repository["url"], "/", "", repository["key_path"])}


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


def lock(role: str, packages: dict[str, str]) -> dict[str, str]:
    """Above priority 1000 apt keeps exactly this version, against upgrades and against other pins."""
    stanzas = (f"Package: {name}\nPin: version {packages[name]}\nPin-Priority: 1001\n" for name in sorted(packages))
    return {f"/etc/apt/preferences.d/{_name(role)}": HEADER + "\n".join(stanzas)}
