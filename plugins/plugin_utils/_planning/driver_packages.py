"""Which driver packages a host should have, from its system, its hardware and the settings."""

from ...module_utils import _versions
from ...module_utils._resolution import Repository, Request
from .._names import DRIVER
from . import apt, dnf, fabric, hardware, managers, records, secure_boot, systems, wishes
from .model import Host, Obstacle
from .records import Record

FAMILY = [
    *("*nvidia*", "libcuda*", "libnvcuvid*", "libnvoptix*", "libnvsdm*", "cuda-drivers*", "nvlsm"),
    # NVIDIA's other products, and the kernels whose flavour is called nvidia.
    *("!*container*", "!*docker*", "!*dcgm*", "!*nvidia-fs*", "!nvidia-gds*", "!nvidia-cuda-*"),
    *("!linux-headers-*", "!linux-image-*", "!linux-modules-[0-9e]*", "!linux-nvidia*", "!linux-tools-*"),
]


def wish(host: Host) -> wishes.Wish:
    system = systems.identify(host.survey)[0]
    settings, found = host.settings, host.survey["driver"]["library_version"]
    if settings.removes_driver:
        # Someone else's driver is not ours to remove.
        ours = records.stored(host, DRIVER) or (_current(host) if settings["nvidia_driver_adopt"] else None)
        return wishes.removal(host, DRIVER, ours, FAMILY, found)
    current, source = _current(host), _source(host)
    version = _version(host, system.family, current)
    branch = _versions.branch(version)
    installed_flavor = current.choices["flavor"] if current else ""
    flavor = hardware.choose_flavor(hardware.of(host), branch, settings["nvidia_driver_flavor"], installed_flavor)
    request = wishes.request(FAMILY, version=version, catalog="*nvidia*-dkms*")
    request["replaces"] = (found or current.version) if current else ""

    if current and _stays_as_adopted(host, current, version, flavor):
        # Ubuntu's archive is the one source whose names differ from those that the settings lead to.
        from_archive = any("-server" in name for name in current.packages)
        names = systems.package_names(system.family, "distribution" if from_archive else source, branch)
        # It may come from neither DKMS nor a source that we know, so only a kernel with no module asks for more.
        lacking = unbuilt(host, version)
        _add_along(host, request, names, list(current.packages), secure_boot.installed_prebuilt(host), lacking)
        return wishes.Wish(DRIVER, request, current.choices, current, bool(lacking), as_adopted=True)

    names = package_names(host, branch)
    if flavor not in names.modules:
        fix = "Use the open modules or, for Volta and older, a system with branch 580's proprietary ones, such as EL 9."
        raise Obstacle("unsupported_gpu", f"NVIDIA has no {flavor} modules for this system", fix)
    prebuilt = _uses_prebuilt(host, names, current)
    module, per_kernel = names.prebuilt[flavor] if prebuilt else (names.modules[flavor], "")
    _add_along(host, request, names, [module, *names.user_space], per_kernel.replace("{b}", branch), kernels(host))
    request["repository"] = repository(host, DRIVER) if source == "nvidia" else None
    request["archive_only"] = source == "distribution"
    request["sources"] = _sources(host, system.family, request["repository"])
    request["streams"] = [stream.replace("{b}", branch) for stream in system.family.streams.get(flavor, ())]
    choices = {"source": source, "flavor": flavor, "modules": "prebuilt" if prebuilt else "dkms"}
    return wishes.Wish(DRIVER, request, choices, current, bool(unbuilt(host, version)))


def _stays_as_adopted(host: Host, current: Record, version: str, flavor: str) -> bool:
    forced = {"true": "prebuilt", "false": "dkms"}.get(host.settings["nvidia_driver_prebuilt"])
    choices = {"source": _source(host), "flavor": flavor, "modules": forced or current.choices["modules"]}
    return not current.origin and bool(current.packages) and (version, choices) == (current.version, current.choices)


def _add_along(
    host: Host, request: Request, names: systems.PackageNames, core: list[str], prebuilt: str, targets: list[str]
) -> None:
    """Fill in the set, from its core and the fabric's needs, and what the kernels in `targets` need beside it.

    `prebuilt` names the package with the modules for the kernel {k}; it is empty where DKMS builds them.
    """
    family, branch = systems.identify(host.survey)[0].family, _versions.branch(request["version"])
    fabric_members, extras = fabric.packages(host, family, names, core)
    members = host.settings["nvidia_driver_packages"] or [*core, *fabric_members]
    for_kernels = []
    for kernel in targets:
        for_kernels += [prebuilt.replace("{k}", kernel)] if prebuilt else family.build_packages(kernel)
    extras = [*for_kernels, *names.extras, *extras, *managers.of(host).LOCK_PACKAGES]
    request["packages"] = [name.replace("{b}", branch) for name in members]
    request["extras"] = list(dict.fromkeys(extras))
    request["optional"] = systems.kernel_followers(family, host.survey["packages"], prebuilt) if targets else {}


def package_names(host: Host, branch: str) -> systems.PackageNames:
    return systems.package_names(systems.identify(host.survey)[0].family, _source(host), branch)


def kernels(host: Host) -> list[str]:
    """An image is built for the kernel that it will boot, which need not be the builder's."""
    running = [] if host.settings.bakes_image else [host.survey["kernel"]]
    return list(dict.fromkeys([*running, host.survey["next_kernel"]]))


def _source(host: Host) -> str:
    return host.settings.driver_source(host.survey["os"]["id"])


def _current(host: Host) -> Record | None:
    driver = host.survey["driver"]
    if driver["runfile"]:
        records.require_consent(host, DRIVER, "a driver from NVIDIA's runfile", "replace it with packages")
        return records.stored(host, DRIVER)
    module = next(filter(None, (driver["modules"][kernel] for kernel in kernels(host))), None)
    found = driver["library_version"] or (module["version"] if module else driver["loaded_version"])
    modules = "prebuilt" if secure_boot.installed_prebuilt(host) else "dkms"
    choices = {"source": _source(host), "flavor": module["flavor"] if module else "", "modules": modules}
    return records.current(host, DRIVER, found, FAMILY, choices)


def _version(host: Host, family: systems.Family, current: Record | None) -> str:
    source = _source(host)
    branch = systems.DEFAULT_BRANCH if source == "nvidia" else family.distribution_branch
    runfile = _versions.branch(host.survey["driver"]["library_version"]) if host.survey["driver"]["runfile"] else ""
    if host.settings["nvidia_driver_branch"] != "auto":
        branch = host.settings["nvidia_driver_branch"]
    elif current and current.choices["source"] == source:
        branch = _versions.branch(current.version)
    elif branch:
        branch = max(branch, runfile)
    version = wishes.wanted_version(host, DRIVER, current, branch)
    is_new = not current or version != current.version
    if is_new and source == "nvidia" and version < systems.DEFAULT_BRANCH:
        fix = "Use branch 580, which supports every GPU that the older ones did."
        raise Obstacle("unsupported_gpu", f"branch {_versions.branch(version)} has reached its end of life", fix)
    return version


def _uses_prebuilt(host: Host, names: systems.PackageNames, current: Record | None) -> bool:
    switch = host.settings["nvidia_driver_prebuilt"]
    if switch == "true" and not names.prebuilt:
        fix = "Set nvidia_driver_source: distribution on Ubuntu, or nvidia_driver_prebuilt: auto."
        raise Obstacle("unsupported_os", "only Ubuntu's own archive has prebuilt modules", fix)
    kept = current and current.choices["modules"] == "prebuilt"
    return bool(names.prebuilt) and (
        switch == "true" or (switch == "auto" and bool(kept or secure_boot.rejects_dkms(host)))
    )


def repository(host: Host, role: str) -> Repository | None:
    system, architecture = systems.identify(host.survey)
    if not host.settings["nvidia_driver_repo_enabled"]:
        return None
    url = (
        host.settings["nvidia_driver_repo_url"].replace("$distro", system.distro).replace("$arch", architecture.driver)
    )
    key = f"{url.rstrip('/')}/{system.key_file}", system.fingerprint
    return wishes.repository(host, role, url, key, signs_metadata=False)


def _sources(host: Host, family: systems.Family, repository: Repository | None) -> dict[str, str]:
    settings, survey = host.settings, host.survey
    if not settings["nvidia_driver_repo_enabled"]:
        return {}
    if not repository:
        return apt.archive_components(survey, DRIVER, family.components)
    sources = managers.of(host).repository_source(survey, DRIVER, repository)
    if family.dkms_from_epel:
        sources |= dnf.epel_source(survey, settings["nvidia_driver_epel_url"], settings["nvidia_package_proxy"])
    return sources


def unbuilt(host: Host, version: str) -> list[str]:
    modules = host.survey["driver"]["modules"]
    return [kernel for kernel in kernels(host) if not (module := modules[kernel]) or module["version"] != version]
