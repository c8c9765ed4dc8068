"""Which nodes test each other next, and whom the tests so far convict. Pure, so that it can be proven.

A failed test does not say which of its nodes is at fault, and a passed one clears them all.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

Group = tuple[str, ...]


class Trial(NamedTuple):
    members: Group
    has_passed: bool


def passed(trials: Sequence[Trial]) -> set[str]:
    return {node for trial in trials if trial.has_passed for node in trial.members}


def convicted(trials: Sequence[Trial]) -> set[str]:
    """Return the nodes that have never passed and have failed twice, once with only partners that have passed."""
    cleared = passed(trials)
    return {
        node
        for node, partners in _partners_in_failures(trials).items()
        if node not in cleared and len(partners) >= 2 and any(each <= cleared for each in partners)
    }


def next_groups(nodes: Sequence[str], trials: Sequence[Trial]) -> list[Group]:
    """Return groups that can all run at once. Earlier nodes are grouped first, and are the first choice as partners."""
    cleared, guilty, failures = passed(trials), convicted(trials), _partners_in_failures(trials)
    partners = [node for node in nodes if node in cleared]
    untested = [node for node in nodes if node not in cleared and node not in failures]
    suspects = [node for node in nodes if node in failures and node not in cleared and node not in guilty]
    groups = _first_round(untested)
    waiting = [*(untested if len(untested) == 1 else []), *suspects]
    if partners:
        return [*groups, *_each_with_a_partner(waiting, partners, failures)]
    return [*groups, *_with_new_partners(waiting, failures)]


def _partners_in_failures(trials: Sequence[Trial]) -> dict[str, list[set[str]]]:
    found: dict[str, list[set[str]]] = {}
    for trial in (trial for trial in trials if not trial.has_passed):
        for node in trial.members:
            found.setdefault(node, []).append(set(trial.members) - {node})
    return found


def _first_round(nodes: Sequence[str]) -> list[Group]:
    groups: list[Group] = list(zip(nodes[::2], nodes[1::2], strict=False))
    if groups and len(nodes) % 2:
        groups[-1] += (nodes[-1],)
    return groups


def _each_with_a_partner(
    nodes: Sequence[str], partners: Sequence[str], failures: dict[str, list[set[str]]]
) -> Iterator[Group]:
    """A partner that it has not failed with yet is better, since the fault may lie between the two."""
    free = list(partners)
    for node in nodes[: len(partners)]:
        partner = next((each for each in free if {each} not in failures.get(node, [])), free[0])
        free.remove(partner)
        yield node, partner


def _with_new_partners(nodes: Sequence[str], failures: dict[str, list[set[str]]]) -> Iterator[Group]:
    """No node has passed. Two good ones will meet in the end, if no pair is tried twice."""
    free = list(nodes)
    while free:
        node = free.pop(0)
        if partner := next((each for each in free if {each} not in failures.get(node, [])), None):
            free.remove(partner)
            yield node, partner
