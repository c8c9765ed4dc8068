"""Builds surveys and settings for tests of planning."""

from ansible_collections.gpufleet.stack.plugins.module_utils._checks import _proof
from ansible_collections.gpufleet.stack.plugins.module_utils._gpu import _mig_layouts
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.cluster import Cluster, Node
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.operations import SITE
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.plan import Host, Scope
from ansible_collections.gpufleet.stack.plugins.plugin_utils._planning import host as planning
from ansible_collections.gpufleet.stack.plugins.plugin_utils._planning.labels import hardware_labels
from ansible_collections.gpufleet.stack.plugins.plugin_utils._settings.reading import resolve
from tests import simulated_host

KERNEL = "6.12.0-1-amd64"
H100 = "2330"
MANAGERS = {"debian": "apt", "ubuntu": "apt"} | dict.fromkeys(("sles", "sles_sap", "opensuse-leap"), "zypper")


def settings(**variables):
    resolved, found = resolve(variables, variables.get)
    assert found == []
    return resolved


def faults(**variables):
    """What the settings check says against these variables."""
    return resolve(variables, variables.get)[1]


def loaded(*handlers, cdi=False, default="runc"):
    return {
        "cdi": cdi,
        "handlers": ["runc", *handlers],
        "default": default,
        "systemd_cgroup": [],
        "like_runc": [],
        "selinux": False,
    }


def runtime(config="version = 2\n", **changes):
    return {
        "name": "containerd",
        "version": "1.7.24",
        "unit": "containerd.service",
        "program": "/usr/bin/containerd",
        "socket": "/run/containerd/containerd.sock",
        "config_path": "/etc/containerd/config.toml",
        "config": config,
        "related_files": {},
        "newer_files": [],
        "not_utf8": {},
        "missing_programs": [],
        "has_low_level_runtime": True,
        "stopped": False,
        "handler_is_a_flag": False,
        "restart_keeps_containers": True,
        "containers_at_risk": 0,
        "serves_kubelet": True,
        "in_use": True,
        "loaded": loaded(),
        **changes,
    }


def survey(system=("debian", "13", "trixie"), gpus=(H100,), **changes):
    return {
        "os": dict(zip(("id", "version", "codename"), system, strict=True))
        | {"package_manager": MANAGERS.get(system[0], "dnf"), "immutable": False},
        "architecture": "x86_64",
        "hostname": "gpu1",
        "machine_id": "aaaa",
        "system_uuid": "",
        "boot_id": "b00t",
        "reboot_requested": False,
        "is_root": True,
        "kernel": KERNEL,
        "next_kernel": KERNEL,
        "kernel_compilers": {},
        "initramfs_command": ["update-initramfs"],
        "secure_boot": {"enabled": False, "certificate": "", "enrolled": False},
        "initramfs_stale": False,
        "switch_board": "",
        "packages_interrupted": False,
        "gpus": [
            {"address": f"0000:{index:02x}:00.0", "device_id": device, "is_display": False, "driver": ""}
            for index, device in enumerate(gpus)
        ],
        "driver": {
            "loaded_version": "",
            "last_version": "",
            "library_version": "",
            "modules": dict.fromkeys([KERNEL, changes.get("next_kernel", KERNEL)]),
            "built_by_dkms": False,
            "runfile": False,
            "other_modules": [],
            "nouveau_in_use": False,
            "pinned_by": [],
            "holders": [],
            "license": {"token_checksum": "", "feature_type": "", "is_unread": False},
        },
        "packages": {},
        "package_sources": [],
        "services": {},
        "runtimes": [runtime()],
        "mig": None,
        "tuning": None,
        "guests": [],
        "gds": None,
        "for_vms": None,
        "watch": {"python": "/usr/bin/python3", "kubeconfig": "/etc/kubelet.conf", "login_fault": "", "trouble": ""},
        "out_of_service": {"guard": "", "quarantine": "", "drained_for": ""},
        "cdi_problems": ["missing"],
        "device_links": True,
        "files": {},
        "proof": _proof.blank(),
        **changes,
    }


def holder(**changes):
    return {"pid": 42, "name": "python", "unit": "", "pod_uid": "", "in_container": False, **changes}


def host(facts=None, cluster=None, scope=None, **variables):
    """A host whose package manager offers the newest version of whatever is asked for."""
    cluster = cluster or Cluster({"gpu1": Node("gpu1")})
    chosen = settings(**variables)
    node = cluster.nodes["gpu1"] if chosen.in_cluster else None
    built = Host("gpu1", scope or Scope(SITE), chosen, simulated_host.as_surveyed(facts or survey()), {}, node, cluster)
    for role, request in planning.package_requests(built).items():
        wanted = request["version"] or {"nvidia_toolkit": "1.20.0", "nvidia_driver": "550"}.get(role, "4.8.3")
        version = wanted if "." in wanted else f"{wanted}.999.01"
        members = dict.fromkeys(request["packages"] + request["packages_if_offered"], f"{version}-1")
        installs = dict(members.items() - built.survey["packages"].items())
        built.resolutions[role] = {
            "version": version,
            "packages": members,
            "install": [f"{name}={version}" for name, version in members.items()] if installs else [],
            "installs": installs,
            "adds": sorted(installs.keys() - built.survey["packages"].keys()),
            "removes": request["remove"],
            "lacking": [],
            "absent_extras": [],
            "reversible": True,
            "key": "KEY",
            "stream": "",
            "uses_reserve": False,
            "more_repositories": [],
            "passed_over": [],
        }
    return built


def plan(*arguments, **variables):
    return planning.plan(host(*arguments, **variables))


def reasons(planned):
    return [blocker.reason for blocker in planned.blockers]


def converged(facts=None, **variables):
    """The survey of a host after its steps have run."""
    facts = facts or survey()
    return simulated_host.as_surveyed(simulated_host.after(facts, plan(facts, **variables).steps))


def labelled_cluster(**changes):
    labels = {"gpufleet.stack/dra": "true", "gpufleet.stack/dcgm-exporter": "true"} | hardware_labels(host())
    return Cluster({"gpu1": Node("gpu1", labels=labels)}, **changes)


def mig_gpu(number=0, pending=None, **instances):
    """An H100 in a survey's `mig`. An instance is written as in _1g_10gb=7."""
    profiles = _mig_layouts.KNOWN_PROFILES[H100]
    state = {"address": f"0000:{number:02x}:00.0", "capable": True, "uuids": [], "profiles": profiles}
    counts = {name[1:].replace("_", "."): count for name, count in instances.items()}
    return state | {
        "instances": counts,
        "gpu_instances": counts,
        "enabled": bool(counts),
        "pending": bool(counts) if pending is None else pending,
    }
