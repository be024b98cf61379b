import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from dorsa import DatasetError, MethodError
from dorsa.methods import load_method


def labelled(length, seed=0):
    """Two sources of 12 hands with 5 vectors each."""
    random, hands = np.random.default_rng(seed), np.arange(60) % 12
    vectors = random.normal(size=(12, 2, length))[hands] + random.normal(size=(60, 2, length))
    return (vectors * 0.8 ** np.arange(length) + 3).astype(np.float32), hands


def assert_same_distances(fitted, vectors, source, coordinates, tolerance):
    expected = cdist(coordinates, coordinates) / np.sqrt(coordinates.var(axis=0).sum())
    np.testing.assert_allclose(-fitted.source_scores(vectors, vectors)[..., source], expected, atol=tolerance)


@given(length=st.sampled_from([20, 90]), variance=st.floats(0.5, 0.99), seed=st.integers(0, 99))
def test_pca_gives_the_distances_of_scikit_learn(length, variance, seed):
    vectors, hands = labelled(length, seed)
    [fitted] = load_method("ogm-pca").fit(vectors, hands, [variance])
    for source in range(2):
        expected = PCA(variance, svd_solver="full").fit_transform(vectors[:, source])
        assert_same_distances(fitted, vectors, source, expected, 1e-3)


@pytest.mark.parametrize("length", [20, 90])
def test_lda_gives_the_distances_of_scikit_learn(length):
    vectors, hands = labelled(length)
    [fitted] = load_method("ogm-lda").fit(vectors, hands.astype(str))
    reduced = PCA(0.95, svd_solver="full").fit_transform(vectors[:, 1])
    assert_same_distances(fitted, vectors, 1, LinearDiscriminantAnalysis().fit_transform(reduced, hands), 0.02)


@pytest.mark.parametrize("name", ["pca", "lda"])
def test_a_sweep_equals_separate_fits(name):
    vectors, hands = labelled(90)
    swept = load_method(name).fit(vectors, hands, [0.8, 1])
    for fitted, variance in zip(swept, [0.8, 1], strict=True):
        np.testing.assert_array_equal(fitted.bases, load_method(name, variance=variance).fit(vectors, hands)[0].bases)
    assert swept[0].bases.shape[2] < swept[1].bases.shape[2]


def test_what_cannot_be_fitted_is_refused():
    vectors, hands = labelled(20)
    with pytest.raises(DatasetError, match="differ"):
        load_method("pca").fit(vectors[[0, 0]], hands[:2])
    with pytest.raises(DatasetError, match="several images"):
        load_method("lda").fit(vectors[:12], hands[:12])
    with pytest.raises(MethodError, match="variance"):
        load_method("pca").fit(vectors, hands, [95])
