"""For tests of the burn-in."""

from lab import client
from tests.rollouts import LEAN

NODE = "count=2,containerd=2"
EQUIPPED = LEAN | {
    "nvidia_dcgm_enabled": True,
    "nvidia_dcgm_mode": "engine_on_host",
    "nvidia_nccl_enabled": True,
    "nvidia_validation_nccl_timeout": 20,
    "nvidia_rollout_slot_timeout": 60,
}
PASSED, FAILED = ("ready", "burn_in_passed"), ("failed", "burn_in_failed")


def outcomes(run):
    return {name: run.outcome(name) for name in run.report["hosts"]}


def codes(run, node, check):
    return {finding["code"] for finding in run.host(node)["checks"][check]["findings"]}


def has_a_process_on_a_gpu(node):
    return "<process_info>" in client.ssh(node, "nvidia-smi -q -x")
