"""Plans the driver: which packages, and whether the modules must be loaded or reloaded."""

from ...module_utils._resolution import Request
from ...module_utils._survey import Survey
from .._names import DRIVER
from . import apt, changes, hardware, packages, systems
from .model import Disruption, Host, Obstacle, Plan, Step

FAMILY = ["*nvidia*", "libcuda*", "libnvcuvid*", "libnvoptix*", "cuda-drivers*"]
PERSISTENCED = "nvidia-persistenced.service"

FILES = {
    "/etc/modprobe.d/gpufleet-nvidia.conf": "blacklist nouveau\noptions nouveau modeset=0\n",
    "/etc/modules-load.d/gpufleet-nvidia.conf": "nvidia\nnvidia_uvm\n",
    # Ubuntu's unit cannot be enabled, stops when nothing wants it, and leaves persistence mode off.
    changes.drop_in_path(PERSISTENCED): (
        "[Unit]\nStopWhenUnneeded=false\n\n"
        "[Service]\nExecStartPost=+nvidia-smi -pm 1\n\n"
        "[Install]\nWantedBy=multi-user.target\n"
    ),
}


def wish(host: Host) -> packages.Wish:
    settings, survey = host.settings, host.survey
    system, architecture = systems.identify(survey)
    source = settings["nvidia_driver_source"]
    current = _current(host)

    fresh_branch = systems.DEFAULT_BRANCH if source == "nvidia" else system.family.distribution_branch
    same_source = current and current.choices["source"] == source
    kept_branch = current.version.partition(".")[0] if current and same_source else fresh_branch
    named_branch = settings["nvidia_driver_branch"]
    version = packages.wanted_version(host, DRIVER, current, kept_branch if named_branch == "auto" else named_branch)
    branch = version.partition(".")[0]
    device_ids = [gpu["device_id"] for gpu in survey["gpus"]]
    installed_flavor = current.choices["flavor"] if current else ""
    flavor = hardware.choose_flavor(device_ids, branch, settings["nvidia_driver_flavor"], installed_flavor)

    if source == "nvidia":
        url = settings["nvidia_driver_repo_url"].replace("$distro", system.distro).replace("$arch", architecture.driver)
        repository = packages.repository(host, DRIVER, url, f"{url.rstrip('/')}/{system.key_file}", system.fingerprint)
        sources = apt.repository_source(survey, DRIVER, repository)
    else:
        repository, sources = None, apt.archive_components(survey, DRIVER, system.family.components)
    names = systems.package_names(getattr(system.family, source), branch)
    kernels = _kernels(host)
    request: Request = {
        "repository": repository,
        "sources": sources,
        "packages": [name.format(b=branch) for name in (getattr(names, flavor), *names.user_space)],
        "version": version,
        "extras": [*names.extras, *(f"linux-headers-{kernel}" for kernel in kernels)],
        "family": FAMILY,
        "catalog": "nvidia*-dkms*",
        "replaces": current.version if current else "",
    }
    unbuilt = any(not survey["driver"]["modules"][kernel] for kernel in kernels)
    return packages.Wish(DRIVER, request, {"source": source, "flavor": flavor}, current, incomplete=unbuilt)


def plan(host: Host, result: Plan) -> None:
    loaded = host.survey["driver"]["loaded_version"]
    record, steps = packages.plan(host, wish(host), Disruption.RELOAD if loaded else Disruption.NONE)
    reload = bool(loaded) and (loaded != record.version or any(step.disruption for step in steps))
    steps += changes.files(host, DRIVER, {path: changes.HEADER + text for path, text in FILES.items()})
    if host.settings.bakes_image:
        if reload:
            fix = "Set nvidia_driver_activate: true, or unload the driver first."
            raise Obstacle("driver_loaded", f"driver {loaded} is loaded, and would not match {record.version}", fix)
        result.steps += steps + changes.service(host, DRIVER, PERSISTENCED, None, steps)
        return
    if reload:
        steps.insert(0, Step(DRIVER, "unload", f"unload the driver {loaded}", Disruption.RELOAD))
    if reload or not loaded:
        steps.append(Step(DRIVER, "load", f"load the driver {record.version}"))
    result.steps += steps + changes.service(host, DRIVER, PERSISTENCED, "started", steps)
    if DRIVER in host.scope.selected:
        result.driver_version = record.version


def _current(host: Host) -> packages.Record | None:
    driver = host.survey["driver"]
    if driver["runfile"]:
        fix = "Remove it with nvidia-uninstall, or set nvidia_driver_enabled: false to leave it alone."
        raise Obstacle("not_ours", "this host has a driver from NVIDIA's runfile installer", fix)
    module = _any_module(host.survey)
    found = driver["library_version"] or module.get("version") or driver["loaded_version"]
    choices = {"source": host.settings["nvidia_driver_source"], "flavor": module.get("flavor", "")}
    return packages.current(host, DRIVER, found, FAMILY, choices)


def _any_module(survey: Survey) -> dict[str, str]:
    modules = (survey["driver"]["modules"][survey[kernel]] for kernel in ("kernel", "next_kernel"))
    return next(({"version": module["version"], "flavor": module["flavor"]} for module in modules if module), {})


def _kernels(host: Host) -> list[str]:
    """An image is built for the kernel that it will boot, which need not be the builder's."""
    running = [] if host.settings.bakes_image else [host.survey["kernel"]]
    return list(dict.fromkeys([*running, host.survey["next_kernel"]]))
