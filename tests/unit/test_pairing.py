"""The pair test, played against fleets whose bad nodes are known."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.gpufleet.stack.plugins.module_utils._checks import _results
from ansible_collections.gpufleet.stack.plugins.plugin_utils._burn_in import pairing
from ansible_collections.gpufleet.stack.plugins.plugin_utils._burn_in.comparison import Yardstick
from ansible_collections.gpufleet.stack.plugins.plugin_utils._burn_in.judging import Candidate, Judge, PairResult

FLOOR = {"nccl_pairs_gb_s": 300}
# A node's bandwidth; with None it hangs.
GOOD = st.floats(370, 390)
BAD = st.one_of(st.none(), st.floats(1, 299))


def all_reduce(speeds):
    if None in speeds:
        return _results.failed("nccl_timed_out", "it hung", "")
    return _results.measured(_results.passed("right"), nccl_pairs_gb_s=min(speeds))


def play(speeds, floors=FLOOR, most_groups=None):
    """Return each node's judgement, and the rounds. Nobody may be convicted on the way who is not in the end."""
    nodes = [f"gpu{number}" for number in range(len(speeds))]
    speed_of = dict(zip(nodes, speeds, strict=True))
    candidates = dict.fromkeys(
        nodes, Candidate("h100", "", Yardstick({"nccl_pairs": "580"}, 0.1, floors), ["nccl_pairs"], {})
    )
    pairs, rounds, ever_convicted = [], [], set()
    while True:
        judge = Judge(candidates, {}, pairs)
        ever_convicted |= pairing.convicted(judge.trials)
        if not (groups := pairing.next_groups(nodes, judge.trials)[:most_groups]):
            assert ever_convicted == pairing.convicted(judge.trials)
            return [judge.judgement(node) for node in nodes], rounds
        members = [node for group in groups for node in group]
        assert len(members) == len(set(members))
        rounds.append(groups)
        pairs += [PairResult(group, all_reduce([speed_of[node] for node in group])) for group in groups]


def fleets(good, bad):
    return st.tuples(good, bad).flatmap(lambda parts: st.permutations(parts[0] + parts[1]))


def is_bad(speed):
    return speed is None or speed < 300


@given(fleets(st.lists(GOOD, min_size=2, max_size=9), st.lists(BAD, max_size=9)), st.sampled_from([None, 1, 2]))
def test_with_a_floor_it_finds_any_bad_nodes_that_leave_two_good_ones_and_no_other(speeds, most_groups):
    judgements, _ = play(speeds, most_groups=most_groups)
    assert [each.verdict for each in judgements] == ["failed" if is_bad(speed) else "passed" for speed in speeds]


@given(fleets(st.lists(GOOD, max_size=1), st.lists(BAD, min_size=2, max_size=6)))
def test_if_no_pair_ever_passes_nobody_is_convicted_and_it_says_so(speeds):
    for judgement in play(speeds)[0]:
        assert judgement.verdict == ""
        assert "no pair has passed, so nobody is convicted" in judgement.checks["nccl_pairs"]["message"]


@given(fleets(st.lists(GOOD, min_size=2, max_size=12), st.lists(BAD, max_size=6)))
def test_with_no_floor_it_convicts_no_good_node(speeds):
    judgements, _ = play(speeds, floors={})
    assert all(is_bad(speed) for speed, each in zip(speeds, judgements, strict=True) if each.verdict == "failed")


@pytest.mark.parametrize("size", [4, 5, 6, 8, 33])
def test_with_no_floor_the_peers_find_one_slow_node_wherever_it_is(size):
    for slow in range(size):
        judgements, _ = play([190 if number == slow else 380 for number in range(size)], floors={})
        assert [number for number, each in enumerate(judgements) if each.verdict != "passed"] == [slow]
        assert judgements[slow].outliers == {"nccl_pairs_gb_s": "fail"}


@pytest.mark.parametrize("size", [*range(2, 12), 200, 201])
def test_healthy_nodes_take_one_round(size):
    judgements, (groups,) = play([370 + number % 20 for number in range(size)], floors={})
    assert {each.verdict for each in judgements} == {"passed"}
    assert sorted(map(len, groups)) == [2] * (size // 2 - size % 2) + [3] * (size % 2)


def test_one_failure_convicts_nobody_even_beside_a_node_that_has_passed():
    trials = [pairing.Trial(("a", "b"), True), pairing.Trial(("c", "a"), False)]
    assert (pairing.convicted(trials), pairing.next_groups("abc", trials)) == (set(), [("c", "b")])
    assert pairing.convicted([*trials, pairing.Trial(("c", "b"), False)]) == {"c"}


def test_two_nodes_alone_have_nothing_to_be_compared_with():
    judgements, _ = play([380, 190], floors={})
    assert [finding["code"] for each in judgements for finding in each.checks["nccl_pairs"]["findings"]] == [
        "not_compared"
    ] * 2


@pytest.mark.parametrize(("code", "verdict"), [("nccl_timed_out", "passed"), ("nccl_wrong", "")])
def test_a_failure_that_no_node_explains_is_not_forgotten(code, verdict):
    candidates = dict.fromkeys(
        "abcd", Candidate("h100", "", Yardstick({"nccl_pairs": ""}, 0.1, FLOOR), ["nccl_pairs"], {})
    )
    pairs = [PairResult(("a", "b"), _results.failed(code, "it broke", ""))]
    pairs += [PairResult(tuple(group), all_reduce([380])) for group in ("cd", "ac", "bd")]
    judgement = Judge(candidates, {}, pairs).judgement("a")
    assert (judgement.verdict, "with b: it broke" in judgement.checks["nccl_pairs"]["message"]) == (verdict, True)
