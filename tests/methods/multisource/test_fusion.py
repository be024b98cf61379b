import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from dorsa import MethodError
from dorsa.methods.multisource.fusion import RULES, adaptive_weights, best_of_each_hand, fuse, fuse_hands, min_max

counts = arrays(np.int16, array_shapes(min_dims=3, max_dims=3), elements=st.integers(0, 1000))


def test_the_weighted_sum_is_equations_12_and_13():
    scores = np.array([[12, 0], [10, 3], [2, 4], [4, 1]])
    normalised = np.array([[1, 0], [0.8, 0.75], [0, 1], [0.2, 0.25]])
    np.testing.assert_allclose(fuse(scores), normalised @ [0.5 / 0.3, 0.5 / 0.25])


@pytest.mark.parametrize(("rule", "combine"), [("sum", np.sum), ("product", np.prod), ("max", np.max), ("min", np.min)])
@given(scores=counts)
def test_the_plain_rules_combine_normalised_scores(rule, combine, scores):
    np.testing.assert_allclose(fuse(scores, rule), combine(min_max(scores), axis=-1))


def test_a_lone_winner_weighs_most_a_tie_weighs_one_and_silence_nothing():
    lone, close, tie, silent = adaptive_weights(np.array([[1, 0, 0, 0], [1, 0.9, 0, 0], [1, 1, 0, 0], [0, 0, 0, 0]]).T)
    assert lone > close > tie == pytest.approx(1)
    assert silent == 0


@given(scores=counts, rule=st.sampled_from(RULES))
def test_every_rule_is_defined_everywhere_and_keeps_a_candidate_that_wins_every_source(scores, rule):
    scores[:, 0] = scores.max(axis=1) + 1
    fused = fuse(scores, rule)
    assert np.isfinite(fused).all()
    assert (fused >= 0).all()
    assert (fused[:, :1] > fused[:, 1:]).all()
    np.testing.assert_allclose(fused[-1], fuse(scores[-1], rule))


@given(scores=counts, hands=st.integers(1, 3))
def test_samples_reduce_to_the_best_of_each_hand(scores, hands):
    numbers = np.arange(scores.shape[1])[::-1] % hands
    expected = np.stack([scores[:, numbers == hand].max(axis=1) for hand in np.unique(numbers)], axis=1)
    np.testing.assert_array_equal(best_of_each_hand(scores, numbers), expected)


def test_a_sure_hand_outweighs_an_unsure_one():
    assert fuse_hands(np.array([0, 9, 1, 0]), np.array([9, 0, 8, 7])).argmax() == 1


def test_an_unknown_rule_is_refused():
    with pytest.raises(MethodError, match="weighted, sum"):
        fuse(np.ones((2, 2)), "mean")
