"""The checks that read a node's test pod: workload and, where we cannot log in, those of the GPUs themselves."""

from collections.abc import Callable

from ...module_utils._checks import _fabric, _health, _results
from ...module_utils._checks._results import CheckResult
from ...module_utils._gpu import _smi
from ...module_utils._system._process import HostError
from .._model.cluster_checks import CheckedNode, NotYet, View
from .grants import COUNT_LABEL, NoGpu
from .probe_pods import Finished, ProbePods
from .probe_specs import BYSTANDER, CUDA, SURVEY

Check = Callable[[CheckedNode, Finished], CheckResult]

READ_LOGS = "Run validate with the toolkit and cuda checks on, and read the allocator's log."
REPLACE_NODE = "Drain the node, and have it repaired or replaced."


def run(name: str, view: View, checked: CheckedNode, test_pods: ProbePods) -> CheckResult:
    # Before any pod, which would get only the healthy ones. The count is also off while a plugin restarts.
    if name == "driver" and (lost := view.nodes.get(checked.node.name, checked.node).unhealthy_gpus):
        raise NotYet(
            "devices_unhealthy", f"the device plugin holds {lost} of the Node's devices to be unhealthy", REPLACE_NODE
        )
    try:
        return CHECKS[name](checked, test_pods.finished(view, checked))
    except NoGpu as lack:
        return lack.result
    except HostError as error:
        return _results.failed("gpu_unreadable", str(error), REPLACE_NODE)


def _workload(_checked: CheckedNode, pod: Finished) -> CheckResult:
    if fault := _cuda_fault(pod):
        return _results.failed("test_pod_failed", f"the test pod failed: {fault}", READ_LOGS)
    if BYSTANDER not in pod.endings:
        return _results.skipped("the test pod ended before all of its containers had run", "Run again.")
    # With no GPU the runtime injects no nvidia-smi, so that container cannot even start.
    if not pod.endings[BYSTANDER]["exitCode"]:
        message = "a container that asked for no GPU sees the GPUs, because nvidia is the default runtime"
        # Only a warning: it is the administrator's choice or, as on EKS, that of the node's image.
        return _results.warned(
            "gpus_not_isolated", message, "Make runc the default runtime, unless you trust every image."
        )
    return _results.passed("a pod ran CUDA on the GPU that it asked for, and a container that asked for none saw none")


def _driver(checked: CheckedNode, pod: Finished) -> CheckResult:
    gpus = _gpus(pod)
    if not pod.grant.is_idle:
        return _results.in_use(f"the driver works, but the pod could get only {len(gpus)} of the GPUs")
    seen = f"nvidia-smi in a pod sees {len(gpus)} GPU(s)"
    if not pod.grant.is_all:
        return _of_all(pod, _results.passed(seen))
    checked.gpus = [gpu.summary() for gpu in gpus]
    # GPU Feature Discovery may count MIG instances.
    labelled = checked.node.number(COUNT_LABEL)
    expected = checked.expected_gpus or (labelled if labelled > len(checked.devices) else 0)
    if len(gpus) < expected:
        fix = f"{REPLACE_NODE} If GPUs were removed on purpose, set nvidia_node_gpu_count."
        result = _results.failed("gpus_missing", f"{len(gpus)} GPU(s) found, {expected} expected", fix)
    elif pod.grant.by_claim and not (expected or labelled):  # a ResourceSlice has no capacity to compare with
        message = f"{seen}, and nothing says how many it should"
        result = _results.warned("gpu_count_unknown", message, "Set nvidia_node_gpu_count.")
    else:
        result = _results.passed(seen)
    return _results.measured(result, gpus=len(gpus))


def _cuda(_checked: CheckedNode, pod: Finished) -> CheckResult:
    if fault := _cuda_fault(pod):
        return _results.failed("cuda_failed", fault, REPLACE_NODE)
    return _of_all(pod, _results.passed(f"the sample's output is right on {pod.grant.count} GPU(s)"))


def _of_all(pod: Finished, result: CheckResult) -> CheckResult:
    """A fault on some of the GPUs is a fault, but a pass on some is no proof."""
    if pod.grant.is_all or result["status"] == "fail":
        return result
    if not pod.grant.is_idle:
        return _results.in_use("some GPUs are in use")
    if result["status"] == "skip":
        return result
    # Waiting would not help, and the Node must be able to open.
    message = f"{result['message']}; one pod can get only {pod.grant.count} of this Node's devices"
    partial = _results.warned(
        "not_all_checked", message, result["fix"] or "To check them all, set nvidia_node_access: host."
    )
    partial["findings"] = [*result["findings"], *partial["findings"]]
    return partial


def _gpus(pod: Finished) -> list[_smi.Gpu]:
    if fault := _fault(pod, SURVEY):
        raise HostError(f"nvidia-smi does not work in a pod that has a GPU: {fault}")
    return _smi.parse(pod.read_log(SURVEY))


def _cuda_fault(pod: Finished) -> str:
    return "; ".join(filter(None, (_fault(pod, f"{CUDA}-{number}") for number in range(pod.grant.count))))


def _fault(pod: Finished, container: str) -> str:
    ending = pod.endings.get(container, {"exitCode": "nothing", "message": "it never ran"})
    said = " ".join(ending.get("message", "").split())[-300:]
    return f"container {container} exited with {ending['exitCode']}: {said}".rstrip(": ") if ending["exitCode"] else ""


# With the host checks that are declared as `in_pod`.
CHECKS: dict[str, Check] = {
    "driver": _driver,
    "health": lambda _, pod: _of_all(pod, _health.check(_gpus(pod), None, in_pod=True)),
    "fabric": lambda _, pod: _of_all(pod, _fabric.check_registration(_gpus(pod))),
    "cuda": _cuda,
    "workload": _workload,
}
