"""The vein map: the hand at one size, with light, hair and shading taken out."""

from dataclasses import dataclass
from typing import Annotated

import cv2
import numpy as np

from dorsa.capture import Capture
from dorsa.machine import kernel
from dorsa.methods.consensus.record import CANVAS, CELL, CELLS, MOST_CELLS
from dorsa.methods.options import Between

RADIUS = 40
"""The hand's radius on the canvas, in pixels: about 1 mm a pixel."""


@dataclass(frozen=True)
class MapOptions:
    """Lengths are in pixels of the canvas."""

    hair: Annotated[float, Between(0.001, 10)] = 0.02
    """Depth, in log brightness, from which a line narrower than a vein is filled in."""

    blur: Annotated[float, Between(0.5, 4)] = 1.0
    """σ before the Laplacian. Finer tells look-alike hands apart; coarser survives noise."""

    shading: Annotated[float, Between(1, 16)] = 3.0
    """σ of the mean that is taken out: the curve of the hand, which all hands share."""

    contrast: Annotated[float, Between(1, 16)] = 5.0
    """σ over which contrast is evened out, so that faint veins count as much as bold ones."""

    margin: Annotated[float, Between(0, 8)] = 2.0
    """Distance kept from the edge of the skin, so that the outline has no say."""


@dataclass(frozen=True, eq=False)
class VeinMap:
    values: np.ndarray
    """``(CANVAS, CANVAS)`` ``float32`` of unit deviation: negative on veins, 0 off the skin."""
    skin: np.ndarray
    corner: np.ndarray
    """Where the canvas begins in the shrunk capture, as (x, y)."""
    zoom: float

    def in_capture(self, points: np.ndarray) -> np.ndarray:
        """(x, y) on the canvas as (x, y) in the capture."""
        return (points + self.corner + 0.5) / self.zoom - 0.5


def vein_map(capture: Capture, options: MapOptions) -> VeinMap:
    zoom = RADIUS / capture.radius
    ys, xs = (np.flatnonzero(capture.skin.any(axis=axis)) for axis in (1, 0))
    corner = np.rint(np.array([xs[0] + xs[-1], ys[0] + ys[-1]]) * zoom / 2 - CANVAS / 2)
    pixels = _on_canvas(capture.pixels, 2 * zoom, 2 * corner, 2 * CANVAS, cv2.BORDER_REPLICATE)
    skin = _on_canvas(capture.skin.view(np.uint8), zoom, corner, CANVAS, cv2.BORDER_CONSTANT)
    inside = cv2.distanceTransform(skin, cv2.DIST_L2, 3)
    weight = np.clip((inside - options.margin) / 2 + 0.5, 0, 1)
    relief = -cv2.Laplacian(_blurred(_log_without_hair(pixels, skin, options.hair), options.blur), -1)
    values = _evened(relief, weight, options)
    kept = _storable(weight > 0.5)
    return VeinMap(values * kept, kept, corner, zoom)


def _on_canvas(plane: np.ndarray, zoom: float, corner: np.ndarray, size: int, border: int) -> np.ndarray:
    """The ``size`` square of the zoomed plane that begins at ``corner``."""
    plane = cv2.resize(plane, None, fx=zoom, fy=zoom)
    left, top = corner.astype(int)
    plane = plane[max(top, 0) : top + size, max(left, 0) : left + size]
    above, before = max(-top, 0), max(-left, 0)
    return cv2.copyMakeBorder(
        plane, above, size - above - plane.shape[0], before, size - before - plane.shape[1], border
    )


def _log_without_hair(pixels: np.ndarray, skin: np.ndarray, depth: float) -> np.ndarray:
    """Log brightness at half the size. An offset keeps the dark rim's noise down."""
    logs = np.log(np.arange(256, dtype=np.float32) + np.float32(0.25 * cv2.mean(pixels[::2, ::2], skin)[0] + 1))
    closed = cv2.morphologyEx(pixels, cv2.MORPH_CLOSE, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5)))
    return cv2.resize(_filled(cv2.LUT(pixels, logs), cv2.LUT(closed, logs), np.float32(depth)), (CANVAS, CANVAS))


@kernel
def _filled(image: np.ndarray, closed: np.ndarray, depth: float) -> np.ndarray:
    """Raise the image to its closing where that lies well over ``depth`` above it, and leave shallower dips."""
    filled = np.empty_like(image)
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            dip = closed[y, x] - image[y, x]
            filled[y, x] = image[y, x] + dip * dip * dip / (dip * dip + depth * depth)
    return filled


def _evened(relief: np.ndarray, weight: np.ndarray, options: MapOptions) -> np.ndarray:
    """Zero mean and unit deviation, locally and on the skin alone."""

    def local_mean(plane: np.ndarray, sigma: float) -> np.ndarray:
        return _blurred(plane * weight, sigma) / (_blurred(weight, sigma) + np.float32(1e-3))

    def mean(plane: np.ndarray) -> np.float32:
        return (plane * weight).sum() / (weight.sum() + 1) + np.float32(1e-12)

    relief = relief - local_mean(relief, options.shading)
    energy = local_mean(relief * relief, options.contrast)
    relief /= np.sqrt(energy + np.float32(0.2) * mean(np.sqrt(energy)) ** 2)
    return relief / np.sqrt(mean(relief * relief))


def _blurred(plane: np.ndarray, sigma: float) -> np.ndarray:
    side = 2 * round(2.8 * sigma) + 1
    return cv2.GaussianBlur(plane, (side, side), sigma)


def _storable(skin: np.ndarray) -> np.ndarray:
    """The skin in as many cells as a record holds; thinly filled cells far from the middle go first."""
    filled = cv2.resize(skin.view(np.uint8) * np.uint8(CELL * CELL), (CELLS, CELLS), interpolation=cv2.INTER_AREA)
    merit = np.where(filled, filled / CELL - np.hypot(*np.indices(filled.shape) - (CELLS - 1) / 2), -np.inf)
    kept = np.zeros(filled.shape, bool)
    kept.flat[np.argsort(-merit, axis=None, kind="stable")[:MOST_CELLS]] = True
    return skin & kept.repeat(CELL, 0).repeat(CELL, 1)
