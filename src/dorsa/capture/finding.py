"""Find the hand in a frame: where it is, how large, and which of it is bare skin."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from dorsa.capture.segmenting import SIDE, segment
from dorsa.errors import CaptureError, Reason

_LEAST_SEEN_RADIUS = 0.17 * SIDE
"""A hand that looks smaller than this to the network, in its pixels, gets a second, closer look."""

_CLOSER_LOOK = 2.3
"""Half the side of that look, in radii."""

_SURE = 2.0
"""Log odds that the back of a hand must reach somewhere."""

_SECOND_HAND = 0.4
"""Another back counts as a second hand from this share of the first's area."""

_REACH = 2.1
"""Radii from the centre within which skin belongs to the hand: it takes in the wrist, and leaves out the forearm."""


@dataclass(frozen=True, eq=False)
class Hand:
    """Where a hand lies. Lengths are in pixels of the frame."""

    centre: complex
    radius: float
    doubt: float
    """The radius may be this many times too large or too small."""
    skin_odds: np.ndarray
    """A coarse map of the log odds that a place is this hand's bare skin."""
    corner: complex
    """Where that map begins,"""
    extent: complex
    """and its width and height."""


def find_hand(frame: np.ndarray) -> Hand:
    """The one hand in a ``uint8`` frame.

    Raises:
        CaptureError: There is none, or more than one.
    """
    hand = _look(frame, 0j)
    if hand.radius * SIDE / math.sqrt(frame.size) >= _LEAST_SEEN_RADIUS:
        return hand
    half = _CLOSER_LOOK * hand.radius * hand.doubt
    left, top = max(int(hand.centre.real - half), 0), max(int(hand.centre.imag - half), 0)
    return _look(
        frame[top : int(hand.centre.imag + half) + 1, left : int(hand.centre.real + half) + 1], complex(left, top)
    )


def whole_frame(frame: np.ndarray) -> Hand:
    """The frame itself, taken for a hand."""
    extent = complex(*frame.shape[::-1])
    return Hand(extent / 2, min(frame.shape) / 2, 1.0, np.ones((1, 1), np.float32), 0j, extent)


def _look(view: np.ndarray, corner: complex) -> Hand:
    height, width = view.shape
    limb, skin, back, _ = segment(view)
    zoom = min(1.5 * SIDE / math.sqrt(view.size), 8 * SIDE / max(view.shape))
    size = max(round(width * zoom), 1), max(round(height * zoom), 1)  # square pixels again, and finer
    limb, skin, back = (cv2.resize(plane, size) for plane in (limb, skin, _only_back(back)))
    outline = _outline_around(limb > 0, back > 0)
    silhouette = cv2.fillPoly(np.zeros(limb.shape, np.uint8), [outline], 1)
    centre, radius, doubt = _largest_circle(silhouette, back > 0)
    within_reach = np.zeros_like(silhouette)
    cv2.circle(within_reach, (int(centre.real), int(centre.imag)), int(_REACH * radius * doubt), 1, -1)
    skin = np.where(silhouette & within_reach, skin, np.minimum(skin, -1))
    return Hand(corner + (centre + 0.5 + 0.5j) / zoom, radius / zoom, doubt, skin, corner, complex(width, height))


def _only_back(odds: np.ndarray) -> np.ndarray:
    """The log odds of the back of a hand, with all but the one true hand struck out."""
    count, labels = cv2.connectedComponents((odds > 0).view(np.uint8))
    sure_areas = np.bincount(labels[odds > _SURE], minlength=count + 1)
    second, first = np.argsort(sure_areas)[-2:]
    if sure_areas[first] == 0:
        raise CaptureError(Reason.NO_HAND)
    if sure_areas[second] > _SECOND_HAND * sure_areas[first]:
        raise CaptureError(Reason.SEVERAL_HANDS)
    return np.where(labels == first, odds, np.minimum(odds, -1))


def _outline_around(limb: np.ndarray, back: np.ndarray) -> np.ndarray:
    """The outer outline of the limb that holds most of the back."""
    count, labels = cv2.connectedComponents(limb.view(np.uint8))
    shared = np.bincount(labels[back & limb], minlength=count)
    if not shared.any():
        raise CaptureError(Reason.NO_HAND)
    return cv2.findContours((labels == shared.argmax()).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0][
        0
    ]


def _largest_circle(silhouette: np.ndarray, back: np.ndarray) -> tuple[complex, float, float]:
    """The centre, radius and doubt of the largest circle in the hand, which the frame's edge does not stop.

    A circle that touches the outline on opposite sides spans the hand. Any other leaves the hand's width open:
    the radius is then at least that of the circle that fits in the frame, and is taken to be at most twice that.
    """
    to_outline = cv2.distanceTransform(silhouette, cv2.DIST_L2, cv2.DIST_MASK_5)
    y, x = (np.minimum(np.arange(side), np.arange(side)[::-1]).astype(np.float32) + 0.5 for side in silhouette.shape)
    mask = back.view(np.uint8)
    _, least, _, inner = cv2.minMaxLoc(np.minimum(to_outline, np.minimum(y[:, None], x)), mask)
    _, most, _, outer = cv2.minMaxLoc(to_outline, mask)
    if most < 1.05 * least or (most < 2.5 * least and _spans(silhouette, complex(*outer), most)):
        return complex(*inner), most, 1.0
    doubt = math.sqrt(min(most / least, 2))
    return complex(*inner), least * doubt, doubt


def _spans(silhouette: np.ndarray, centre: complex, radius: float) -> bool:
    """Whether a slightly larger circle leaves the hand in two nearly opposite directions."""
    ring = centre + 1.12 * radius * np.exp(np.arange(48) * 2j * np.pi / 48)
    x, y = np.rint(ring.real).astype(int), np.rint(ring.imag).astype(int)
    seen = (x >= 0) & (y >= 0) & (x < silhouette.shape[1]) & (y < silhouette.shape[0])
    touches = (ring[seen][silhouette[y[seen], x[seen]] == 0] - centre) / (1.12 * radius)
    return bool((np.outer(touches, touches.conj()).real < -0.9).any())
