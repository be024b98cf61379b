import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from dorsa import DorsaError
from dorsa.features import match_descriptors


@given(probes=st.integers(0, 70), references=st.integers(2, 40), ratio=st.floats(0.1, 1), seed=st.integers(0, 99))
def test_matches_are_those_of_brute_force(probes, references, ratio, seed):
    random = np.random.default_rng(seed)
    reference = random.integers(0, 256, (references, 128), dtype=np.uint8)
    noise = random.normal(size=(probes, 128)) * random.uniform(0, 200, (probes, 1))
    probe = (random.choice(reference, probes) + noise).clip(0, 255).astype(np.uint8)
    distances = cdist(probe, reference)
    nearest, second = np.sort(distances)[:, :2].T
    rows = np.flatnonzero(nearest < ratio * second)
    expected = np.column_stack([rows, distances.argmin(axis=1)[rows]])
    np.testing.assert_array_equal(match_descriptors(probe, np.asfortranarray(reference), ratio=ratio), expected)


def test_the_largest_values_do_not_overflow():
    extremes = np.repeat(np.uint8([[0], [255]]), 128, axis=1)
    assert match_descriptors(extremes[::-1], extremes).tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize("copies", [0, 1, 2])
def test_without_a_farther_second_nearest_nothing_matches(copies):
    one = np.full((1, 128), 9, np.uint8)
    assert match_descriptors(one, one.repeat(copies, axis=0), ratio=1).shape == (0, 2)


@pytest.mark.parametrize("bad", [np.zeros((3, 64), np.uint8), np.zeros((3, 128)), np.zeros(128, np.uint8)])
def test_other_shapes_and_types_are_refused(bad):
    with pytest.raises(DorsaError, match="descriptors are"):
        match_descriptors(np.zeros((3, 128), np.uint8), bad)
