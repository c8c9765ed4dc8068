"""Where the ledger of a rollout lives, so that runs share it: in a Lease or, with no cluster, in a locked file."""

import base64
import fcntl
import json
import random
import time
import zlib
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Protocol, TypeVar

from ...module_utils._system import _files
from .._kube.api import Api, ClusterError
from .._kube.waiting import Poll
from .._model import names
from .budget import Ledger, Slot, Tally, forget_oldest_finished, tidy
from .orders import Order
from .tracking import Rollout

Outcome = TypeVar("Outcome")

FORMAT, PACKED_FORMAT = 1, 2
# An object's annotations may have 256 KiB. The rest is for the outcomes of the nodes in progress.
LONGEST_TEXT = 224 * 1024
# Not in our own namespace, which a run of only the host roles does not create.
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
NAME = "gpufleet-rollout"
ANNOTATION = "gpufleet.stack/rollout"
CONTENTION_SECONDS = 120
SLOT_KEYS = ("host", "run", "target", "phase", "closes")


class BadLedger(ClusterError):
    """The ledger cannot be read or kept."""


class Store(Protocol):
    def read(self) -> Ledger: ...

    def update(self, change: Callable[[Ledger], Outcome]) -> Outcome:
        """Atomically. `change` may be called several times."""


class InCluster:
    def __init__(self, api: Api, turn: Callable[[], AbstractContextManager[None]] = nullcontext) -> None:
        """The workers of one run write within `turn`, so that hundreds do not overtake each other again and again."""
        self._api, self._turn = api, turn

    def __str__(self) -> str:
        return f"the Lease kube-system/{NAME}"

    def read(self) -> Ledger:
        return self._fetch()[0]

    def update(self, change: Callable[[Ledger], Outcome]) -> Outcome:
        outcome, text, version = self._draft(change)
        if not text:
            return outcome
        with self._turn():  # the deadline begins only now, since hundreds may have had their turn first
            for attempt, _ in enumerate(Poll(CONTENTION_SECONDS, lambda _: None, longest_pause=0)):
                if attempt:
                    outcome, text, version = self._draft(change)
                if not text or self._write(text, version):
                    return outcome
                if attempt:  # it is another run that is in the way
                    time.sleep(random.uniform(0, 0.2))
        raise ClusterError(f"The Lease {NAME} was changed by others for {CONTENTION_SECONDS} s in a row.", 409)

    def delete_if_unused(self) -> None:
        ledger, version = self._fetch()
        if version and not (ledger.slots or ledger.pause):
            self._api.delete(f"{LEASES}/{NAME}", preconditions={"resourceVersion": version})

    def _draft(self, change: Callable[[Ledger], Outcome]) -> tuple[Outcome, str, str]:
        """Return the outcome, the text to write if anything has changed, and the version that it is made from."""
        ledger, version = self._fetch()
        slots_before = len(ledger.slots)
        outcome, text = _changed(ledger, change)
        text = _packed_if_long(text)
        while len(text) > LONGEST_TEXT and forget_oldest_finished(ledger):
            text = _packed_if_long(_serialize(ledger))
        if len(text) > LONGEST_TEXT and len(ledger.slots) > slots_before:
            raise BadLedger(f"The Lease {NAME} has no room for another slot. Lower nvidia_rollout_max_unavailable.")
        return outcome, text, version

    def _write(self, text: str, version: str) -> bool:
        """Return False if someone else has written since that version."""
        metadata = {"name": NAME, "annotations": {ANNOTATION: text}, "labels": {names.MANAGED_BY_LABEL: names.MANAGER}}
        try:
            if version:
                self._api.merge(f"{LEASES}/{NAME}", {"metadata": metadata | {"resourceVersion": version}})
            else:
                self._api.call("post", LEASES, {"metadata": metadata})
        except ClusterError as error:
            if error.status not in (404, 409):
                raise
            return False
        return True

    def _fetch(self) -> tuple[Ledger, str]:
        metadata = (self._api.get_path(f"{LEASES}/{NAME}") or {}).get("metadata", {})
        text = metadata.get("annotations", {}).get(ANNOTATION, "")
        return _parse(text, f"The Lease kube-system/{NAME}"), metadata.get("resourceVersion", "")


class OnController:
    def __init__(self, directory: str) -> None:
        self._path = Path(directory, "rollout.json").expanduser().absolute()

    def __str__(self) -> str:
        return str(self._path)

    def read(self) -> Ledger:
        return _parse(_files.read(self._path), str(self._path))

    def update(self, change: Callable[[Ledger], Outcome]) -> Outcome:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.with_suffix(".lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                outcome, text = _changed(self.read(), change)
                if text:
                    _files.write(self._path, text)
                return outcome
        except OSError as error:
            message = f"{self._path} cannot be written: {error.strerror}. Set nvidia_rollout_state_dir."
            raise BadLedger(message) from None


def _changed(ledger: Ledger, change: Callable[[Ledger], Outcome]) -> tuple[Outcome, str]:
    """The text is empty if nothing has changed."""
    before = _serialize(ledger)
    outcome = change(ledger)
    if _serialize(ledger) == before:
        return outcome, ""
    tidy(ledger, time.time())
    return outcome, _serialize(ledger)


def _packed_if_long(text: str) -> str:
    """Compress only a ledger that would not fit, since neither release 0.2.0 nor a person can read it then."""
    if len(text) <= LONGEST_TEXT:
        return text
    return json.dumps({"format": PACKED_FORMAT, "zlib": base64.b64encode(zlib.compress(text.encode())).decode()})


def _serialize(ledger: Ledger) -> str:
    """Release 0.2.0 takes no other key in a slot or a target, and may run beside this one. Newer ones stand apart."""
    stored = {
        "format": FORMAT,
        "slots": {node: {key: vars(slot)[key] for key in SLOT_KEYS} for node, slot in ledger.slots.items()},
        "targets": {
            target: {"proven": tally.proven, "failed": tally.failed, "updated": tally.updated}
            for target, tally in ledger.targets.items()
        },
        "heartbeats": ledger.heartbeats,
        "done": {target: " ".join(tally.done) for target, tally in ledger.targets.items()},
        "sick": {node: " ".join(slot.sick_with) for node, slot in ledger.slots.items() if slot.sick_with},
        "condemned": {node: " ".join(slot.condemned) for node, slot in ledger.slots.items() if slot.condemned},
        "holds": {node: slot.hold for node, slot in ledger.slots.items() if slot.hold},
        "rollouts": {
            target: vars(rollout) | {"due": " ".join(sorted(rollout.due)), "done": " ".join(sorted(rollout.done))}
            for target, rollout in ledger.rollouts.items()
        },
        "pause": ledger.pause and vars(ledger.pause),
        "abort": ledger.abort and vars(ledger.abort),
    }
    return json.dumps(stored, separators=(",", ":"))


def _parse(text: str, place: str) -> Ledger:
    if not text:
        return Ledger()
    try:
        stored = json.loads(text)
        if stored["format"] == PACKED_FORMAT:
            stored = json.loads(zlib.decompress(base64.b64decode(stored["zlib"])))
        if stored["format"] == FORMAT:
            ledger = _ledger_of(stored)
            if _has_the_right_types(ledger):
                return ledger
    except (ValueError, KeyError, TypeError, AttributeError, zlib.error):
        pass
    raise BadLedger(f"{place} is damaged, or from a newer release. Delete it while no run is going on.")


def _ledger_of(stored: dict[str, Any]) -> Ledger:
    ledger = Ledger(heartbeats=dict(stored["heartbeats"]))
    for node, fields in stored["slots"].items():
        sick, condemned, hold = (stored.get(key, {}).get(node, "") for key in ("sick", "condemned", "holds"))
        ledger.slots[node] = Slot(
            **fields, sick_with=tuple(sick.split()), condemned=tuple(condemned.split()), hold=hold
        )
    for target, fields in stored["targets"].items():
        ledger.targets[target] = Tally(**fields, done=stored.get("done", {}).get(target, "").split())
    for target, fields in stored.get("rollouts", {}).items():
        nodes = {key: set(fields[key].split()) for key in ("due", "done")}
        mappings = {key: dict(fields[key]) for key in ("failures", "runs")}
        ledger.rollouts[target] = Rollout(**fields | nodes | mappings)
    ledger.pause, ledger.abort = (Order(**stored[key]) if stored.get(key) else None for key in ("pause", "abort"))
    return ledger


def _has_the_right_types(ledger: Ledger) -> bool:
    slots, tallies = ledger.slots.values(), ledger.targets.values()
    texts = [text for slot in slots for text in (slot.host, slot.run, slot.target, slot.phase, slot.hold)]
    texts += [node for tally in tallies for node in tally.failed]
    numbers = [number for tally in tallies for number in (tally.proven, tally.updated)]
    numbers += ledger.heartbeats.values()
    numbers += [order.time for order in (ledger.pause, ledger.abort) if order]
    for rollout in ledger.rollouts.values():
        texts += [rollout.title, rollout.canary, rollout.by, *rollout.failures.values(), *rollout.runs.values()]
        numbers += [rollout.started, rollout.updated, rollout.since]
    return all(isinstance(text, str) for text in texts) and all(isinstance(each, (int, float)) for each in numbers)
