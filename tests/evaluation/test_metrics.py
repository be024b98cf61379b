import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dorsa.evaluation import Rate, outcomes
from dorsa.evaluation.comparisons import FAILED, Comparisons
from dorsa.evaluation.labels import Hands
from dorsa.evaluation.metrics import (
    Tradeoff,
    cumulative_match,
    error_against_discard,
    measure,
    open_set,
    rank_one,
    verification_errors,
)
from dorsa.evaluation.outcomes import verifications
from dorsa.scoring.fusion import fuse

seeds = st.integers(0, 2**32)


def made_up(seed, people=6, shots=3, lead=2.0, decimals=0, failures=0.1, calibrated=False):
    """Two hands a person. Rounding makes ties, and some probes fail."""
    random, numbers = np.random.default_rng(seed), np.arange(2 * people)
    probe_hands = numbers.repeat(shots)
    scores = random.normal(size=(len(probe_hands), len(numbers))) + lead * (probe_hands[:, None] == numbers)
    scores[1:][random.random(len(scores) - 1) < failures] = FAILED
    hands = Hands(tuple(map(str, numbers)), numbers // 2, numbers % 2)
    return Comparisons(
        scores.round(decimals), probe_hands.astype(str).astype(object), probe_hands, numbers, hands, calibrated
    )


def mated(comparisons):
    return comparisons.probe_hands[:, None] == comparisons.reference_hands


def plain_curve(genuine, impostor):
    cuts = sorted({*genuine, *impostor, np.inf} - {FAILED})
    return [(np.mean(impostor[impostor > FAILED] >= cut), np.mean(genuine < cut)) for cut in cuts]


@given(seeds, st.sampled_from([0.02, 0.1, 0.5]))
def test_error_rates_follow_their_definitions(seed, fmr):
    comparisons = made_up(seed)
    curve = plain_curve(comparisons.scores[mated(comparisons)], comparisons.scores[~mated(comparisons)])
    fnmr, eer = verification_errors(comparisons, fmr)
    assert fnmr == pytest.approx(min(missed for false, missed in curve if false <= fmr))
    assert eer == pytest.approx(np.mean(min(curve, key=lambda rates: abs(rates[0] - rates[1]))))


@given(seeds)
def test_ranks_count_ties_and_failures_against_the_probe(seed):
    comparisons = made_up(seed)
    pairs = zip(comparisons.scores, comparisons.probe_hands, strict=True)
    ranks = np.array([(row >= row[own]).sum() if row[own] > FAILED else np.inf for row, own in pairs])
    assert cumulative_match(comparisons, 12) == pytest.approx([np.mean(ranks <= k) for k in range(1, 13)])


@given(seeds)
def test_open_set_follows_its_definition(seed):
    comparisons = made_up(seed)
    scores, own = comparisons.scores, comparisons.scores[mated(comparisons)]
    first = own > np.where(mated(comparisons), FAILED, scores).max(axis=1)
    others = np.where(comparisons.probe_hands[:, None] // 2 == comparisons.reference_hands // 2, FAILED, scores)
    expected = plain_curve(np.where(first, own, FAILED), others.max(axis=1))
    assert np.transpose(open_set(comparisons).curve()) == pytest.approx(np.array(expected))


def test_a_matcher_that_ties_everything_finds_nobody():
    comparisons = made_up(0, failures=0)
    comparisons.scores[:] = 0
    assert (rank_one(comparisons), verification_errors(comparisons, 0.1)) == (0, (1, 0.5))


@given(seeds)
def test_resampling_equals_repeating_the_people(seed):
    genuine, impostor = verifications(made_up(seed, failures=0))
    copies = np.random.default_rng(seed).integers(1, 4, 6)
    pairs = zip(impostor.probe_people, impostor.reference_people, strict=True)
    repeats = copies[genuine.probe_people], [copies[a] * (copies[b] if a != b else 1) for a, b in pairs]
    expected = plain_curve(genuine.scores.repeat(repeats[0]), impostor.scores.repeat(repeats[1]))
    assert np.transpose(Tradeoff(genuine, impostor).curve(copies)) == pytest.approx(np.array(expected))


def test_errors_of_one_person_give_a_wider_interval_than_errors_spread_out():
    widths = []
    for failed in (np.s_[:20], np.s_[::20]):
        comparisons = made_up(0, people=20, shots=10, lead=20, failures=0)
        comparisons.scores[failed] = FAILED
        metrics = measure(comparisons)
        assert metrics.rank[1].value == pytest.approx(0.95)
        assert metrics.failure_to_acquire.value == metrics.fnmr_at_fmr[0.01].value == pytest.approx(0.05)
        widths.append(metrics.rank[1].high - metrics.rank[1].low)
    assert widths[0] > 0.1 > 0.01 > widths[1]


def test_what_the_data_cannot_show_is_marked():
    metrics = measure(made_up(0, people=5, shots=4, lead=20, failures=0))
    assert metrics.impostor_comparisons == 360
    assert metrics.fnmr_at_fmr[0.01] == Rate(0, 0, 3 / 40)
    assert metrics.fnmr_at_fmr[0.001] == metrics.rank[10] == metrics.fnir_at_fpir[0.01] == Rate()


def test_blocks_and_thinning_keep_the_rates(monkeypatch):
    comparisons = made_up(0, people=50, decimals=6)
    exact = verification_errors(comparisons, 0.01), rank_one(comparisons), verifications(comparisons)[1].total
    monkeypatch.setattr(outcomes, "_BLOCK", 2000)
    monkeypatch.setattr(outcomes, "_MOST_KEPT", 2000)
    impostor, (fnmr, eer) = verifications(comparisons)[1], verification_errors(comparisons, 0.01)
    assert len(impostor.scores) <= 2001
    assert (fnmr, rank_one(comparisons), impostor.total) == (exact[0][0], *exact[1:])
    assert eer == pytest.approx(exact[0][1], abs=0.003)


def test_calibrated_hands_are_fused_as_a_gallery_fuses_them_but_without_ties():
    comparisons = made_up(0, lead=6, decimals=6, failures=0, calibrated=True)
    fused = comparisons.of_hands("fused")
    hands = comparisons.hands
    expected = fuse(comparisons.scores[[0, 3]].clip(0), hands.people, hands.sides, np.array([0, 1]))
    assert fused.scores[0].clip(0) == pytest.approx(expected)
    assert len(np.unique(fused.scores)) == fused.scores.size


def test_fusion_beats_each_hand_and_survives_the_failure_of_one():
    comparisons = made_up(0, people=40, decimals=6, failures=0)
    rates = {choice: rank_one(comparisons.of_hands(choice)) for choice in ("left", "right", "fused")}
    assert rates["fused"] > max(rates["left"], rates["right"]) + 0.1
    comparisons.scores[comparisons.probe_hands % 2 == 0] = FAILED
    assert rank_one(comparisons.of_hands("fused")) == rates["right"]


def test_discarding_by_a_true_quality_removes_the_errors():
    scores = np.arange(100.0)
    discarded, fnmr = error_against_discard(scores, scores // 5)
    assert (discarded[:2].tolist(), fnmr[:2].tolist()) == ([0, 0.05], [0.05, 0])
    assert error_against_discard(scores, -scores // 5)[1][-1] > 0.5
