"""Which driver packages a host should have, from its system, its hardware and the settings."""

import re

from ...module_utils import _versions
from ...module_utils._resolution import Repository, Request
from .._names import DRA, DRIVER
from . import apt, dnf, hardware, packages, records, systems
from .model import Host, Obstacle
from .records import Record

FAMILY = [
    *("*nvidia*", "libcuda*", "libnvcuvid*", "libnvoptix*", "libnvsdm*", "cuda-drivers*", "nvlsm"),
    # NVIDIA's other products, and the kernels whose flavour is called nvidia.
    *("!*container*", "!*docker*", "!*dcgm*", "!*nvidia-fs*", "!nvidia-gds*", "!nvidia-cuda-*"),
    *("!linux-headers-*", "!linux-image-*", "!linux-modules-[0-9e]*", "!linux-nvidia*", "!linux-tools-*"),
]
FABRIC_MANAGER = "nvidia-fabricmanager.service"
IMEX = "nvidia-imex.service"


def wish(host: Host) -> packages.Wish:
    system = systems.identify(host.survey)[0]
    settings, found = host.settings, host.survey["driver"]["library_version"]
    if settings.removes_driver:
        # Someone else's driver is not ours to remove.
        ours = records.stored(host, DRIVER) or (_current(host) if settings["nvidia_driver_adopt"] else None)
        return packages.removal(host, DRIVER, ours, FAMILY, found)
    current, source = _current(host), _source(host)
    version = _version(host, system.family, current)
    branch = _versions.branch(version)
    installed_flavor = current.choices["flavor"] if current else ""
    flavor = hardware.choose_flavor(hardware.of(host), branch, settings["nvidia_driver_flavor"], installed_flavor)
    request = packages.request(FAMILY, version=version, catalog="*nvidia*-dkms*")
    request["replaces"] = (found or current.version) if current else ""

    if current and _stays_as_adopted(host, current, version, flavor):
        # Ubuntu's archive is the one source whose names differ from those that the settings lead to.
        from_archive = any("-server" in name for name in current.packages)
        names = systems.package_names(system.family, "distribution" if from_archive else source, branch)
        # It may come from neither DKMS nor a source that we know, so only a kernel with no module asks for more.
        _add_along(host, request, names, list(current.packages), _installed_prebuilt(host), _unbuilt(host, version))
        return packages.Wish(DRIVER, request, current.choices, current, bool(_unbuilt(host, version)), as_adopted=True)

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
    return packages.Wish(DRIVER, request, choices, current, bool(_unbuilt(host, version)))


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
    fabric_members, extras = _fabric_packages(host, family, names, core)
    members = host.settings["nvidia_driver_packages"] or [*core, *fabric_members]
    for_kernels = []
    for kernel in targets:
        for_kernels += [prebuilt.replace("{k}", kernel)] if prebuilt else family.build_packages(kernel)
    extras = [*for_kernels, *names.extras, *extras, *packages.manager(host).LOCK_PACKAGES]
    request["packages"] = [name.replace("{b}", branch) for name in members]
    request["extras"] = list(dict.fromkeys(extras))
    request["optional"] = systems.kernel_followers(family, host.survey["packages"], prebuilt) if targets else {}


def package_names(host: Host, branch: str) -> systems.PackageNames:
    return systems.package_names(systems.identify(host.survey)[0].family, _source(host), branch)


def kernels(host: Host) -> list[str]:
    """An image is built for the kernel that it will boot, which need not be the builder's."""
    running = [] if host.settings.bakes_image else [host.survey["kernel"]]
    return list(dict.fromkeys([*running, host.survey["next_kernel"]]))


def wants_fabric_manager(host: Host) -> bool:
    switch = host.settings["nvidia_driver_fabric_manager_enabled"]
    return bool(hardware.of(host).board) if switch == "auto" else bool(switch == "true")


def wants_imex(host: Host) -> bool:
    switch, gpus = host.settings["nvidia_driver_imex_enabled"], hardware.of(host)
    if switch != "auto":
        return bool(switch == "true")
    # A switch board works without it, so adoption does not add it.
    record = records.stored(host, DRIVER)
    adopted = not record.origin if record else bool(host.survey["driver"]["library_version"])
    return gpus.multi_node_nvlink or bool(gpus.board and has_compute_domains(host) and not adopted)


def compute_domains_own_imex(host: Host) -> bool:
    return has_compute_domains(host) and host.settings["nvidia_dra_imex_mode"] == "driver_managed"


def has_compute_domains(host: Host) -> bool:
    return host.will_run(DRA) and bool(host.settings["nvidia_dra_compute_domains_enabled"])


def secure_boot_rejects_dkms(host: Host) -> bool:
    survey = host.survey
    # A loaded module that DKMS built shows that the kernel takes them, whatever the firmware's lists say.
    proven = survey["driver"]["loaded_version"] and survey["driver"]["built_by_dkms"] and not _installed_prebuilt(host)
    secure = survey["secure_boot"]
    return secure["enabled"] and not secure["enrolled"] and not proven and not host.settings.bakes_image


def _source(host: Host) -> str:
    return host.settings.driver_source(host.survey["os"]["id"])


def _current(host: Host) -> Record | None:
    driver = host.survey["driver"]
    if driver["runfile"]:
        records.require_consent(host, DRIVER, "a driver from NVIDIA's runfile", "replace it with packages")
        return records.stored(host, DRIVER)
    module = next(filter(None, (driver["modules"][kernel] for kernel in kernels(host))), None)
    found = driver["library_version"] or (module["version"] if module else driver["loaded_version"])
    modules = "prebuilt" if _installed_prebuilt(host) else "dkms"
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
    version = packages.wanted_version(host, DRIVER, current, branch)
    is_new = not current or version != current.version
    if is_new and source == "nvidia" and version < systems.DEFAULT_BRANCH:
        fix = "Use branch 580, which supports every GPU that the older ones did."
        raise Obstacle("unsupported_gpu", f"branch {_versions.branch(version)} has reached its end of life", fix)
    return version


def _installed_prebuilt(host: Host) -> str:
    """The name of Canonical's installed module package, with {k} for its kernel; empty if there is none."""
    found = (re.match(r"(linux-modules-nvidia-\d+(-server)?(-open)?)-\d", name) for name in host.survey["packages"])
    return next((f"{match[1]}-{{k}}" for match in found if match), "")


def _uses_prebuilt(host: Host, names: systems.PackageNames, current: Record | None) -> bool:
    switch = host.settings["nvidia_driver_prebuilt"]
    if switch == "true" and not names.prebuilt:
        fix = "Set nvidia_driver_source: distribution on Ubuntu, or nvidia_driver_prebuilt: auto."
        raise Obstacle("unsupported_os", "only Ubuntu's own archive has prebuilt modules", fix)
    kept = current and current.choices["modules"] == "prebuilt"
    return bool(names.prebuilt) and (
        switch == "true" or (switch == "auto" and bool(kept or secure_boot_rejects_dkms(host)))
    )


def _fabric_packages(
    host: Host, family: systems.Family, names: systems.PackageNames, core: list[str]
) -> tuple[list[str], list[str]]:
    """Those at the driver's version, and those with versions of their own."""
    members: list[str] = []
    extras: list[str] = []
    if wants_fabric_manager(host):
        members += ["nvidia-fabricmanager", "libnvidia-nscq"]
        if hardware.of(host).board == "nvlink5":
            members += ["libnvsdm"] if host.survey["architecture"] == "x86_64" else []
            extras += family.nvlink5_packages
    if wants_imex(host):
        members.append("nvidia-imex")
    # An adopted set may have them already, under older names. One that runs Fabric Manager has all that this needs.
    had = [name.replace("fabric-manager", "fabricmanager") for name in core]
    if any(name.startswith("nvidia-fabricmanager") for name in had):
        members = [name for name in members if name == "nvidia-imex"]
    members = [name for name in members if not any(other.startswith(name) for other in had)]
    if members and names.fabric_suffix is None:
        message = f"this host's GPUs need {members[0]}, which the distribution's archive lacks"
        raise Obstacle("package_unavailable", message, "Set nvidia_driver_source: nvidia for this host.")
    return [f"{name}{names.fabric_suffix}" for name in members], extras


def repository(host: Host, role: str) -> Repository | None:
    system, architecture = systems.identify(host.survey)
    if not host.settings["nvidia_driver_repo_enabled"]:
        return None
    url = (
        host.settings["nvidia_driver_repo_url"].replace("$distro", system.distro).replace("$arch", architecture.driver)
    )
    key = f"{url.rstrip('/')}/{system.key_file}", system.fingerprint
    return packages.repository(host, role, url, key, signs_metadata=False)


def _sources(host: Host, family: systems.Family, repository: Repository | None) -> dict[str, str]:
    settings, survey = host.settings, host.survey
    if not settings["nvidia_driver_repo_enabled"]:
        return {}
    if not repository:
        return apt.archive_components(survey, DRIVER, family.components)
    sources: dict[str, str] = packages.manager(host).repository_source(survey, DRIVER, repository)
    if family.dkms_from_epel:
        sources |= dnf.epel_source(survey, settings["nvidia_driver_epel_url"], settings["nvidia_package_proxy"])
    return sources


def _unbuilt(host: Host, version: str) -> list[str]:
    modules = host.survey["driver"]["modules"]
    return [kernel for kernel in kernels(host) if not (module := modules[kernel]) or module["version"] != version]
