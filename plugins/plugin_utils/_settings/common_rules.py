"""The rules for the settings that belong to no component."""

import re

from .._components import pod_rules
from .._model import selectors, taints
from .._model.blockers import STATUSES
from .._model.conversion import FALSE_WORDS, TRUE_WORDS, BadValue
from .._model.names import OPTIONAL_APIS
from .._model.rules import (
    ABSOLUTE_PATH,
    AT_LEAST_ONE,
    OBJECT_NAME,
    REGISTRY_PATH,
    BadSettings,
    Form,
    Rule,
    list_of,
    without,
)
from .._model.settings import on_controller

SHARE = Form(r"[1-9]\d*|([1-9]\d?|100)%", "a count or a percentage, above 0")
# Every reason is kept in the ledger, which has to fit an annotation.
LONGEST_REASON = 200


def _taint(text: str) -> str:
    """The effect's letter case is put right, as that of a choice is."""
    for effect in ("NoSchedule", "PreferNoSchedule", "NoExecute"):
        text = re.sub(f"(?<=:){effect}$", effect, text, flags=re.IGNORECASE)
    if fault := taints.fault(text):
        raise BadValue(fault)
    return text


def _task_file(path: str) -> str:
    if not on_controller(path).is_file():
        raise BadValue(f"must be a file on the controller, and {on_controller(path)} is none")
    return path


def _reason(text: str) -> str:
    if len(text) > LONGEST_REASON:
        raise BadValue(f"must have at most {LONGEST_REASON} characters, and has {len(text)}")
    return " ".join(text.split())


def _is_no_switch(reason: str) -> str:
    """An INI file or an extra var gives `false` as text, which would hold the node."""
    if reason.lower() in (*TRUE_WORDS, *FALSE_WORDS, "none", "null"):
        raise BadValue(f"is a reason, such as a ticket, and no switch like {reason!r}; leave it out to end the hold")
    return reason


def _statuses(words: list[str]) -> list[str]:
    if unknown := [word for word in words if word.lower() not in STATUSES]:
        raise BadValue(f"must list some of {', '.join(STATUSES)}, not {unknown[0]!r}")
    return [status for status in STATUSES if status in map(str.lower, words)]


def _drain_has_resume(drain: str, resume: str) -> None:
    if drain and not resume:
        raise BadSettings(
            "nvidia_rollout_drain_tasks needs nvidia_rollout_resume_tasks, or nothing would open a node again"
        )


def _abort_or_retry(abort: bool, retry: bool) -> None:
    if abort and retry:
        raise BadSettings("nvidia_rollout_abort and nvidia_rollout_retry are both true; set only one of them")


def _has_a_way_to_the_node(access: str, has_cluster: bool) -> None:
    if access == "api" and not has_cluster:
        raise BadSettings(
            "nvidia_node_access is api but nvidia_cluster_enabled is false, so there is no way to the node"
        )


RULES = [
    Rule(Form(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", "a lower-case Kubernetes name"), "nvidia_cluster_namespace"),
    Rule(ABSOLUTE_PATH, "nvidia_cluster_kubelet_root"),
    Rule(ABSOLUTE_PATH, "nvidia_cluster_host_root"),
    Rule(REGISTRY_PATH, "nvidia_image_registry"),
    Rule(pod_rules.SECRET_NAMES, "nvidia_image_pull_secrets"),
    Rule(Form(r"https?://[\w.:\[\]-]+/?", "a URL such as http://proxy.example.com:3128"), "nvidia_package_proxy"),
    Rule(list_of("|".join(OPTIONAL_APIS), f"some of {', '.join(OPTIONAL_APIS)}"), "nvidia_render_apis"),
    # Our DaemonSets
    Rule(OBJECT_NAME, "nvidia_daemonsets_priority_class"),
    Rule(SHARE, "nvidia_daemonsets_max_unavailable"),
    Rule(pod_rules.object_labels, "nvidia_daemonsets_labels"),
    Rule(pod_rules.annotations, "nvidia_daemonsets_annotations", as_typed=True),
    Rule(pod_rules.tolerations, "nvidia_daemonsets_tolerations", as_typed=True),
    Rule(pod_rules.typed_mapping, "nvidia_daemonsets_pod_security_context", as_typed=True),
    # The node
    Rule(AT_LEAST_ONE, "nvidia_node_timeout"),
    Rule(_taint, "nvidia_node_taint"),
    Rule(pod_rules.node_labels, "nvidia_node_labels"),
    Rule(_has_a_way_to_the_node, "nvidia_node_access", "nvidia_cluster_enabled"),
    Rule(_reason, "nvidia_node_hold"),
    Rule(_is_no_switch, "nvidia_node_hold"),
    Rule(_statuses, "nvidia_report_fail_on"),
    # Rollouts
    Rule(_reason, "nvidia_rollout_reason"),
    Rule(SHARE, "nvidia_rollout_max_unavailable"),
    Rule(SHARE, "nvidia_repair_max_nodes"),
    Rule(AT_LEAST_ONE, "nvidia_rollout_initial_batch"),
    Rule(AT_LEAST_ONE, "nvidia_rollout_max_failures"),
    Rule(AT_LEAST_ONE, "nvidia_rollout_slot_timeout"),
    Rule(AT_LEAST_ONE, "nvidia_rollout_drain_timeout"),
    Rule(without(selectors.fault), "nvidia_rollout_protected_pods"),
    Rule(_task_file, "nvidia_rollout_drain_tasks"),
    Rule(_task_file, "nvidia_rollout_resume_tasks"),
    Rule(_task_file, "nvidia_maintain_tasks"),
    Rule(_drain_has_resume, "nvidia_rollout_drain_tasks", "nvidia_rollout_resume_tasks"),
    Rule(_abort_or_retry, "nvidia_rollout_abort", "nvidia_rollout_retry"),
]
