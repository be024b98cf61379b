from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import map_coordinates

from dorsa import DorsaError
from dorsa.features import (
    Keypoints,
    hessian_laplace,
    match_descriptors,
    orient_keypoints,
    scale_space,
    sift_descriptors,
)

places, angles = st.floats(-5, 135), st.floats(0, 2 * np.pi)


def keypoint(x, y, scale=1.6, angle=0.0):
    return Keypoints(np.array([[x, y]]), np.array([scale]), np.array([angle]), np.ones(1))


def plain_gradients(image, x, y, step, angle):
    """16×16 gradients as complex numbers, in the keypoint's frame."""
    steps = np.arange(18) - 8.5
    grid = complex(x, y) + (steps + 1j * steps[:, None]) * step * np.exp(1j * angle)
    patch = map_coordinates(scale_space(image).octaves[0][0], [grid.imag, grid.real], order=1, mode="nearest")
    along_y, along_x = np.gradient(patch)
    return (along_x + 1j * along_y)[1:-1, 1:-1]


def shared_among(gradients, bins):
    away = (np.angle(gradients)[..., None] / (2 * np.pi) * bins - np.arange(bins) + bins / 2) % bins - bins / 2
    return np.abs(gradients)[..., None] * (1 - np.abs(away)).clip(0)


@given(x=places, y=places, angle=angles)
def test_the_descriptor_is_sifts(texture, x, y, angle):
    in_cells = (np.arange(16) - 7.5) * 5 / 16
    weights = (1 - np.abs(in_cells - np.arange(-1.5, 2)[:, None])).clip(0) * np.exp(-(in_cells**2) / 8)
    shares = shared_among(plain_gradients(texture, x, y, 1.6 * 15 / 16, angle), 8)
    values = np.einsum("ry,cx,yxb->rcb", weights, weights, shares).ravel()
    values = np.minimum(values / np.linalg.norm(values), 0.2)
    expected = (512 * values / np.linalg.norm(values)).clip(0, 255)
    np.testing.assert_allclose(sift_descriptors(texture, keypoint(x, y, 1.6, angle))[0], expected, atol=1.5)


@given(x=st.floats(10, 118), y=st.floats(10, 118))
def test_the_orientation_is_the_peak_of_the_histogram(texture, x, y):
    taper = np.exp(-0.5 * ((np.arange(16) - 7.5) * 0.55 / 1.5) ** 2)
    votes = np.einsum("y,x,yxb->b", taper, taper, shared_among(plain_gradients(texture, x, y, 1.6 * 0.55, 0), 36))
    smooth = sum(weight * np.roll(votes, lag) for lag, weight in enumerate([1, 4, 6, 4, 1], -2))
    found = orient_keypoints(texture, keypoint(x, y, angle=1.0)).angles[0]
    assert smooth[round(np.degrees(found) / 10) % 36] > 0.99 * smooth.max()


@given(degrees=st.floats(-180, 180), zoom=st.floats(0.8, 1.25))
def test_a_turned_and_scaled_image_matches_point_for_point(texture, degrees, zoom):
    moved_from_plain = cv2.getRotationMatrix2D((64, 64), degrees, zoom)
    spaces = scale_space(texture), scale_space(cv2.warpAffine(texture, moved_from_plain, (129, 129)))
    plain, moved = (orient_keypoints(space, hessian_laplace(space)) for space in spaces)
    rows, columns = match_descriptors(*map(sift_descriptors, spaces, (plain, moved))).T
    errors = np.linalg.norm(
        cv2.transform(plain.points[None, rows], moved_from_plain)[0] - moved.points[columns], axis=1
    )
    assert len(rows) > 20
    assert np.mean(errors < 3) > 0.9


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (40, 40)])
@pytest.mark.parametrize("far", [keypoint(-9e5, 9e5), keypoint(0, 0, 1e-9), keypoint(3, 3, 9e5, -9e5)])
def test_a_flat_image_gives_zeros_wherever_the_keypoint_lies(shape, far):
    assert not sift_descriptors(np.zeros(shape), orient_keypoints(np.zeros(shape), far)).any()


@pytest.mark.parametrize("bad", [keypoint(np.nan, 0), keypoint(0, 0, 0), keypoint(0, 0, 1, np.inf)])
def test_a_keypoint_that_is_no_place_is_refused(texture, bad):
    with pytest.raises(DorsaError, match="finite"):
        sift_descriptors(texture, bad)


def test_keypoints_whose_arrays_disagree_are_refused():
    with pytest.raises(DorsaError, match="keypoints need"):
        replace(keypoint(0, 0), scales=np.ones(2))
