"""Validation. It installs nothing; its test pod and the running of checks are in _checks."""

from ..._model.plan import Host
from ..._model.roles import ALLOCATORS, VALIDATION
from ..._model.rules import ABSOLUTE_PATH, AT_LEAST_ONE, Form, Rule, list_of
from .. import allocators, pod_rules
from ..component import Component


class Validation(Component):
    def rules(self) -> list[Rule]:
        return [
            *pod_rules.of_image(VALIDATION),
            Rule(Form(r"[1-4]", "1, 2, 3 or 4"), "nvidia_validation_dcgm_diag_level"),
            Rule(ABSOLUTE_PATH, "nvidia_validation_status_dir"),
            Rule(AT_LEAST_ONE, "nvidia_validation_timeout"),
            Rule(AT_LEAST_ONE, "nvidia_validation_command_timeout"),
            Rule(pod_rules.words, "nvidia_validation_wait_for_files", as_typed=True),
            Rule(list_of(ABSOLUTE_PATH.pattern, "absolute paths"), "nvidia_validation_wait_for_files"),
            Rule(list_of(r"[\w.-]+(/\d+)?", "codes, adapters or ports"), "nvidia_validation_links_ignored"),
        ]

    def cluster_wide_settings(self) -> list[str]:
        """All Nodes are checked in one loop, with one kind of test pod."""
        shared = ("repository", "image", "version", "image_pull_policy", "image_pull_secrets", "timeout")
        return [f"{VALIDATION}_{name}" for name in shared]

    def why_check_is_needless(self, check: str, host: Host) -> str:
        if check != "workload" or not host.node:
            return ""
        has_allocator = any(map(host.will_run, ALLOCATORS)) or allocators.someone_elses(host, host.node)
        return "" if has_allocator else "no allocator runs on the node"


COMPONENT = Validation(VALIDATION)
