"""One reading of `nvidia-smi -q -x`."""

from __future__ import annotations

import re
from typing import Any, NamedTuple
from xml.etree import ElementTree

from . import _driver
from ._process import Completed, HostError, run

# A GPU as gpu_validate returns it.
Summary = dict[str, Any]


class Instance(NamedTuple):
    """A MIG instance that CUDA can run on."""

    number: int
    profile: str
    uuid: str
    gpu_instance_id: str
    is_busy: bool


class Gpu(NamedTuple):
    number: int
    element: ElementTree.Element
    instances: tuple[Instance, ...] = ()

    def text(self, path: str) -> str:
        return (self.element.findtext(path) or "").strip()

    @property
    def uuid(self) -> str:
        return self.text("uuid")

    @property
    def address(self) -> str:
        """As sysfs spells it."""
        domain, _, rest = self.element.get("id", "").lower().partition(":")
        return f"{domain.lstrip('0').zfill(4)}:{rest}"

    @property
    def in_mig_mode(self) -> bool:
        return self.text("mig_mode/current_mig") == "Enabled"

    @property
    def is_busy(self) -> bool:
        return bool(self.jobs())

    def summary(self) -> Summary:
        instances = [
            {"uuid": each.uuid, "profile": each.profile, "gpu_instance_id": each.gpu_instance_id, "busy": each.is_busy}
            for each in self.instances
        ]
        return {
            "uuid": self.uuid,
            "address": self.address,
            "product": self.text("product_name"),
            "memory_mib": int(re.sub(r"\D", "", self.text("fb_memory_usage/total"))[:9] or 0),
            "mig_capable": self.text("mig_mode/current_mig") in ("Enabled", "Disabled"),
            "busy": self.is_busy,
            "instances": instances,
        }

    def jobs(self) -> list[str]:
        """For each compute process, the GPU instance that it runs on."""
        processes = self.element.iterfind("processes/process_info")
        return [each.findtext("gpu_instance_id", "") for each in processes if "C" in each.findtext("type", "")]


def call(driver_root: str, timeout: int, *arguments: str) -> Completed:
    program = _driver.find_program("nvidia-smi", driver_root)
    if not program:
        raise HostError(f"nvidia-smi is neither on the PATH nor under {driver_root}")
    done = run([program, *arguments], timeout, _driver.library_environment(driver_root))
    if done.code is None:
        raise HostError(f"nvidia-smi did not answer within {timeout} s")
    return done


def output(driver_root: str, timeout: int, *arguments: str) -> str:
    done = call(driver_root, timeout, *arguments)
    if done.code != 0:
        raise HostError(f"nvidia-smi exited with {done.code}: {done.explain()}")
    return done.stdout


def read(driver_root: str, timeout: int) -> list[Gpu]:
    gpus = parse(output(driver_root, timeout, "-q", "-x"))
    return with_instances(gpus, output(driver_root, timeout, "-L")) if any(gpu.in_mig_mode for gpu in gpus) else gpus


def with_instances(gpus: list[Gpu], listing: str) -> list[Gpu]:
    """The XML has neither the profile nor the UUID of an instance; `nvidia-smi -L` has."""
    blocks = dict(re.findall(r"^GPU .*\(UUID: (\S+)\)\n?((?: +MIG .*\n?)*)", listing, re.M))

    def instances(gpu: Gpu) -> tuple[Instance, ...]:
        devices = gpu.element.iterfind("mig_devices/mig_device")
        ids = {each.findtext("index"): each.findtext("gpu_instance_id", "") for each in devices}
        rows = re.findall(r"MIG (\S+) +Device +(\d+): \(UUID: (\S+)\)", blocks.get(gpu.uuid, ""))
        return tuple(
            Instance(int(number), profile, uuid, ids.get(number, ""), ids.get(number) in gpu.jobs())
            for profile, number, uuid in rows
        )

    return [gpu._replace(instances=instances(gpu)) for gpu in gpus]


def parse(text: str) -> list[Gpu]:
    try:
        root = ElementTree.fromstring(text.strip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise HostError(f"the output of nvidia-smi is not XML: {error}") from None
    gpus = [Gpu(number, element) for number, element in enumerate(root.iterfind("gpu"))]
    if not gpus:
        raise HostError("nvidia-smi lists no GPU")
    return gpus
