"""The programs in NVIDIA's DRA driver image, and the kubelet's side of a claim."""

import threading

from lab.node import machine, mig
from lab.node.kubelet import api
from lab.node.kubelet.container import Container, NotStarted

GPU_DRIVER = "gpu.nvidia.com"
DOMAIN_DRIVER = "compute-domain.nvidia.com"
COMPUTE_DOMAINS = "/apis/resource.nvidia.com/v1beta1/computedomains"

# The slices of a plugin that is gone stay for a while, in case it comes back. The real kubelet waits 30 s.
WIPING_SECONDS = 5

registered: dict[str, Container] = {}
wipings: dict[str, threading.Timer] = {}


def start(container: Container) -> None:
    match container.spec.get("command", []) + container.spec.get("args", []):
        case ["gpu-kubelet-plugin", *_]:
            _gpu_plugin(container)
        case ["compute-domain-kubelet-plugin", *_]:
            _plugin_preconditions(container, DOMAIN_DRIVER)
            container.call("GET", COMPUTE_DOMAINS)
            devices = [_device(f"{kind}-0", type={"string": kind}, id={"int": 0}) for kind in ("channel", "daemon")]
            _publish(container, DOMAIN_DRIVER, devices)
        case ["compute-domain-controller", *_]:
            container.require_env("POD_NAME", "IMAGE_NAME", "LOG_VERBOSITY_CD_DAEMON", "NAMESPACE")
            own = f"/apis/apps/v1/namespaces/{container.env['NAMESPACE']}/daemonsets"
            for path in (COMPUTE_DOMAINS, f"{api.RESOURCE}/resourceclaimtemplates", "/api/v1/nodes", own):
                container.call("GET", f"{path}?limit=1")
        case command:
            raise NotStarted(f"executable file not found in $PATH: {command}")


def plugin_is_running() -> bool:
    return GPU_DRIVER in registered


def stopped(container: Container) -> None:
    for driver in [driver for driver, plugin in registered.items() if plugin is container]:
        del registered[driver]
        wipings[driver] = threading.Timer(WIPING_SECONDS, withdraw, [f",spec.driver={driver}"])
        wipings[driver].start()


def withdraw(selector: str = "") -> None:
    api.call("DELETE", f"{api.RESOURCE}/resourceslices?fieldSelector=spec.nodeName={api.NODE}{selector}")


def prepare(pod: api.Object) -> dict[str, list[machine.Gpu]]:
    """The GPUs of each of the pod's claims, and of each request in it, as claim/request."""
    generated = {entry["name"]: entry["resourceClaimName"] for entry in pod["status"].get("resourceClaimStatuses", [])}
    by_name = {_device_name(gpu): gpu for gpu in mig.devices(machine.gpus())}
    claims: dict[str, list[machine.Gpu]] = {}
    for entry in pod["spec"].get("resourceClaims", []):
        if not plugin_is_running():
            raise NotStarted(f"DRA driver {GPU_DRIVER} is not registered", "ContainerCreating")
        name = entry.get("resourceClaimName") or generated[entry["name"]]
        claim = api.call("GET", f"{api.RESOURCE}/namespaces/{pod['metadata']['namespace']}/resourceclaims/{name}")
        results = claim["status"]["allocation"]["devices"]["results"]
        for result in (result for result in results if result["driver"] == GPU_DRIVER):
            if result["device"] not in by_name or machine.fault("unprepared") is not None:
                raise NotStarted(f"failed to prepare dynamic resources: {result['device']}", "ContainerCreating")
            for key in (entry["name"], f"{entry['name']}/{result['request']}"):
                claims.setdefault(key, []).append(by_name[result["device"]])
    return claims


def _plugin_preconditions(container: Container, driver: str) -> str:
    env = container.env
    container.require_privileged()
    container.require_env("NODE_NAME", "NAMESPACE")
    container.require_mount(env.get("DRIVER_ROOT_CTR_PATH", "/driver-root"), env.get("NVIDIA_DRIVER_ROOT", "/"))
    container.require_mount(env.get("CDI_ROOT", "/etc/cdi"), "/var/run/cdi")
    registrar = env.get("KUBELET_REGISTRAR_DIRECTORY_PATH", "/var/lib/kubelet/plugins_registry")
    container.require_mount(registrar, "/var/lib/kubelet/plugins_registry")
    plugins = env.get("KUBELET_PLUGINS_DIRECTORY_PATH", "/var/lib/kubelet/plugins")
    if container.require_mount(plugins, "/var/lib/kubelet/plugins").get("mountPropagation") != "Bidirectional":
        raise NotStarted(f"{plugins} is not a shared mount")
    for probe in ("startupProbe", "livenessProbe"):
        if (check := container.spec.get(probe)) and str(check["grpc"]["port"]) != env.get("HEALTHCHECK_PORT"):
            raise NotStarted(f"{probe} failed: connection refused")
    gates = dict(pair.split("=") for pair in env.get("FEATURE_GATES", "").split(",") if pair)
    if set(gates.values()) - {"true", "false"} or ("IMEX_MODE" in env and "HostManagedIMEXDaemon" not in gates):
        raise NotStarted(f"invalid feature gates: {gates}")
    if gates.get("PassthroughSupport") == "true" and driver == GPU_DRIVER:
        container.require_mount("/host-root", "/")
    if driver in registered:
        raise NotStarted(f"another plugin for {driver} is running")
    container.call("GET", f"{api.RESOURCE}/resourceclaims?limit=1")
    return container.require_driver()


def _gpu_plugin(container: Container) -> None:
    container.require_env("IMAGE_NAME")
    version = ".".join(str(int(part)) for part in _plugin_preconditions(container, GPU_DRIVER).split("."))
    devices = [
        _device(
            _device_name(gpu),
            type={"string": "mig" if gpu.instance else "gpu"},
            uuid={"string": (gpu.instance or gpu).uuid},
            **(
                {"parentUUID": {"string": gpu.uuid}, "profile": {"string": gpu.instance.profile}}
                if gpu.instance
                else {}
            ),
            productName={"string": gpu.model.product},
            architecture={"string": gpu.model.architecture},
            cudaComputeCapability={"version": f"{gpu.model.capability}.0"},
            driverVersion={"version": version},
        )
        | {"capacity": {"memory": {"value": f"{gpu.model.memory_mib}Mi"}}}
        for gpu in mig.devices(machine.visible_gpus())
    ]
    _publish(container, GPU_DRIVER, [] if machine.fault("empty-slice") is not None else devices)


def _device_name(gpu: machine.Gpu) -> str:
    if not gpu.instance:
        return f"gpu-{gpu.minor}"
    profile, start = gpu.instance.profile, gpu.instance.start
    return f"gpu-{gpu.minor}-mig-{profile.replace('.', '').replace('+', '-')}-{mig.PROFILES[profile].id}-{start}"


def _device(name: str, **attributes: api.Object) -> api.Object:
    return {"name": name, "attributes": attributes}


def _publish(container: Container, driver: str, devices: list[api.Object]) -> None:
    node = container.call("GET", f"/api/v1/nodes/{container.env['NODE_NAME']}")["metadata"]
    owner = {"apiVersion": "v1", "kind": "Node", "name": node["name"], "uid": node["uid"], "controller": True}
    pool = {"name": node["name"], "generation": 1, "resourceSliceCount": 1}
    if api.RESOURCE.endswith("v1beta1"):
        devices = [{"name": device.pop("name"), "basic": device} for device in devices]
    body = {
        "metadata": {"generateName": f"{node['name']}-{driver}-", "ownerReferences": [owner]},
        "spec": {"driver": driver, "nodeName": node["name"], "pool": pool, "devices": devices},
    }
    if wiping := wipings.pop(driver, None):
        wiping.cancel()
        wiping.join()
        withdraw(f",spec.driver={driver}")
    container.call("POST", f"{api.RESOURCE}/resourceslices", body)
    container.hold("nvidiactl")
    registered[driver] = container
