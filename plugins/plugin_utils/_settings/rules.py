"""What an argument spec cannot say: the form of a value, and how settings must fit together."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ...module_utils._versions import numbers
from .._cluster import taints
from .._names import CLUSTER_ROLES, DRA, VALIDATION

OLDEST_TOOLKIT = "1.18.0"  # the first with nvidia-cdi-refresh.service

_URL = (r"(https?://[^\s/@]+|file://)(/[^\s#]*)?", "an http, https or file URL")
_KEY = (f"auto|{_URL[0]}", f"auto or {_URL[1]}")
_PATH = (r"/[^\0\n:]*", "an absolute path")
_REPOSITORY = (r"[A-Za-z0-9][\w.:-]*(/[a-z0-9][\w.-]*)*/?", "a registry host and path, with no scheme")
_SECONDS = (r"[1-9]\d*", "at least 1")

FORMS = {
    "nvidia_cluster_namespace": (r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", "a lower-case Kubernetes name"),
    "nvidia_cluster_kubelet_root": _PATH,
    "nvidia_image_registry": _REPOSITORY,
    "nvidia_driver_branch": (r"auto|\d{3}", "auto or a branch such as 580"),
    "nvidia_driver_version": (
        r"auto|\d{3}(\.\d+){1,2}",
        "auto or a full version such as 580.178.04 (a branch goes in nvidia_driver_branch)",
    ),
    "nvidia_driver_repo_url": _URL,
    "nvidia_driver_repo_key": _KEY,
    "nvidia_driver_root": _PATH,
    "nvidia_toolkit_version": (r"auto|\d+\.\d+\.\d+", "auto or a version such as 1.20.0"),
    "nvidia_toolkit_repo_url": _URL,
    "nvidia_toolkit_repo_key": _KEY,
    "nvidia_rollout_drain_timeout": _SECONDS,
    "nvidia_validation_timeout": _SECONDS,
    "nvidia_validation_command_timeout": _SECONDS,
    **{f"{role}_repository": _REPOSITORY for role in (*CLUSTER_ROLES, VALIDATION)},
    **{f"{role}_image": (r"[a-z0-9][a-z0-9._/-]*", "an image name") for role in (*CLUSTER_ROLES, VALIDATION)},
    **{
        f"{role}_version": (r"\w[\w.-]{0,127}|sha256:[0-9a-f]{64}", "an image tag or digest")
        for role in (*CLUSTER_ROLES, VALIDATION)
    },
}


def form_fault(name: str, value: Any) -> str:
    if name == "nvidia_node_taint" and value:
        return taints.fault(value)
    if name not in FORMS or value == "":
        return ""
    pattern, description = FORMS[name]
    if re.fullmatch(pattern, str(value), re.ASCII):
        return ""
    if re.search(r"//[^/]*@", str(value)):
        return "must not hold a password, which would reach logs; put that in /etc/apt/auth.conf.d on the hosts"
    return f"must be {description}, not {value!r}"


def combination_faults(values: Mapping[str, Any]) -> Iterator[str]:
    branch, version = values["nvidia_driver_branch"], values["nvidia_driver_version"]
    if "auto" not in (branch, version) and not version.startswith(f"{branch}."):
        yield f"nvidia_driver_version {version} is not of nvidia_driver_branch {branch}; set only one of them"
    toolkit = values["nvidia_toolkit_version"]
    if toolkit != "auto" and numbers(toolkit) < numbers(OLDEST_TOOLKIT):
        yield f"nvidia_toolkit_version must be {OLDEST_TOOLKIT} or newer, not {toolkit}"
    if values[f"{DRA}_enabled"] == "true" and not values["nvidia_cluster_enabled"]:
        yield "nvidia_dra_enabled is true but nvidia_cluster_enabled is false; the DRA driver needs a cluster"
    if values["nvidia_driver_enabled"] and values["nvidia_driver_root"] != "/":
        yield "nvidia_driver_root is for a driver that someone else installed; set nvidia_driver_enabled: false with it"
