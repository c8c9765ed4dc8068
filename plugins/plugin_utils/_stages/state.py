"""What a run knows about each host, handed from stage to stage.

It lives in Ansible's private temporary directory, not in registered variables: those would print the runtime's
passwords under -v, and reading them for every host is slow.
"""

import hashlib
import os
import pickle
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ansible import constants

from ...module_utils._checks._results import CheckResult
from ...module_utils._packages._requests import Request, Resolution
from ...module_utils._survey import Survey, boot_id
from ...module_utils._system._optional import known
from ...module_utils._validation import Validation
from .._burn_in.judging import Judgement, PairResult
from .._burn_in.records import Entry
from .._model.blockers import Blocker
from .._model.cluster import Cluster, Node
from .._model.plan import Host, Plan, Scope
from .._model.settings import Settings
from .._rollout import machine
from .._rollout.budget import CHANGING, Slot
from .._rollout.events import Event
from .._rollout.orders import Order
from .._rollout.progress import Progress

SUMMARY = "summary"


@dataclass
class Observed:
    """What the plan was made from."""

    survey: Survey | None = None
    # The checks that the survey has repeated, if they all hold.
    confirmed: Validation | None = None
    # By role, what the package manager was asked, and what it answered.
    requests: dict[str, Request] = field(default_factory=dict)
    resolutions: dict[str, Resolution | Blocker] = field(default_factory=dict)
    node: Node | None = None
    # The slot that an earlier run has left it.
    slot: Slot | None = None
    # Whether it had GPUs to offer.
    had_driver: bool = False
    # The abort that the ledger had, and that is not meant for this run.
    earlier_abort: Order | None = None
    # Whether it is held, and has not answered.
    is_silent: bool = False
    # The driver versions that it could take, if the user has asked.
    driver_versions: list[str] | None = None
    # Whether `repair` has run its checks, to find out what is wrong.
    is_diagnosed: bool = False


@dataclass
class Proof:
    """What the checks have found."""

    # The results of this run, and whether the host has come through its steps to have them.
    checks: dict[str, CheckResult] = field(default_factory=dict)
    is_reached: bool = False
    # The checks that have passed on this boot and stack, in this run or earlier, and that stack's digest.
    passed: dict[str, str] = field(default_factory=dict)
    stack: str = ""
    # The digest of the stack without the boot, and the checks that have passed on that in an earlier boot.
    software: str = ""
    passed_before: frozenset[str] = frozenset()
    gpus: list[dict[str, Any]] = field(default_factory=list)
    # The loaded version, as last seen; expected, where no check has looked since the steps.
    driver_version: str = ""

    @property
    def failed(self) -> frozenset[str]:
        return frozenset(name for name, result in self.checks.items() if result["status"] == "fail")


@dataclass
class BurnIn:
    """How far a node's burn-in has come."""

    # When the unfinished burn-in began that this run goes on with; 0 for a new one.
    since: float = 0
    # What will be stored of it; None until it has been stressed. And what was stored last.
    entry: Entry | None = None
    stored: Entry | None = None
    # If it has come convicted, the entry that says for what.
    conviction: Entry | None = None
    # What the checks have found by themselves, and what that comes to among the others.
    results: dict[str, CheckResult] = field(default_factory=dict)
    judgement: Judgement = field(default_factory=Judgement)
    # The all-reduces that it has passed in an earlier run or has led in this one.
    pairs: list[PairResult] = field(default_factory=list)
    # In the present round: the hosts of its group, the first one's ID, and what has come of its own part.
    group: tuple[str, ...] = ()
    unique_id: str = ""
    # When its part has started; 0 if it has not.
    started: float = 0
    own_part: CheckResult | None = None
    # Whether it lacks what an all-reduce needs, and whether it was closed without a drain.
    cannot_pair: bool = False
    may_have_jobs: bool = False
    # Why it takes no further part, if that is not for its results.
    setback: Blocker | None = None
    # Whether it is to be proven now, and the verdict with which it has last gone there.
    may_leave: bool = False
    left_with: str = ""


@dataclass
class Wait:
    """When the host began to wait for a slot, and in how many tasks it has asked."""

    since: float = 0
    tasks: int = 0


@dataclass
class HostState:
    name: str
    scope: Scope
    settings: Settings
    setting_faults: list[str] = field(default_factory=list)
    started: float = field(default_factory=lambda: time.time())
    # The names of its Node and its driver pool.
    node: str = ""
    pool: str | None = None
    # By role, the value that its Node label is to have, for those that may have several.
    variants: dict[str, str] = field(default_factory=dict)
    # By role and DaemonSet, the digests of the pod templates that the settings give.
    templates: dict[str, dict[str, str]] = field(default_factory=dict)

    observed: Observed = field(default_factory=Observed)
    plan: Plan = field(default_factory=Plan)
    progress: Progress = field(default_factory=Progress)
    proof: Proof = field(default_factory=Proof)
    burn_in: BurnIn = field(default_factory=BurnIn)

    # Its Node, as the API server last showed it.
    latest_node: Node | None = None
    wait: Wait = field(default_factory=Wait)
    # While Ansible runs the tasks of an effect, what has come of them so far.
    event_of_tasks: Event | None = None
    # If so, Ansible runs no later play for it, although the failure was rescued.
    has_failed_include: bool = False
    notes: list[str] = field(default_factory=list)
    build_log: list[str] = field(default_factory=list)
    # The path of the bundle for its vendor.
    bundle: str = ""
    # Whether its run is over. The state stays, for the report of a later role or batch in the same play.
    reported: bool = False

    @property
    def survey(self) -> Survey:
        """For the stages that come after a survey that has worked."""
        return known(self.observed.survey)

    @property
    def blocker(self) -> Blocker | None:
        return self.progress.blocker

    @property
    def is_in_order(self) -> bool:
        """Whether its change, which has ended, has gone well."""
        if self.blocker:
            return self.blocker.status == "skipped"
        return not (self.proof.failed or self.progress.slot)

    @property
    def bar(self) -> str:
        """Why its watch has closed it, or the user's drain tasks have for a failed check. Only a proof lifts that."""
        fault = self.latest_node.fault if self.latest_node else None
        service = self.survey["out_of_service"]
        return str(fault["reason"]) if fault else service["drained_for"] or service["quarantine"]

    def stop(self, blocker: Blocker) -> None:
        self.progress = machine.stop(self.progress, blocker)

    @property
    def member(self) -> str:
        """Its name in a rollout's ledger."""
        return self.node or self.name

    def as_host(self, cluster: Cluster) -> Host:
        slot, node = self.observed.slot, cluster.nodes.get(self.node)
        is_held = bool(slot and slot.hold) and (not node or node.cordoned)
        return Host(
            self.name,
            self.scope,
            self.settings,
            self.survey,
            resolutions=self.observed.resolutions,
            node=node,
            cluster=cluster,
            pool=self.pool,
            variants=self.variants,
            templates=self.templates,
            unfinished_target=slot.target if slot and slot.phase == CHANGING else None,
            is_out_of_service=bool(slot and slot.closes and (is_held or slot.phase == CHANGING)),
            condemned_gpus=self.progress.condemned,
            controller_boot_id=boot_id(),
            now=time.time(),
        )

    def save(self) -> None:
        write(_host_key(self.name), self)

    @staticmethod
    def load(name: str) -> "HostState":
        state: HostState = read(_host_key(name))
        return state

    @staticmethod
    def exists(name: str) -> bool:
        return path(_host_key(name)).exists()


def read(key: str) -> Any:
    return pickle.loads(path(key).read_bytes())


def write(key: str, value: object) -> None:
    """Store a value in one step, since the workers of other hosts may be reading it."""
    draft = path(f"{key}.{os.getpid()}")
    draft.write_bytes(pickle.dumps(value))
    draft.replace(path(key))


def path(key: str) -> Path:
    return Path(constants.DEFAULT_LOCAL_TMP, f"gpufleet-{key}")


def _host_key(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()
