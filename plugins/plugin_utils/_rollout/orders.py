"""What a person has told all runs to do: pause, or abort."""

from dataclasses import dataclass

from .._model.wording import moment


@dataclass(frozen=True)
class Order:
    # Who gave it, in words, and the run that did.
    by: str
    run: str
    time: float
    reason: str = ""

    def __str__(self) -> str:
        return f"by {self.by} at {moment(self.time)}" + (f": {self.reason}" if self.reason else "")


def abort_to_ignore(abort: Order | None, run: str, started: float) -> Order | None:
    """Return the ledger's abort if it is not meant for this run, because it came before the run or from it."""
    return abort if abort and (abort.time <= started or abort.run == run) else None
