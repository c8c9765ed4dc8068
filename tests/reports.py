"""Made-up reports, for the tests of what is rendered from them and for the picture in the docs."""

import uuid
import zlib

CHECKS = ("driver", "health", "fabric", "cuda", "next_boot", "toolkit", "dra", "workload", "metrics")
RESET = "Drain the node, then reset the GPU (nvidia-smi --gpu-reset) or reboot."


def check(status="pass", message="as expected", fix="", on=True, code="fault"):
    finding = {"code": code, "gpu": "", "severity": status, "remedy": "person", "message": message}
    found = {
        "time": None,
        "recalled": False,
        "measurements": {},
        "findings": [finding] if status in ("warn", "fail") else [],
    }
    return {"status": status, "message": message, "fix": fix, **found, "on": on}


def step(summary, disruption="none"):
    return {
        "role": "nvidia_driver",
        "action": "install",
        "summary": summary,
        "disruption": disruption,
        "selected": True,
    }


def gpu(seed, number=0, **changes):
    return {
        "uuid": f"GPU-{uuid.uuid5(uuid.NAMESPACE_DNS, f'{seed}.{number}')}",
        "address": f"0000:{0x18 + 0x20 * number:02x}:00.0",
        "product": "NVIDIA H100 80GB HBM3",
        "serial": f"165{zlib.crc32(f'{seed}.{number}'.encode()):010}",
        "vbios": "96.00.74.00.01",
        "memory_mib": 81559,
        "mig_capable": True,
        "busy": False,
        "instances": [],
        **changes,
    }


def host(status="ready", reason="proven", *, checks=None, plan=None, **changes):
    return {
        "status": status,
        "reason": reason,
        "message": "",
        "fix": "",
        "node": "",
        "gpu_count": 8,
        "gpus": [],
        "known_gpus": [],
        "oddities": [],
        "os": "ubuntu 24.04",
        "kernel": "6.8.0-90-generic",
        "driver_versions": None,
        "driver_version": "580.178.04",
        "driver_pool": None,
        "notes": [],
        "build_log": [],
        "bundle": None,
        "plan": {
            "disruption": "none",
            "steps": [],
            "blockers": [],
            "workloads": [],
            "drain_blockers": [],
            **(plan or {}),
        },
        "checks": {name: check() for name in CHECKS} | (checks or {}),
        **changes,
    }


def failing(name, message, fix=RESET, skips=(), code="fault", **changes):
    checks = {name: check("fail", message, fix, code=code)}
    checks |= {each: check("skip", f"the {name} check failed") for each in skips}
    return host("failed", "check_failed", checks=checks, **changes)


def halted(status, reason, message, fix="", **changes):
    checks = {name: check("skip", "not run") for name in CHECKS}
    if status == "blocked":
        changes["plan"] = {"blockers": [{"reason": reason, "message": message, "fix": fix}]}
    return host(status, reason, message=message, fix=fix, checks=checks, **changes)


def busy(*pods):
    workloads = [f"pod {pod}" for pod in pods]
    steps = [step("upgrade the driver from 580.95.05 to 580.178.04"), step("reload the driver", "reload")]
    message, fix = f"the change would disturb {', '.join(workloads)}", "Run again when they have finished."
    plan = {"disruption": "reload", "steps": steps, "workloads": workloads}
    return halted("deferred", "busy", message, fix, plan=plan, driver_version="580.95.05")


def report(hosts, **changes):
    fail_on = changes.get("fail_on", ["failed", "unreachable", "blocked", "unproven", "deferred"])
    ok = changes.get("finished", True) and not any(each["status"] in fail_on for each in hosts.values())
    run = {"format": 1, "ok": ok, "finished": True, "playbook": "site", "check_mode": False}
    run |= {
        "fail_on": fail_on,
        "started": "2026-12-29T03:00:00Z",
        "ended": "2026-12-29T03:04:00Z",
        "rollouts": [],
        "measurements": [],
    }
    return {**run, "hosts": hosts, "unlisted_nodes": None, **changes}


def saturated(text):
    """A report with `text` wherever a host, a cluster or an inventory has a say."""
    instance = {"uuid": text, "profile": text, "gpu_instance_id": 1, "busy": True}
    plan = {
        "steps": [step(text)],
        "blockers": [{"reason": "not_ours", "message": text, "fix": text}],
        "workloads": [text],
    }
    own = dict.fromkeys(("message", "node", "driver_version", "driver_pool"), f"x{text}")
    gpus = [gpu("", uuid=text, address=text, product=text, instances=[instance])]
    first = failing("health", text, text, plan=plan, notes=[text], build_log=[text], gpus=gpus) | own | {"fix": "x"}
    first["checks"]["health"]["fix"] = f"x{text}"
    return report({f"a{text}": first, "b": host(driver_pool=f"x{text}", driver_version="1")}, unlisted_nodes=[text])


def example(size=240):
    """A fleet of two pools in which most nodes are well. Each hundred and twenty have the same troubles."""
    narrow = check("warn", "GPU 5: the PCIe link is x8, not x16", "Reseat the GPU or its riser.")
    hosts = {}
    for index in range(size):
        pool = "training" if index < size * 2 // 3 else "inference"
        name, number = f"{pool[:5]}-{index + 1:03}", index % 7
        troubles = {
            17: failing("health", f"GPU {number}: uncorrected ECC errors (dram_uncorrectable: {number + 1})"),
            44: host(checks={"health": narrow}),
            58: busy(f"research/pretrain-{index}"),
            59: busy(f"research/pretrain-{index}", f"research/eval-{index}"),
        }
        once = {
            91: failing("fabric", "nvidia-fabricmanager is not running", "Start it.", skips=("cuda", "workload")),
            203: halted("blocked", "secure_boot", "the kernel would reject the module", "Enroll the DKMS key."),
            222: halted("unreachable", "unreachable", "ssh: connection timed out", gpu_count=None, driver_version=""),
        }
        entry = once.get(index) or troubles.get(index % 120) or host()
        if pool == "inference" and entry["driver_version"]:
            entry["driver_version"] = "595.71.05"
        if pool == "inference" and entry["reason"] == "busy":
            entry = host(driver_version="595.71.05")
        gpus = [gpu(name, each, busy=entry["reason"] == "busy") for each in range(entry["gpu_count"] or 0)]
        hosts[name] = entry | {"node": name, "driver_pool": pool, "gpus": gpus}
    return report(hosts)
