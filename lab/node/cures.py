"""Ends a fault that was set with a cure. One without stays, as that of broken hardware does."""

from lab.node.machine import HOME, fault

CURES = ("reset_gpu", "reboot")


def apply(remedy: str, gpu: int | None = None) -> None:
    """A reboot resets every GPU."""
    for note in (HOME / "faults").glob("*.cure"):
        is_enough = CURES.index(remedy) >= CURES.index(note.read_text().strip())
        if is_enough and gpu in (None, fault(note.stem)):
            note.with_suffix("").unlink(missing_ok=True)
            note.unlink()
