"""One reading of `nvidia-smi -q -x`."""

from __future__ import annotations

from typing import NamedTuple
from xml.etree import ElementTree

from . import _driver
from ._process import HostError, run


class Gpu(NamedTuple):
    number: int
    element: ElementTree.Element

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
    def is_busy(self) -> bool:
        return any("C" in (kind.text or "") for kind in self.element.iterfind("processes/process_info/type"))


def read(driver_root: str, timeout: int) -> list[Gpu]:
    program = _driver.find_program("nvidia-smi", driver_root)
    if not program:
        raise HostError(f"nvidia-smi is neither on the PATH nor under {driver_root}")
    done = run([program, "-q", "-x"], timeout, _driver.library_environment(driver_root))
    if done.code is None:
        raise HostError(f"nvidia-smi did not answer within {timeout} s")
    if done.code != 0:
        raise HostError(f"nvidia-smi exited with {done.code}: {done.explain()}")
    return parse(done.stdout)


def parse(text: str) -> list[Gpu]:
    try:
        root = ElementTree.fromstring(text.strip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise HostError(f"the output of nvidia-smi is not XML: {error}") from None
    gpus = [Gpu(number, element) for number, element in enumerate(root.iterfind("gpu"))]
    if not gpus:
        raise HostError("nvidia-smi lists no GPU")
    return gpus
