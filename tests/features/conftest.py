import numpy as np
import pytest
from scipy.ndimage import gaussian_filter


@pytest.fixture(scope="session")
def texture():
    """Blotches of several sizes. Sides of 2^n + 1 keep every octave's grid in place under a quarter turn."""
    random = np.random.default_rng(0)
    return sum(gaussian_filter(random.normal(size=(129, 129)), size) * size for size in (1.5, 3, 6)).astype(np.float32)
