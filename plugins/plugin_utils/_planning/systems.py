"""The supported operating systems and their packages. Adding one is a row in SYSTEMS."""

from dataclasses import dataclass

from ...module_utils._survey import Survey
from .model import Obstacle


@dataclass(frozen=True)
class PackageNames:
    """The driver's packages from one source, from `first_branch` on. {b} stands for the branch."""

    first_branch: int
    open: str
    proprietary: str
    user_space: tuple[str, ...]
    # Versioned apart from the driver.
    extras: tuple[str, ...] = ()


@dataclass(frozen=True)
class Family:
    nvidia: tuple[PackageNames, ...]
    distribution: tuple[PackageNames, ...]
    # The parts of the distribution's archive that hold its driver.
    components: tuple[str, ...]
    # The branch that a fresh host gets from that archive; empty where it has only one.
    distribution_branch: str


@dataclass(frozen=True)
class System:
    family: Family
    # The directory in NVIDIA's repository, its key file and that key's fingerprint.
    distro: str
    key_file: str
    fingerprint: str


DEFAULT_BRANCH = "580"

DEBIAN = Family(
    nvidia=(PackageNames(0, "nvidia-kernel-open-dkms", "nvidia-kernel-dkms", ("nvidia-driver-cuda",)),),
    distribution=(
        PackageNames(
            0, "nvidia-open-kernel-dkms", "nvidia-kernel-dkms", ("nvidia-smi", "libcuda1"), ("nvidia-persistenced",)
        ),
    ),
    components=("contrib", "non-free", "non-free-firmware"),
    distribution_branch="",
)
UBUNTU = Family(
    nvidia=(
        PackageNames(
            0,
            "nvidia-dkms-{b}-open",
            "nvidia-dkms-{b}",
            ("libnvidia-compute-{b}", "nvidia-utils-{b}", "nvidia-compute-utils-{b}"),
        ),
        PackageNames(590, "nvidia-dkms-open", "nvidia-dkms", ("libnvidia-compute", "nvidia-persistenced")),
    ),
    distribution=(
        PackageNames(0, "nvidia-headless-{b}-server-open", "nvidia-headless-{b}-server", ("nvidia-utils-{b}-server",)),
    ),
    components=("restricted",),
    distribution_branch=DEFAULT_BRANCH,
)

_KEY_2022 = ("3bf863cc.pub", "EB693B3035CD5710E231E123A4B469963BF863CC")
SYSTEMS = {
    ("debian", "12"): System(DEBIAN, "debian12", *_KEY_2022),
    ("debian", "13"): System(DEBIAN, "debian13", "8793F200.pub", "02182E60104FCDC26EAE1B8597A5D4CB8793F200"),
    ("ubuntu", "22.04"): System(UBUNTU, "ubuntu2204", *_KEY_2022),
    ("ubuntu", "24.04"): System(UBUNTU, "ubuntu2404", *_KEY_2022),
}


@dataclass(frozen=True)
class Architecture:
    driver: str  # the directory in the driver's repository
    deb: str


ARCHITECTURES = {"x86_64": Architecture("x86_64", "amd64"), "aarch64": Architecture("sbsa", "arm64")}


def identify(survey: Survey) -> tuple[System, Architecture]:
    name = survey["os"]["id"], survey["os"]["version"]
    fix = "Set nvidia_driver_enabled and nvidia_toolkit_enabled to false, and install those two in another way."
    if name not in SYSTEMS:
        supported = ", ".join(" ".join(known) for known in SYSTEMS)
        raise Obstacle("unsupported_os", f"{' '.join(name).strip()} is not supported; these are: {supported}", fix)
    if survey["architecture"] not in ARCHITECTURES:
        raise Obstacle("unsupported_os", f"NVIDIA has no driver packages for {survey['architecture']}", fix)
    return SYSTEMS[name], ARCHITECTURES[survey["architecture"]]


def package_names(table: tuple[PackageNames, ...], branch: str) -> PackageNames:
    return [names for names in table if names.first_branch <= int(branch or 0)][-1]
