"""Which driver packages a host should have, from its system, its hardware and the settings."""

from ...module_utils._resolution import Repository
from .._names import DRA, DRIVER
from . import apt, dnf, hardware, packages, records, systems
from .model import Host, Obstacle
from .records import Record

FAMILY = ["*nvidia*", "libcuda*", "libnvcuvid*", "libnvoptix*", "libnvsdm*", "cuda-drivers*", "nvlsm"]
FABRIC_MANAGER = "nvidia-fabricmanager.service"
IMEX = "nvidia-imex.service"


def wish(host: Host) -> packages.Wish:
    system, architecture = systems.identify(host.survey)
    if host.settings.removes_driver:
        # Someone else's driver is not ours to remove.
        ours = records.stored(host, DRIVER) or (_current(host) if host.settings["nvidia_driver_adopt"] else None)
        return packages.removal(host, DRIVER, ours, FAMILY)
    current, source, gpus = _current(host), _source(host), hardware.of(host)
    version = _version(host, system.family, current)
    branch = version.partition(".")[0]
    names = package_names(host, branch)
    installed_flavor = current.choices["flavor"] if current else ""
    flavor = hardware.choose_flavor(gpus, branch, host.settings["nvidia_driver_flavor"], installed_flavor)
    if flavor not in names.modules:
        fix = "Use the open modules or, for Volta and older, a system with branch 580's proprietary ones, such as EL 9."
        raise Obstacle("unsupported_gpu", f"NVIDIA has no {flavor} modules for this system", fix)

    prebuilt = _uses_prebuilt(host, names, current)
    if prebuilt:
        module, per_kernel = names.prebuilt[flavor]
        extras = [per_kernel.replace("{k}", kernel) for kernel in kernels(host)]
    else:
        module, extras = names.modules[flavor], [x for k in kernels(host) for x in system.family.build_packages(k)]
    fabric_members, fabric_extras = _fabric_packages(host, system.family, names)
    members = host.settings["nvidia_driver_packages"] or [module, *names.user_space, *fabric_members]
    extras += [*names.extras, *fabric_extras, *packages.manager(host).LOCK_PACKAGES]

    repository = _repository(host, system, architecture) if source == "nvidia" else None
    request = packages.request(
        FAMILY,
        repository=repository,
        archive_only=source == "distribution",
        sources=_sources(host, system.family, repository),
        packages=[name.replace("{b}", branch) for name in members],
        version=version,
        extras=[name.replace("{b}", branch) for name in dict.fromkeys(extras)],
        optional={} if prebuilt else systems.header_followers(system.family, host.survey["packages"]),
        catalog="*nvidia*-dkms*",
        replaces=current.version if current else "",
        streams=[stream.replace("{b}", branch) for stream in system.family.streams.get(flavor, ())],
    )
    choices = {"source": source, "flavor": flavor, "modules": "prebuilt" if prebuilt else "dkms"}
    return packages.Wish(DRIVER, request, choices, current, _is_incomplete(host))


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
    return gpus.multi_node_nvlink or bool(gpus.board and compute_domains_own_imex(host))


def compute_domains_own_imex(host: Host) -> bool:
    dra = host.settings.is_on(DRA) or bool(host.node and host.node.has(DRA))
    return dra and bool(host.settings["nvidia_dra_compute_domains_enabled"])


def secure_boot_rejects_dkms(host: Host) -> bool:
    survey = host.survey
    # A loaded module that DKMS built shows that the kernel takes them, whatever the firmware's lists say.
    proven = survey["driver"]["loaded_version"] and "dkms" in survey["packages"] and not _has_prebuilt(host)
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
    modules = "prebuilt" if _has_prebuilt(host) else "dkms"
    choices = {"source": _source(host), "flavor": module["flavor"] if module else "", "modules": modules}
    return records.current(host, DRIVER, found, FAMILY, choices)


def _version(host: Host, family: systems.Family, current: Record | None) -> str:
    source = _source(host)
    branch = systems.DEFAULT_BRANCH if source == "nvidia" else family.distribution_branch
    runfile = host.survey["driver"]["library_version"].partition(".")[0] if host.survey["driver"]["runfile"] else ""
    if host.settings["nvidia_driver_branch"] != "auto":
        branch = host.settings["nvidia_driver_branch"]
    elif current and current.choices["source"] == source:
        branch = current.version.partition(".")[0]
    elif branch:
        branch = max(branch, runfile)
    version = packages.wanted_version(host, DRIVER, current, branch)
    is_new = not current or version != current.version
    if is_new and source == "nvidia" and version < systems.DEFAULT_BRANCH:
        fix = "Use branch 580, which supports every GPU that the older ones did."
        raise Obstacle("unsupported_gpu", f"branch {version.partition('.')[0]} has reached its end of life", fix)
    return version


def _has_prebuilt(host: Host) -> bool:
    return any(name.startswith("linux-modules-nvidia-") for name in host.survey["packages"])


def _uses_prebuilt(host: Host, names: systems.PackageNames, current: Record | None) -> bool:
    switch = host.settings["nvidia_driver_prebuilt"]
    if switch == "true" and not names.prebuilt:
        fix = "Set nvidia_driver_source: distribution on Ubuntu, or nvidia_driver_prebuilt: auto."
        raise Obstacle("unsupported_os", "only Ubuntu's own archive has prebuilt modules", fix)
    kept = current and current.choices["modules"] == "prebuilt"
    return bool(names.prebuilt) and (
        switch == "true" or (switch == "auto" and bool(kept or secure_boot_rejects_dkms(host)))
    )


def _fabric_packages(host: Host, family: systems.Family, names: systems.PackageNames) -> tuple[list[str], list[str]]:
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
    if members and names.fabric_suffix is None:
        message = f"this host's GPUs need {members[0]}, which the distribution's archive lacks"
        raise Obstacle("package_unavailable", message, "Set nvidia_driver_source: nvidia for this host.")
    return [f"{name}{names.fabric_suffix}" for name in members], extras


def _repository(host: Host, system: systems.System, architecture: systems.Architecture) -> Repository | None:
    if not host.settings["nvidia_driver_repo_enabled"]:
        return None
    url = (
        host.settings["nvidia_driver_repo_url"].replace("$distro", system.distro).replace("$arch", architecture.driver)
    )
    key = f"{url.rstrip('/')}/{system.key_file}", system.fingerprint
    return packages.repository(host, DRIVER, url, key, signs_metadata=False)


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


def _is_incomplete(host: Host) -> bool:
    units = host.survey["services"]
    unbuilt = any(not host.survey["driver"]["modules"][kernel] for kernel in kernels(host))
    no_fabric_manager = wants_fabric_manager(host) and FABRIC_MANAGER not in units
    unlocked = not set(packages.manager(host).LOCK_PACKAGES) <= host.survey["packages"].keys()
    return unbuilt or unlocked or (no_fabric_manager and not host.settings["nvidia_driver_packages"])
