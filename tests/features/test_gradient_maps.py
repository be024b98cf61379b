import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from dorsa import DorsaError
from dorsa.features import oriented_gradient_maps


def test_maps_follow_the_papers_equations(texture):
    along_y, along_x = np.gradient(texture)
    angles = np.arange(8)[:, None, None] * np.pi / 4
    responses = gaussian_filter((np.cos(angles) * along_x + np.sin(angles) * along_y).clip(0), (0, 2, 2))
    expected = responses / np.linalg.norm(responses, axis=0)
    inside = np.s_[:, 10:-10, 10:-10]
    np.testing.assert_allclose(oriented_gradient_maps(texture, 2)[inside], expected[inside], atol=3e-3)


@given(gain=st.floats(0.01, 100), offset=st.floats(-3, 3))
def test_brightness_and_contrast_drop_out(texture, gain, offset):
    lit = oriented_gradient_maps((texture + offset) * gain)
    np.testing.assert_allclose(lit, oriented_gradient_maps(texture), atol=1e-3)


def test_a_flat_image_gives_zeros_and_the_floor_keeps_faint_gradients_faint(texture):
    assert not oriented_gradient_maps(np.full((9, 9), 7)).any()
    assert oriented_gradient_maps(texture / 1000, floor=0.1).max() < 0.01


@pytest.mark.parametrize("image", [np.zeros(5), np.zeros((0, 5)), np.zeros((5, 5, 3)), [["a"]], [[1, np.nan]]])
def test_what_is_no_image_is_refused(image):
    with pytest.raises(DorsaError, match="image"):
        oriented_gradient_maps(image)
