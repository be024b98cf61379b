import doctest

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from scipy.stats import combine_pvalues

from dorsa.scoring import fusion
from dorsa.scoring.fusion import LEFT, RIGHT, UNKNOWN, add_evidence, fuse, hands_among, linked_groups

seeds = st.integers(0, 2**32 - 1)


def strangers(rng, *shape):
    """Perfectly calibrated scores."""
    return -np.log10(rng.uniform(size=shape))


def looked_up(matrix):
    return lambda rows, columns: matrix[np.ix_(rows, columns)]


def test_the_example_runs():
    assert doctest.testmod(fusion) == (0, 3)


def test_one_comparison_keeps_its_score():
    assert fuse(np.array([[7.5, 2.0]]), np.array([0, 1]), np.array([LEFT, UNKNOWN])).tolist() == [7.5, 2.0]


def test_samples_of_one_hand_give_the_best_score_less_the_comparisons():
    scores = np.array([[5.0, 8.0, 7.0, 7.5, 1.0], [8.0, 8.0, 8.0, 8.0, 8.0]])
    assert fuse(scores, np.zeros(5, int), np.full(5, LEFT)) == pytest.approx([7.0])


def test_added_evidence_is_fishers_method():
    assert add_evidence(np.array(2.0), np.array(3.5)) == pytest.approx(-np.log10(combine_pvalues([1e-2, 10**-3.5])[1]))


@pytest.mark.parametrize(
    ("sides", "probe_hands", "added"),
    [
        ([LEFT, RIGHT], [0, 1], True),
        ([RIGHT, LEFT], [4, 2], True),
        ([LEFT, RIGHT], [0, 0], False),
        ([LEFT, LEFT], [0, 1], False),
        ([LEFT, UNKNOWN], [0, 1], False),
        ([UNKNOWN, UNKNOWN], [0, 1], False),
    ],
)
def test_evidence_is_added_only_between_two_hands_on_both_sides(sides, probe_hands, added):
    [score] = fuse(np.eye(2) * 5, np.zeros(2, int), np.array(sides), np.array(probe_hands))
    assert score > 6 if added else score < 5


def test_one_probe_never_counts_for_both_hands():
    assert fuse(np.array([[5.0, 5.0], [0.0, 0.0]]), np.zeros(2, int), np.array([LEFT, RIGHT]), np.arange(2)) < 5


def test_one_good_hand_is_enough():
    assert fuse(np.array([[9.0, 0.0], [0.0, 0.0]]), np.zeros(2, int), np.array([LEFT, RIGHT]), np.arange(2)) > 8


@pytest.mark.parametrize("samples", [1, 4])
@pytest.mark.parametrize("probe_hands", [[0], [0, 0, 0], [0, 1], [0, 0, 1, 1], [0, 1, 2]])
@pytest.mark.parametrize("dependent", [False, True])
def test_strangers_pass_no_more_often_than_promised(samples, probe_hands, dependent):
    """``dependent`` is the worst case: all comparisons between two hands give the same score."""
    rng, count, probe_hands = np.random.default_rng(0), 50_000, np.array(probe_hands)
    if dependent:
        scores = strangers(rng, 3, 2 * count)[probe_hands].repeat(samples, axis=1)
    else:
        scores = strangers(rng, len(probe_hands), 2 * count * samples)
    sides = np.tile(np.repeat([LEFT, RIGHT], samples), count)
    fused = fuse(scores, np.arange(count).repeat(2 * samples), sides, probe_hands)
    assert np.mean(fused >= 1) <= 1.05e-1
    assert np.mean(fused >= 2) <= 1.15e-2


@given(seeds)
def test_a_subjects_score_depends_on_its_own_samples_alone_in_any_order(seed):
    rng = np.random.default_rng(seed)
    subjects = rng.permutation(np.r_[0:4, rng.integers(0, 4, 12)])
    sides, hands, scores = rng.integers(0, 3, 16), rng.integers(0, 3, 4), 3 * strangers(rng, 4, 16)
    alone = [fuse(scores[:, own], subjects[own] * 0, sides[own], hands)[0] for own in subjects == np.c_[0:4]]
    assert fuse(scores, subjects, sides, hands) == pytest.approx(alone)


@given(seeds, st.integers(1, 30))
def test_groups_are_the_connected_components(seed, count):
    links = np.random.default_rng(seed).uniform(size=(count, count)) < 0.7 / count
    ours, theirs = linked_groups(count, looked_up(links | links.T)), connected_components(links, directed=False)[1]
    assert np.array_equal(ours[:, None] == ours, theirs[:, None] == theirs)


def test_probes_that_are_even_faintly_alike_count_as_one_hand():
    assert hands_among(3, looked_up(np.array([[30, 1, 3.5], [1, 30, 0], [3.5, 0, 30]]))).tolist() == [0, 1, 0]
