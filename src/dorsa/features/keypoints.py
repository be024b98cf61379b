"""The one keypoint type."""

from dataclasses import dataclass

import numpy as np

from dorsa.features.checks import FeatureError


@dataclass(frozen=True, eq=False)
class Keypoints:
    """Keypoints of one image. Index it with a slice, a mask or positions to select some.

    Examples
    --------
    >>> grid = Keypoints(points=np.array([[8, 8], [24, 8]]), scales=np.full(2, 2.0), angles=np.zeros(2),
    ...                  responses=np.ones(2))
    >>> len(grid[grid.points[:, 0] > 10])
    1
    """

    points: np.ndarray
    """``(n, 2)`` as (x, y) in pixels."""

    scales: np.ndarray
    """``(n,)``: the σ in pixels at which each was found."""

    angles: np.ndarray
    """``(n,)`` in radians; 0 until ``orient_keypoints`` sets them."""

    responses: np.ndarray
    """``(n,)``: the detector's measure. Higher is stronger."""

    def __post_init__(self) -> None:
        each = np.shape(self.scales)
        if np.shape(self.points) != (*each, 2) or not np.shape(self.angles) == np.shape(self.responses) == each[:1]:
            raise FeatureError("keypoints need (n, 2) points, and (n,) scales, angles and responses")

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, which: slice | np.ndarray) -> "Keypoints":
        return Keypoints(self.points[which], self.scales[which], self.angles[which], self.responses[which])
