"""What an argument spec cannot say: the form of a value, and how settings must fit together."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ...module_utils._versions import numbers
from .._cluster import syntax, taints
from .._names import CLUSTER_ROLES, DCGM_ROLES, DRA, VALIDATION
from . import counters
from .conversion import BadValue

OLDEST_TOOLKIT = "1.14.0"  # our unit needs its nvidia-ctk system commands

_URL = (r"(https?://[^\s/@]+|file://)(/[^\s#]*)?", "an http, https or file URL")
_KEY = (f"{_URL[0]}|(?!.*://).+", f"auto, a file on the controller, or {_URL[1]}")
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
    "nvidia_driver_epel_url": (f"none|{_URL[0]}", f"none or {_URL[1]}"),
    "nvidia_driver_root": _PATH,
    "nvidia_driver_module_options_file": (r"/etc/modprobe\.d/[\w.-]+\.conf", "a .conf file in /etc/modprobe.d"),
    "nvidia_package_proxy": (r"https?://[\w.:\[\]-]+/?", "a URL such as http://proxy.example.com:3128"),
    "nvidia_toolkit_version": (r"auto|\d+\.\d+\.\d+", "auto or a version such as 1.20.0"),
    "nvidia_toolkit_repo_url": _URL,
    "nvidia_toolkit_repo_key": _KEY,
    **{f"{role}_package_version": (r"auto|\d+(\.\d+){2,3}", "auto or a version such as 4.6.0") for role in DCGM_ROLES},
    "nvidia_dcgm_exporter_address": (
        r"([\w.-]*|\[[0-9a-fA-F:]+\]):([1-9]\d{0,3}|[1-5]\d{4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5])",
        "an address and port such as :9400 or 127.0.0.1:9400",
    ),
    "nvidia_dcgm_exporter_job_mapping_directory": (
        r"/[\w./-]+",
        "an absolute path of letters, digits, '.', '_' and '-'",
    ),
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


def checked(name: str, value: Any) -> Any:
    if value != "" and (fault := _form_fault(name, value)):
        raise BadValue(fault)
    return value


def _form_fault(name: str, value: Any) -> str:
    if name in STRUCTURES:
        return STRUCTURES[name](value)
    pattern, description = FORMS.get(name, (r"(?s).*", ""))
    if re.fullmatch(pattern, str(value), re.ASCII):
        return ""
    if re.search(r"//[^/]*@", str(value)):
        return "must not hold a password, which would reach logs; put that in the hosts' own apt or dnf settings"
    return f"must be {description}, not {value!r}"


def _packages_fault(names: list[str]) -> str:
    bad = [name for name in names if not re.fullmatch(r"\w[\w.+-]*", name.replace("{b}", "0"), re.ASCII)]
    return f"must list package names with no version, not {bad[0]!r}" if bad else ""


def _units_fault(names: list[str]) -> str:
    bad = [name for name in names if not re.fullmatch(r"\w[\w:.@-]*", name, re.ASCII)]
    return f"must list systemd units, not {bad[0]!r}" if bad else ""


def _module_options_fault(options: dict[str, str]) -> str:
    for key, value in options.items():
        if not re.fullmatch(r'(nvidia[\w-]*\.)?\w+=([^\s"\\]+|"[^\n"\\]*")', f"{key}={value}", re.ASCII):
            return f"must map names such as NVreg_EnableGpuFirmware to single words, not {key}: {value!r}"
        if value in ("true", "false"):
            return f"has {key}: {value}; the modules take 1 or 0"
    return ""


def _node_labels_fault(labels: dict[str, str]) -> str:
    reserved = [key for key in labels if key.startswith("gpufleet.stack/")]
    return f"cannot set {reserved[0]}, which the collection manages" if reserved else syntax.labels_fault(labels)


STRUCTURES: dict[str, Callable[[Any], str]] = {
    "nvidia_node_taint": taints.fault,
    "nvidia_node_labels": _node_labels_fault,
    "nvidia_driver_packages": _packages_fault,
    "nvidia_driver_services": _units_fault,
    "nvidia_driver_module_options": _module_options_fault,
    "nvidia_dcgm_exporter_counters": counters.fault,
}


def release_faults(values: Mapping[str, Any]) -> Iterator[str]:
    branch, version = values["nvidia_driver_branch"], values["nvidia_driver_version"]
    if "auto" not in (branch, version) and not version.startswith(f"{branch}."):
        yield f"nvidia_driver_version {version} is not of nvidia_driver_branch {branch}; set only one of them"


def combination_faults(values: Mapping[str, Any]) -> Iterator[str]:
    yield from release_faults(values)
    if values["nvidia_driver_gpu_model"] != "auto" and values["nvidia_driver_activate"]:
        yield "nvidia_driver_gpu_model is for baking an image; set nvidia_driver_activate: false with it"
    toolkit = values["nvidia_toolkit_version"]
    if toolkit != "auto" and numbers(toolkit) < numbers(OLDEST_TOOLKIT):
        yield f"nvidia_toolkit_version must be {OLDEST_TOOLKIT} or newer, not {toolkit}"
    if values[f"{DRA}_enabled"] == "true" and not values["nvidia_cluster_enabled"]:
        yield "nvidia_dra_enabled is true but nvidia_cluster_enabled is false; the DRA driver needs a cluster"
    if values["nvidia_dcgm_mode"] == "cluster" and not values["nvidia_cluster_enabled"]:
        yield "nvidia_dcgm_mode is cluster but nvidia_cluster_enabled is false; set it to host or auto"
    if values["nvidia_mig_enabled"] and values["nvidia_mig_state"] == "present" and not values["nvidia_mig_layout"]:
        yield "nvidia_mig_enabled needs a nvidia_mig_layout; to turn MIG off, set nvidia_mig_state: absent"
    if values["nvidia_driver_enabled"] and values["nvidia_driver_root"] != "/":
        yield "nvidia_driver_root is for a driver that someone else installed; set nvidia_driver_enabled: false with it"
