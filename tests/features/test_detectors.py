import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.ndimage import convolve, gaussian_filter, laplace, maximum_filter
from scipy.spatial import KDTree

from dorsa import DorsaError
from dorsa.features import (
    difference_of_gaussians,
    harris_laplace,
    hessian_laplace,
    orient_keypoints,
    scale_space,
    sift_descriptors,
)

DETECTORS = [harris_laplace, hessian_laplace, difference_of_gaussians]
SIGMAS = 1.6 * 2 ** (np.arange(6) / 3)


def hessian(level):
    stencils = [[1, -2, 1]], np.outer([1, 0, -1], [1, 0, -1]) / 4, [[1], [-2], [1]]
    return [convolve(level, stencil) for stencil in stencils]


def plain_harris(octave, n):
    y, x = np.gradient(octave[n - 1])
    a, b, c = (gaussian_filter(product, SIGMAS[n]) for product in (x * x, x * y, y * y))
    return laplace_peaks(octave, n, a * c - b * b - 0.04 * (a + c) ** 2)


def plain_hessian(octave, n):
    xx, xy, yy = hessian(octave[n])
    return laplace_peaks(octave, n, np.abs(xx * yy - xy * xy))


def laplace_peaks(octave, n, response):
    selected = np.argmax([SIGMAS[m] ** 2 * np.abs(laplace(octave[m])) for m in (n - 1, n, n + 1)], axis=0) == 1
    return selected & (response > 0) & (response == maximum_filter(response, 3))


def plain_dog(octave, n):
    magnitudes = np.abs(np.diff(octave, axis=0))
    xx, xy, yy = hessian(magnitudes[n])
    return (magnitudes == maximum_filter(magnitudes, 3))[n] & (10 * (xx + yy) ** 2 < 121 * (xx * yy - xy * xy))


def test_each_level_has_the_blur_that_it_claims(texture):
    for number, octave in enumerate(scale_space(texture).octaves[:2]):
        for level, sigma in zip(octave, SIGMAS * 2**number, strict=True):
            expected = gaussian_filter(texture, np.sqrt(sigma**2 - 0.25), mode="mirror")[:: 2**number, :: 2**number]
            np.testing.assert_allclose(level, expected, atol=5e-3)


@pytest.mark.parametrize(
    ("detect", "plain"), list(zip(DETECTORS, [plain_harris, plain_hessian, plain_dog], strict=True))
)
def test_a_detector_finds_what_its_definition_does(texture, detect, plain):
    whole = scale_space(texture)
    first = type(whole)(whole.octaves[:1], whole.sigma)
    inside = np.pad(np.ones((105, 105), bool), 12)
    expected = {(x, y) for n in (1, 2, 3) for y, x in np.argwhere(plain(first.octaves[0], n) & inside)}
    found = {(x, y) for x, y in detect(first, mask=inside).points.round()}
    assert len(expected) > 10
    assert len(found ^ expected) <= 0.03 * len(expected)


@pytest.mark.parametrize("detect", DETECTORS)
@given(sigma=st.floats(2.5, 9), x=st.floats(60, 68))
def test_a_blob_is_found_at_its_place_and_scale(detect, sigma, x):
    rows, columns = np.mgrid[:128, :128]
    found = detect(-np.exp(-((columns - x) ** 2 + (rows - 64) ** 2) / (2 * sigma**2)))
    np.testing.assert_allclose(found.points[0], (x, 64), atol=0.1 * sigma)
    assert found.scales[0] == pytest.approx(sigma, rel=0.1)


@pytest.mark.parametrize("detect", DETECTORS)
def test_keypoints_turn_with_the_image(texture, detect):
    x, y = detect(texture).points.T
    distances, _ = KDTree(detect(np.rot90(texture)).points).query(np.column_stack([y, 128 - x]))
    assert np.mean(distances < 0.01) > 0.97


@pytest.mark.parametrize("detect", DETECTORS)
def test_responses_fall_and_are_in_the_units_of_the_image_and_the_threshold(texture, detect):
    responses = detect(texture).responses
    assert (np.diff(responses) <= 0).all()
    assert len(detect(4 * texture, threshold=4 * responses[9:11].mean())) == 10


@given(image=arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=30)))
def test_any_small_image_gives_keypoints_inside_it_or_none(image):
    for detect in DETECTORS:
        found = orient_keypoints(image, detect(image))
        assert ((found.points >= 0) & (found.points < image.shape[::-1])).all()
        assert sift_descriptors(image, found).shape == (len(found), 128)


def test_a_mask_of_another_shape_is_refused(texture):
    with pytest.raises(DorsaError, match="mask"):
        harris_laplace(texture, mask=np.ones((5, 5), bool))
