"""Measure a hand by the largest circle inside its silhouette."""

import cv2
import numpy as np

from dorsa.errors import CaptureError, Reason

_COMPASS = np.exp(np.arange(64) * 2j * np.pi / 64)


def silhouette_around(limb: np.ndarray, back: np.ndarray) -> np.ndarray:
    """``uint8``: the limb that holds most of the back, with its holes filled."""
    count, labels = cv2.connectedComponents(limb.view(np.uint8))
    shared = np.bincount(labels[back & limb], minlength=count)
    if not shared.any():
        raise CaptureError(Reason.NO_HAND)
    silhouette = (labels == shared.argmax()).view(np.uint8)
    outlines, _ = cv2.findContours(silhouette, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.fillPoly(silhouette, outlines, (1,))


def widest_place(silhouette: np.ndarray, back: np.ndarray) -> tuple[tuple[int, int], float]:
    """The centre and radius of the largest circle in the hand, which the frame's edge does not stop.

    The radius is 0 where it would mislead: if the frame hides how wide the hand is, or if the hand is open,
    which makes it a fifth wider than its fist.
    """
    _, radius, _, (x, y) = cv2.minMaxLoc(cv2.distanceTransform(silhouette, cv2.DIST_L2, 5), back.view(np.uint8))
    centre = complex(x, y)
    if radius < max(silhouette.shape) and _spans(silhouette, centre, radius):
        return (x, y), 0.0 if _has_fingers(silhouette, centre, radius) else radius
    middle_y, middle_x = np.argwhere(back).mean(axis=0).astype(int).tolist()
    return (middle_x, middle_y), 0.0


def _spans(silhouette: np.ndarray, centre: complex, radius: float) -> bool:
    """Whether a slightly larger circle leaves the hand in two nearly opposite directions."""
    leaving = _COMPASS[_around(silhouette, centre, 1.12 * radius) == 0]
    return bool((np.outer(leaving, leaving.conj()).real < -0.92).any())


def _has_fingers(silhouette: np.ndarray, centre: complex, radius: float) -> bool:
    """Whether a much larger circle crosses more than a wrist and a thumb, or lies on more than the wrist's seventh."""
    inside = _around(silhouette, centre, 1.7 * radius) == 1
    return bool(np.count_nonzero(inside & ~np.roll(inside, 1)) > 2 or inside.mean() > 0.2)


def _around(silhouette: np.ndarray, centre: complex, radius: float) -> np.ndarray:
    """The silhouette along a circle: 1 on it, 0 off it, and −1 outside the frame."""
    circle = centre + radius * _COMPASS
    x, y = np.rint(circle.real).astype(int), np.rint(circle.imag).astype(int)
    seen = (x >= 0) & (y >= 0) & (x < silhouette.shape[1]) & (y < silhouette.shape[0])
    values = np.full(len(circle), -1)
    values[seen] = silhouette[y[seen], x[seen]]
    return values
