"""Plans which devices VFIO gets, and which it gives back."""

from dataclasses import dataclass, replace

from ....module_utils._components._nvidia_vfio import BINDING_AT_BOOT
from ....module_utils._gpu import _vfio
from ....module_utils._system._process import HostError
from ..._model import changes, hardware
from ..._model.blockers import Blocker
from ..._model.plan import Host, Plan
from ..._model.roles import VFIO, VGPU
from ..._model.steps import Disruption, Step, TaskStep
from ..._model.wording import some
from ..._packages import records
from .. import vm_hosts
from . import at_boot


@dataclass(frozen=True, kw_only=True)
class BindDevices(TaskStep):
    """The fields are options of the module _bind_vfio. Our other devices are given back."""

    action = "bind"
    task_fields = ("devices", "services")
    voids_proof = True

    devices: list[str]
    services: list[str]


def plan(host: Host, result: Plan) -> list[Step]:
    found, chosen = vm_hosts.surveyed(host)["devices"], _chosen(host)
    wanted = _with_their_groups(host, chosen)
    steps = [*vm_hosts.plan(host, VFIO), *changes.write(host, VFIO, at_boot.files(vm_hosts.surveyed(host)["python"]))]
    steps += changes.service(host, VFIO, BINDING_AT_BOOT, None, steps)
    arriving = [address for address in wanted if not _vfio.is_vfio(found[address]["driver"])]
    leaving = [address for address in _ours(host) if address not in wanted]
    if arriving or leaving:
        words = [f"bind {some(arriving)} to VFIO"] if arriving else []
        words += [f"give {some(leaving)} back"] if leaving else []
        takes_from_driver = any(_vfio.is_nvidias(found[address]["driver"]) for address in arriving)
        cost = Disruption.RELOAD if leaving or takes_from_driver else vm_hosts.cost_of_new_devices(host)
        undo = (_bind(host, "restore the binding", [address for address in _ours(host) if address in found]),)
        steps.append(replace(_bind(host, "; ".join(words), chosen), disruption=cost, undo=undo))
    elif wanted != _ours(host):
        steps.append(_bind(host, f"have {some(wanted)} bound to VFIO at each boot", chosen))
    return steps


def plan_removal(host: Host, result: Plan) -> list[Step]:
    steps = vm_hosts.plan_removal(host, result, VFIO)
    steps += changes.disabled_services(host, VFIO, [BINDING_AT_BOOT])
    steps += changes.clean_up(host, VFIO, dict.fromkeys(at_boot.PATHS))
    if not _ours(host):
        return steps
    if module := host.survey["driver"]["modules"][host.survey["kernel"]]:
        result.driver_version = module["version"]  # the step loads it
    give_back = replace(_bind(host, f"give {some(_ours(host))} back", []), disruption=Disruption.RELOAD)
    return [*steps, give_back]


def _ours(host: Host) -> list[str]:
    return _vfio.recorded(host.survey["files"].get(_vfio.RECORD, ""))


def _bind(host: Host, summary: str, devices: list[str]) -> BindDevices:
    return BindDevices(role=VFIO, summary=summary, devices=devices, services=host.settings.users_gpu_units)


def _chosen(host: Host) -> list[str]:
    """Return the addresses of the GPUs and NVSwitches that the settings name."""
    named = host.settings.nvidia_vfio_gpus
    gpus = [gpu["address"] for gpu in hardware.gpus_in_use(host.survey, host.settings)]
    by_name: dict[int | str, str] = {**dict(enumerate(gpus)), **{address: address for address in gpus}}
    if unknown := [] if named == "all" else [name for name in named if name not in by_name]:
        message = f"nvidia_vfio_gpus names {unknown[0]}, and the host's GPUs 0 to {len(gpus) - 1} are {', '.join(gpus)}"
        raise Blocker("bad_vfio_devices", message, "Change nvidia_vfio_gpus for this host.")
    found = vm_hosts.surveyed(host)["devices"]
    switches = [address for address, device in found.items() if device["kind"] == "nvswitch"]
    chosen = gpus if named == "all" else [by_name[name] for name in named]
    return [*chosen, *switches] if host.settings.nvidia_vfio_nvswitches_enabled else chosen


def _with_their_groups(host: Host, chosen: list[str]) -> list[str]:
    """While the IOMMU is off there are no groups. The module looks again after the reboot."""
    found = vm_hosts.surveyed(host)["devices"]
    try:
        wanted = _vfio.with_their_groups(chosen, found)
    except HostError as error:
        fix = "A guest gets a whole group. Turn ACS on in the firmware, move a card, or change nvidia_vfio_gpus."
        raise Blocker("iommu_group_shared", str(error), fix) from None
    removes_our_manager = host.settings.removes(VGPU) and records.path(VGPU) in host.survey["files"]
    for address in wanted:
        override = found[address]["driverctl_override"]
        if override and not _vfio.is_vfio(override):
            message = f"driverctl gives {address} to {override}, which is someone else's wish"
            raise Blocker("not_ours", message, f"Run driverctl unset-override {address}, or change nvidia_vfio_gpus.")
        if found[address]["virtual_functions"] and not removes_our_manager:
            message = f"the GPU at {address} has virtual functions, as on a host for vGPUs"
            raise Blocker(
                "not_ours", message, "Set nvidia_vgpu_enabled: true if we made them, or run sriov-manage -d ALL."
            )
    return wanted
