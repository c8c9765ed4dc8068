"""Which drivers a GPU can run, by its PCI device ID."""

from dataclasses import dataclass

from .model import Obstacle

LAST_PROPRIETARY_BRANCH = 610


@dataclass(frozen=True)
class Generation:
    name: str
    first_id: int
    flavors: tuple[str, ...]  # the preferred one first
    last_branch: int = 999


_MODERN = ("open", "proprietary")
GENERATIONS = (
    Generation("Kepler or older", 0, ()),
    Generation("Maxwell, Pascal or Volta", 0x1340, ("proprietary",), 580),
    Generation("Turing to Hopper", 0x1E00, _MODERN),
    Generation("Blackwell or newer", 0x2900, ("open",)),
)
GRACE_HOPPER = Generation("Grace Hopper", 0, ("open",))
GRACE_HOPPER_IDS = (0x2342, 0x2348)


def generation(device_id: str) -> Generation:
    number = int(device_id, 16)
    if number in GRACE_HOPPER_IDS:
        return GRACE_HOPPER
    return [known for known in GENERATIONS if known.first_id <= number][-1]


def choose_flavor(device_ids: list[str], branch: str, wanted: str, installed: str) -> str:
    """`auto` keeps the installed flavour while that is possible."""
    present = list(dict.fromkeys(map(generation, device_ids)))
    names = " and ".join(known.name for known in present)
    possible = [flavor for flavor in _MODERN if all(flavor in known.flavors for known in present)]
    if not possible:
        fix = "Move the older GPUs to another host, or set nvidia_driver_enabled: false."
        raise Obstacle("unsupported_gpu", f"no supported driver runs this host's GPUs ({names})", fix)
    last_branch = min((known.last_branch for known in present), default=Generation.last_branch)
    if int(branch or 0) > last_branch:
        fix = f"Set nvidia_driver_branch: {last_branch} for this host."
        raise Obstacle("unsupported_gpu", f"branch {branch} does not support this host's GPUs ({names})", fix)
    if wanted not in ("auto", *possible):
        fix = f"Set nvidia_driver_flavor to {possible[0]} or auto."
        raise Obstacle("unsupported_gpu", f"the {wanted} modules do not support this host's GPUs ({names})", fix)
    if int(branch or 0) > LAST_PROPRIETARY_BRANCH:
        if wanted == "proprietary":
            fix = "Set nvidia_driver_flavor to open or auto."
            raise Obstacle("unsupported_gpu", f"branch {branch} has no proprietary modules", fix)
        return "open"
    return next(flavor for flavor in (wanted, installed, *possible) if flavor in possible)
