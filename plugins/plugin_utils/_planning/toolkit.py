"""Plans the container toolkit: its packages, the CDI spec, and the container runtime's configuration."""

from urllib.parse import urljoin

from ...module_utils import _cdi, _runtimes
from ...module_utils._files import checksum
from ...module_utils._versions import numbers, upstream
from .._names import TOOLKIT
from . import changes, containerd, packages, records, systems
from .model import Disruption, Host, Plan, Step

BASE = "nvidia-container-toolkit-base"
PACKAGES = ["nvidia-container-toolkit", BASE, "libnvidia-container-tools", "libnvidia-container1"]
FINGERPRINT = "C95B321B61E88C1809C4F759DDCAE044F796ECB0"
OLDEST_SAFE = "1.19.1"

CDI_WATCH = "nvidia-cdi-refresh.path"
CDI_REFRESH = "nvidia-cdi-refresh.service"
# nvidia-ctk leaves out device nodes that do not exist yet, and a container without /dev/nvidia-uvm has no CUDA.
# The vendor's own condition looks for nvidia.ko, which Debian's packages call otherwise.
CDI_DROP_IN = (
    "[Service]\nExecCondition=\n"
    "ExecStartPre=/usr/bin/nvidia-ctk system create-device-nodes --control-devices --load-kernel-modules\n"
)


def wish(host: Host) -> packages.Wish:
    system, architecture = systems.identify(host.survey)
    manager, installed = packages.manager(host), host.survey["packages"]
    found = next((upstream(installed[name]) or installed[name] for name in PACKAGES if name in installed), "")
    current = records.current(host, TOOLKIT, found, PACKAGES, {})
    # An adopted toolkit stays only if it is safe.
    keep = current if current and (current.origin or numbers(current.version) >= numbers(OLDEST_SAFE)) else None
    url = host.settings["nvidia_toolkit_repo_url"].replace("$format", manager.FORMAT)
    url = url.replace("$arch", getattr(architecture, system.family.manager)).rstrip("/")
    key = urljoin(f"{url}/", "../../../gpgkey"), FINGERPRINT
    repository = packages.repository(host, TOOLKIT, url, key, signs_metadata=True)
    request = packages.request(
        ["nvidia-container-toolkit*", "libnvidia-container*"],
        repository=repository,
        sources=manager.repository_source(host.survey, TOOLKIT, repository),
        packages=PACKAGES,
        version=packages.wanted_version(host, TOOLKIT, keep, ""),
        extras=manager.LOCK_PACKAGES,
        catalog=BASE,
        replaces=current.version if current else "",
    )
    return packages.Wish(TOOLKIT, request, {}, current, not set(manager.LOCK_PACKAGES) <= installed.keys())


def plan(host: Host, result: Plan) -> None:
    wished = wish(host)
    record, steps = packages.plan(host, result, wished, Disruption.NONE)
    if numbers(record.version) < numbers(OLDEST_SAFE):
        result.notes.append(f"toolkit {record.version} is open to CVE-2026-24260; {OLDEST_SAFE} fixes it")
    steps += changes.files(host, TOOLKIT, {changes.drop_in_path(CDI_REFRESH): changes.HEADER + CDI_DROP_IN})
    stale = host.survey["cdi_problems"] or result.has(host.scope, "load") or any(s.action == "packages" for s in steps)
    steps += changes.service(
        host, TOOLKIT, CDI_REFRESH, "restarted" if result.driver_version and stale else None, steps
    )
    steps += changes.service(host, TOOLKIT, CDI_WATCH, None if host.settings.bakes_image else "started", steps)
    if host.settings.removes_driver and result.has(host.scope, "unload"):
        steps.append(Step(TOOLKIT, "cleanup", f"delete {_cdi.SPEC}", arguments={"path": _cdi.SPEC, "content": None}))
    if undo := packages.rollback(host, wished, steps):
        result.rollbacks[TOOLKIT] = undo
    for runtime in host.survey["runtimes"]:
        steps += _runtime(runtime, result)
    result.steps += steps


def _runtime(runtime: _runtimes.Runtime, result: Plan) -> list[Step]:
    name, path, before = runtime["name"], runtime["config_path"], runtime["config"] or ""
    if not runtime["loaded"] or not _runtimes.supports_cdi(runtime):
        cause = "is too old for CDI" if runtime["loaded"] else "does not serve CRI"
        result.notes.append(f"{name} {runtime['version']} {cause}, so its configuration is left alone")
        return []
    after = containerd.configure(runtime)
    if after == before and not _runtimes.lacks(runtime["loaded"]):
        return []
    return [
        Step(
            TOOLKIT,
            "runtime",
            f"turn CDI on and add the nvidia runtime in {path}, and restart {name}",
            Disruption.RESTART if runtime["restart_keeps_containers"] else Disruption.REBOOT,
            {"name": name, "content": after, "replaces": checksum(before)},
            # No context lines: they may hold registry passwords.
            {"diff": changes.diff(path, before, after, context=0)},
        )
    ]
