"""The check `dra`: the Node's ResourceSlices list the GPUs that its host has."""

from dataclasses import replace

from ....module_utils._checks import _results
from ....module_utils._checks._results import CheckResult
from ....module_utils._system._versions import numbers
from ..._model.cluster import Device
from ..._model.cluster_checks import CheckedNode, NotYet, View, not_installed
from ..._model.roles import DRA
from ..._model.wording import some


def run(view: View, checked: CheckedNode) -> CheckResult:
    if DRA in checked.own_roles:
        if not checked.node.runs(DRA):
            return not_installed(DRA)
        view.ready_pod(checked, DRA)
    # With PassthroughSupport each GPU is listed again for virtual machines, under another UUID.
    listed = view.devices.get(checked.node.name, [])
    devices = [device for device in listed if device.kind != "vfio"]
    if listed and not devices and not checked.gpus:
        return _results.passed(f"virtual machines have all {len(listed)} GPU(s) of the node")
    _require_the_hosts_devices(devices, checked)
    if tainted := [f"{device.name} ({', '.join(device.taints)})" for device in devices if device.taints]:
        fix = "Run the health check and have the GPU repaired. The plugin lifts its taints only when its pod restarts."
        return _results.failed(
            "device_tainted", f"the DRA driver has tainted {some(tainted)}", fix, remedy="restart_service"
        )
    if any(device.is_placeholder and not device.has_counters for device in devices):
        message = "the API server drops the counters of DynamicMIG, so jobs can be given instances that overlap"
        return _results.failed(
            "counters_dropped", message, "Turn on the Kubernetes gate DRAPartitionableDevices, or turn DynamicMIG off."
        )
    if DRA in checked.own_roles and (controller := view.crashing_controller(DRA)):
        message = f"the node publishes its GPUs, but the compute-domain controller does not run: {controller.trouble}"
        return _results.warned(
            "controller_down", message, f"Run kubectl describe pod -n {controller.namespace} {controller.name}."
        )
    has_instances = any(device.kind == "mig" and not device.is_placeholder for device in devices)
    split = " and MIG instance(s)" if has_instances else ""
    count = len({device.uuid for device in devices})
    return _results.measured(_results.passed(f"the node publishes all {count} GPU(s){split}"), devices=count)


def _require_the_hosts_devices(devices: list[Device], checked: CheckedNode) -> None:
    fix = "Read the log of the node's DRA kubelet plugin. It finds devices only when it starts, so restart its pod."
    if not devices:
        raise NotYet("devices_missing", "the node's ResourceSlices list no GPU", fix)
    published = {device.uuid for device in devices}
    # The slices do not list the instances that exist on a GPU that is split on demand.
    on_demand = split_on_demand(devices)
    gpus = [{**gpu, "instances": []} if gpu["uuid"] in on_demand else gpu for gpu in checked.gpus]
    expected = replace(checked, gpus=gpus).devices
    if missing := [name for name, device in expected.items() if device["uuid"] not in published]:
        raise NotYet("devices_missing", f"the node's ResourceSlices lack GPU {', '.join(missing)}", fix)
    if gpus and len(published) > len(expected):
        message = f"the node's ResourceSlices list {len(published)} devices, but the host has {len(expected)}"
        raise NotYet("slices_stale", message, fix)
    stale = {device.driver_version for device in devices if numbers(device.driver_version) != numbers(checked.driver)}
    if checked.driver and stale:
        message = f"the node's ResourceSlices name driver {stale.pop()}, but {checked.driver} is loaded"
        raise NotYet("slices_stale", message, fix)


def split_on_demand(devices: list[Device]) -> set[str]:
    """Return the UUIDs of the GPUs on which the DRA driver makes MIG instances as jobs ask for them."""
    return {device.uuid for device in devices if device.is_placeholder}
