"""The record of what we have set on a host's GPUs. Nothing else is ever put back."""

import json
import re
from collections.abc import Collection
from dataclasses import asdict, dataclass, field

from ....module_utils._components._nvidia_tuning import TUNING_RECORD
from ....module_utils._gpu._tuning import CLOCKS, DEFAULT, ECC_MODE, ECC_MODES, VOLATILE, Values
from ..._model.blockers import Blocker
from ..._model.plan import Host

FORMAT = 1


@dataclass(frozen=True)
class Record:
    # By address, the volatile settings. Clock limits cannot be read back, so they are known only from here.
    gpus: dict[str, Values] = field(default_factory=dict)
    # By address, the ECC mode that a GPU had before we first set it. `nvidia-smi -q` shows no default.
    ecc_before: dict[str, str] = field(default_factory=dict)
    # False from just before a change until its end, so that the run after a killed one sets the clocks again.
    is_finished: bool = True

    def text(self) -> str | None:
        if not self.gpus and not self.ecc_before:
            return None
        return json.dumps({"format": FORMAT, **asdict(self)}, indent=1, sort_keys=True) + "\n"

    def defaults(self, address: str) -> Values:
        """Return the values that take back what we have set on a GPU."""
        values = dict.fromkeys(self.gpus.get(address, {}), DEFAULT)
        if address in self.ecc_before:
            values[ECC_MODE] = self.ecc_before[address]
        return values

    def while_changing(self, target: dict[str, Values], ecc_before: dict[str, str]) -> "Record":
        """Return the record with all that a change to `target` may have touched, wherever that is cut off."""
        gpus = {
            address: {name: self.gpus.get(address, {}).get(name, DEFAULT) for name in values if name in VOLATILE}
            for address, values in target.items()
        }
        return Record(gpus, ecc_before | self.ecc_before, is_finished=False)


def stored(host: Host, addresses: Collection[str]) -> Record:
    """Return the host's record, without the GPUs that the driver no longer has."""
    if TUNING_RECORD not in host.survey["files"]:
        return Record()
    try:
        found = json.loads(host.survey["files"][TUNING_RECORD])
        gpus = {address: values for address, values in found["gpus"].items() if address in addresses}
        ecc_before = {address: mode for address, mode in found["ecc_before"].items() if address in addresses}
        is_sound = all(map(_is_sound, gpus.values())) and all(mode in ECC_MODES for mode in ecc_before.values())
        if found["format"] == FORMAT and is_sound:
            return Record(gpus, ecc_before, bool(found["is_finished"]))
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    fix = "Delete it. What is in the variables is then set again, and the present ECC mode counts as the original one."
    raise Blocker("bad_record", f"{TUNING_RECORD} is damaged, or from a newer release", fix)


def _is_sound(values: Values) -> bool:
    clocks = (value for name, value in values.items() if name in CLOCKS)
    return values.keys() <= set(VOLATILE) and all(re.fullmatch(rf"{DEFAULT}|\d+,\d+", value) for value in clocks)
