"""Building blocks of keypoint matching, on plain arrays.

Images are ``(height, width)`` arrays of any real type, and thresholds are in their units. Points are (x, y) in
pixels, with the centre of the top left pixel at (0, 0). Angles are in radians, from the x axis towards the y axis,
which is clockwise on a screen.
"""

from dorsa.features.descriptors import orient_keypoints, sift_descriptors
from dorsa.features.detectors import difference_of_gaussians, harris_laplace, hessian_laplace
from dorsa.features.gradient_maps import oriented_gradient_maps
from dorsa.features.keypoints import Keypoints
from dorsa.features.matching import match_descriptors
from dorsa.features.scale_space import ScaleSpace, scale_space
from dorsa.features.thinning import thin_by_clustering, thin_by_strength

__all__ = [
    "Keypoints",
    "ScaleSpace",
    "difference_of_gaussians",
    "harris_laplace",
    "hessian_laplace",
    "match_descriptors",
    "orient_keypoints",
    "oriented_gradient_maps",
    "scale_space",
    "sift_descriptors",
    "thin_by_clustering",
    "thin_by_strength",
]
