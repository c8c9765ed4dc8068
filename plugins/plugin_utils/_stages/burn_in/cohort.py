"""The hosts of a burn-in that share a ledger: what each has come to, and which need to be closed next."""

from ....module_utils._checks import _results
from ..._burn_in import pairing
from ..._burn_in.judging import Candidate, Judge
from ..._burn_in.records import FAILED
from ..._model.cluster import Cluster
from ..._model.measurements import PAIRS
from ..._planning import burn_in as planning
from ..._rollout.progress import Action, Phase
from .. import archive, ledgers, stress, waves
from .. import state as store
from ..match_nodes import CLUSTER
from ..state import HostState
from ..task import Task
from . import admission, pairs

# Hosts that are closed together.
Party = tuple[HostState, ...]


class Cohort:
    def __init__(self, states: list[HostState], cluster: Cluster) -> None:
        self.states = states
        stored = archive.of_fleet(states[0], cluster)
        for state in states:
            if ours := state.burn_in.stored:  # the burn-in that is going on is not its past
                stored[state.member] = [each for each in stored.get(state.member, []) if each.time != ours.time]
        self.candidates = {state.member: _candidate(state, cluster) for state in states}
        self.judge = Judge(self.candidates, stored, [pair for state in states for pair in state.burn_in.pairs])

    def judge_anew(self) -> None:
        """Judge the nodes by all that is known now. One that has been left closed with its verdict keeps that."""
        for state in (state for state in self.states if state.burn_in.left_with != FAILED):
            burn_in = state.burn_in
            burn_in.judgement = self.judge.judgement(state.member)
            if burn_in.entry:
                burn_in.entry = burn_in.judgement.noted_in(burn_in.entry, burn_in.conviction)

    def wanted(self) -> list[Party]:
        """Return the groups that have to be closed together, the most urgent first."""
        able = list(filter(is_able, self.states))
        left_closed = [(state,) for state in able if state.progress.slot and not is_closed_for_it(state)]
        convicted = [
            (state,) for state in able if state.burn_in.judgement.verdict == FAILED and not is_closed_for_it(state)
        ]
        groups = self.groups_among(able)
        grouped = {state.name for group in groups for state in group}
        alone = [(state,) for state in able if not state.burn_in.entry and state.name not in grouped]
        return [*left_closed, *convicted, *groups, *alone]

    def groups_among(self, states: list[HostState]) -> list[Party]:
        """Nodes that are closed already are grouped first, and so with each other."""
        alike: dict[tuple[str, str], dict[str, HostState]] = {}
        for state in sorted(filter(_may_be_paired, states), key=_cost_of_closing):
            candidate = self.candidates[state.member]
            alike.setdefault((candidate.kind, candidate.group), {})[state.member] = state
        cleared, parties = pairing.passed(self.judge.trials), []
        tested = {node for trial in self.judge.trials for node in trial.members}
        for by_member in alike.values():
            nodes = list(by_member)
            if cleared.isdisjoint(nodes):
                # The cause is probably common, so no node is closed again to try every partner.
                nodes = [node for node in nodes if node not in tested or is_closed_for_it(by_member[node])]
            parties += [
                tuple(map(by_member.__getitem__, group)) for group in pairing.next_groups(nodes, self.judge.trials)
            ]
        return parties

    def save(self) -> None:
        for state in self.states:
            state.save()


def all_of(task: Task) -> list[Cohort]:
    states = [state for state in task.states() if state.plan.stress_checks and state.scope.acts]
    pairs.collect(task, states)
    cluster: Cluster = store.read(CLUSTER)
    return [Cohort(members, cluster) for members in ledgers.sharing_one(states)]


def is_closed_for_it(state: HostState) -> bool:
    """Whether the guard has handed the node to the burn-in."""
    return state.progress.phase is Phase.CHANGING and state.progress.effect.action is Action.BURN_IN


def is_able(state: HostState) -> bool:
    """Whether it is closed for the burn-in, or can be: for the first time, or again after it has been opened."""
    if state.blocker or state.burn_in.setback:
        return False
    if state.progress.phase is Phase.DONE:
        return not (state.progress.slot or state.proof.failed)
    return is_closed_for_it(state) or state.progress.phase in waves.BEFORE_THE_SLOT


def _may_be_paired(state: HostState) -> bool:
    checks = state.burn_in.judgement.checks
    is_sound = all(
        checks[name]["status"] in _results.GOOD for name in stress.checks_on_one_node(state) if name in checks
    )
    return (
        PAIRS in state.plan.stress_checks
        and is_sound
        and not (state.burn_in.cannot_pair or state.burn_in.may_have_jobs)
    )


def _cost_of_closing(state: HostState) -> tuple[bool, bool]:
    return not state.progress.slot, not admission.is_out_of_service(state)


def _candidate(state: HostState, cluster: Cluster) -> Candidate:
    return Candidate(
        kind=planning.kind(state.as_host(cluster)),
        group=state.settings.nvidia_burn_in_group,
        yardstick=stress.yardstick(state),
        owed=state.plan.stress_checks,
        results=state.burn_in.results,
        uuids=[gpu["uuid"] for gpu in state.proof.gpus or state.survey["proof"]["gpus"]],
    )
