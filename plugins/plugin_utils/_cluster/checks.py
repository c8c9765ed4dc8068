"""The checks that look at a node through the API server. All nodes are checked in one polling loop."""

import contextlib
from collections.abc import Callable
from functools import partial

from ...module_utils import _checks, _metrics
from ...module_utils._checks import Result
from ...module_utils._versions import numbers
from .. import _catalog, _names
from . import pod_checks
from .api import Api, ClusterError
from .probe_pods import ProbePods
from .targets import NotYet, Target, View
from .waiting import Poll


def run(
    api: Api,
    targets: list[Target],
    test_pods: ProbePods,
    poll: Poll,
    on_done: Callable[[Target], None] = lambda _: None,
) -> None:
    """Fill in each target's results. A check that is not true yet is tried again until the deadline."""
    checks: dict[str, Callable[[View, Target], Result]] = {
        "dra": _check_dra,
        "device_plugin": _check_device_plugin,
        **{name: partial(pod_checks.run, check, test_pods) for name, check in pod_checks.CHECKS.items()},
        "metrics": _check_metrics,
    }
    unsettled: dict[tuple[str, str], NotYet] = {}
    try:
        for _ in poll:
            view = View(api, targets)
            unsettled = {key: wait for target in targets for key, wait in _advance(view, target, checks).items()}
            for target in (target for target in targets if not target.open_checks()):
                with contextlib.suppress(ClusterError):
                    test_pods.clean_up(target.node.name)
                on_done(target)
            targets = [target for target in targets if target.open_checks()]
            if not unsettled:
                return
            (node, name), wait = next(iter(unsettled.items()))
            others = f" (and {len(unsettled) - 1} more)" if len(unsettled) > 1 else ""
            poll.waiting_for(f"{name} on {node}: {wait}{others}")
    finally:
        with contextlib.suppress(ClusterError):
            test_pods.clean_up()
    for target in targets:
        for name in target.open_checks():
            last = unsettled.get((target.node.name, name))
            late = _checks.failed(f"{last} (waited {poll.timeout:.0f} s)", last.fix) if last else None
            target.results[name] = _blocked(name, target) or late or _checks.skipped("time ran out")
        on_done(target)


def _blocked(name: str, target: Target) -> Result | None:
    # What runs in the test pod needs an allocator first.
    blocked = _catalog.blocked_by_prerequisite(name, target.results)
    without_pod = {key: result for key, result in target.results.items() if key in _catalog.ALLOCATOR_CHECKS}
    return blocked or (
        _catalog.blocked_by_prerequisite("workload", without_pod) if name in _catalog.POD_CHECKS else None
    )


def _advance(
    view: View, target: Target, checks: dict[str, Callable[[View, Target], Result]]
) -> dict[tuple[str, str], NotYet]:
    waits: dict[tuple[str, str], NotYet] = {}
    for name in target.open_checks():
        needs = (
            *_catalog.CHECKS[name].needs,
            *(_catalog.ALLOCATOR_CHECKS if name in _catalog.POD_CHECKS else ()),
        )
        if any((target.node.name, earlier) in waits for earlier in needs):
            continue
        try:
            target.results[name] = _blocked(name, target) or checks[name](view, target)
        except NotYet as wait:
            waits[target.node.name, name] = wait
        except ClusterError as error:
            fix = "Check the API server, and the permissions of the account that runs the playbook."
            if error.status in (401, 403):
                target.results[name] = _checks.failed(str(error).rstrip("."), fix)
            else:
                waits[target.node.name, name] = NotYet(str(error).rstrip("."), fix)
    return waits


def _check_device_plugin(view: View, target: Target) -> Result:
    fix = "Read the log of the node's device plugin, which also says which GPUs it holds to be unhealthy."
    is_ours = _names.DEVICE_PLUGIN in target.own_roles
    if is_ours:
        if not target.node.runs(_names.DEVICE_PLUGIN):
            return _not_installed(_names.DEVICE_PLUGIN)
        view.ready_pod(target, _names.DEVICE_PLUGIN)
    offered = view.nodes.get(target.node.name, target.node).offered
    # Someone else's may share GPUs in ways of its own, or hide MIG instances.
    least = len(target.devices) * target.replicas if is_ours else len(target.gpus)
    if sum(offered.values()) < max(least, 1):
        raise NotYet(f"the Node offers {sum(offered.values())} GPU(s), and should offer {least or 'some'}", fix)
    return _checks.passed(f"the Node offers {', '.join(f'{count} {name}' for name, count in offered.items())}")


def _check_dra(view: View, target: Target) -> Result:
    devices = view.devices.get(target.node.name, [])
    if _names.DRA in target.own_roles:
        if not target.node.runs(_names.DRA):
            return _not_installed(_names.DRA)
        view.ready_pod(target, _names.DRA)
    fix = "Read the log of the node's DRA kubelet plugin. It finds devices only when it starts, so restart its pod."
    published = {device.uuid for device in devices}
    missing = [name for name, device in target.devices.items() if device["uuid"] not in published]
    if not devices:
        raise NotYet("the node's ResourceSlices list no GPU", fix)
    if missing:
        raise NotYet(f"the node's ResourceSlices lack GPU {', '.join(missing)}", fix)
    if target.gpus and len(published) > len(target.devices):
        message = f"the node's ResourceSlices list {len(published)} devices, but the host has {len(target.devices)}"
        raise NotYet(message, fix)
    stale = {device.driver_version for device in devices if numbers(device.driver_version) != numbers(target.driver)}
    if target.driver and stale:
        raise NotYet(f"the node's ResourceSlices name driver {stale.pop()}, but {target.driver} is loaded", fix)
    if _names.DRA in target.own_roles and (controller := view.crashing_controller()):
        message = f"the node publishes its GPUs, but the compute-domain controller does not run: {controller.trouble}"
        return _checks.warned(message, f"Run kubectl describe pod -n {controller.namespace} {controller.name}.")
    split = " and MIG instance(s)" * any(device.kind == "mig" for device in devices)
    return _checks.passed(f"the node publishes all {len(published)} GPU(s){split}")


def _check_metrics(view: View, target: Target) -> Result:
    fix = "Read the log of the node's dcgm-exporter pod."
    if _names.EXPORTER in target.own_roles:
        if not target.node.runs(_names.EXPORTER):
            return _not_installed(_names.EXPORTER)
        pod = view.ready_pod(target, _names.EXPORTER)
    else:
        found = [pod for pod in view.all_pods.get(target.node.name, []) if pod.plays == _names.EXPORTER]
        if not found:
            raise NotYet("no dcgm-exporter pod runs on the node", "Install one, or set nvidia_dcgm_exporter_enabled.")
        pod = found[0]
    series = view.series(pod)
    if gap := _metrics.gap(series, target.gpus):
        raise NotYet(f"pod {pod} serves no series for {gap}", fix)
    return _checks.passed(_metrics.success(series))


def _not_installed(role: str) -> Result:
    return _checks.failed(f"the Node lacks the label {_names.node_label(role)}", f"Run site, or switch {role} off.")
