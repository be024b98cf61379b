"""Find the hand in a frame: where it is, how large, and which of it is bare skin."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from dorsa.capture.segmenting import SIDE, Segments, segment
from dorsa.errors import CaptureError, Reason

_LEAST_SEEN_RADIUS = 0.17 * SIDE
"""A hand that looks smaller than this to the network, in its pixels, gets a second, closer look."""

_CLOSER_LOOK = 2.3
"""Half the side of that look, in radii."""

_POSSIBLE, _SURE, _SURE_UP_CLOSE = -1.0, 2.8, 5.5
"""Log odds from which a place may be the back of a hand, and that a true one must reach somewhere. The closer look
asks for more: it is aimed at whatever in the whole frame is most like a hand, and a hand then fills it."""

_PLAIN = 7.0
"""Log odds that need no second opinion. Nearly every whole hand has them."""

_SECOND_HAND = 0.15
"""Another back counts as a second hand from this share of the first's support."""

_AGREEING = 1.12
"""The inscribed circle is the steadier measure of size. It is used while it lies within this factor of how large
the hand looks to the network."""

_APPARENT_DOUBT = 1.35
"""Otherwise the network's figure is, and it may be off by this factor."""

_REACH = 2.1
"""Radii from the centre within which skin belongs to the hand: it takes in the wrist, and leaves out the forearm."""


@dataclass(frozen=True, eq=False)
class Hand:
    """Where a hand lies. Lengths are in pixels of the frame."""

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
    segments = segment(frame)
    back = _likeliest_back(segments.back)
    radius = float(np.median(segments.radius[back]))
    if radius * SIDE / math.sqrt(frame.size) >= _LEAST_SEEN_RADIUS:
        return _measured(frame, 0j, segments, back, _SURE)
    middle = (np.argwhere(back).mean(axis=0) + 0.5) * frame.shape / back.shape
    top, left = np.maximum(middle - _CLOSER_LOOK * radius, 0).astype(int).tolist()
    bottom, right = (middle + _CLOSER_LOOK * radius + 1).astype(int)
    view = frame[top:bottom, left:right]
    segments = segment(view)
    return _measured(view, complex(left, top), segments, _likeliest_back(segments.back), _SURE_UP_CLOSE)


def whole_frame(frame: np.ndarray) -> Hand:
    """The frame itself, taken for a hand."""
    extent = complex(*frame.shape[::-1])
    return Hand(min(frame.shape) / 2, 1.0, np.ones((1, 1), np.float32), 0j, extent)


def _likeliest_back(odds: np.ndarray) -> np.ndarray:
    """``bool``: of the patches that may be the back of a hand, the one with the most in its favour."""
    count, labels = cv2.connectedComponents((odds > _POSSIBLE).view(np.uint8))
    if count == 1:
        raise CaptureError(Reason.NO_HAND)
    support = np.bincount(labels.ravel(), np.square(np.maximum(odds - _POSSIBLE, 0)).ravel())
    second, first = np.argsort(support)[-2:]
    if support[second] > _SECOND_HAND * support[first] and odds[labels == second].max() > _SURE:
        raise CaptureError(Reason.SEVERAL_HANDS)
    return labels == first


def _confidence(view: np.ndarray, segments: Segments, back: np.ndarray) -> float:
    """The best log odds on that back. Where they are not plain, the view is also judged turned three ways:
    a hand is one from every side, and a texture that happens to pass seldom is.
    """
    odds = segments.back
    if odds[back].max() < _PLAIN:
        odds = (odds + sum(np.rot90(segment(np.rot90(view, turns)).back, -turns) for turns in (1, 2, 3))) / 4
    return float(odds[back].max())


def _measured(view: np.ndarray, corner: complex, segments: Segments, back: np.ndarray, sure: float) -> Hand:
    """The hand around that back, in a view of the frame that begins at ``corner``."""
    if _confidence(view, segments, back) < sure:
        raise CaptureError(Reason.NO_HAND)
    height, width = view.shape
    zoom = min(1.5 * SIDE / math.sqrt(height * width), 8 * SIDE / max(view.shape))
    apparent = float(np.median(segments.radius[back])) * zoom
    size = max(round(width * zoom), 1), max(round(height * zoom), 1)  # square pixels again, and finer
    limb, skin, back = (cv2.resize(plane, size) for plane in (segments.limb, segments.skin, back - np.float32(0.5)))

    silhouette = np.zeros(limb.shape, np.uint8)
    cv2.fillPoly(silhouette, [_outline_around(limb > 0, back > 0)], 1)
    centre, radius = _widest_place(silhouette, back > 0)
    radius, doubt = (radius, 1.0) if 1 / _AGREEING < radius / apparent < _AGREEING else (apparent, _APPARENT_DOUBT)
    within_reach = np.zeros_like(silhouette)
    cv2.circle(within_reach, centre, int(_REACH * radius), 1, -1)
    skin = np.where(silhouette & within_reach, skin, np.minimum(skin, -1))
    return Hand(radius / zoom, doubt, skin, corner, complex(width, height))


def _outline_around(limb: np.ndarray, back: np.ndarray) -> np.ndarray:
    """The outer outline of the limb that holds most of the back."""
    count, labels = cv2.connectedComponents(limb.view(np.uint8))
    shared = np.bincount(labels[back & limb], minlength=count)
    if not shared.any():
        raise CaptureError(Reason.NO_HAND)
    ours = (labels == shared.argmax()).view(np.uint8)
    [outline], _ = cv2.findContours(ours, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return outline


def _widest_place(silhouette: np.ndarray, back: np.ndarray) -> tuple[tuple[int, int], float]:
    """The centre and radius of the largest circle in the hand, which the frame's edge does not stop.

    The radius is 0 unless that circle spans the hand: otherwise the frame hides how wide the hand is.
    """
    _, radius, _, (x, y) = cv2.minMaxLoc(cv2.distanceTransform(silhouette, cv2.DIST_L2, 5), back.view(np.uint8))
    if radius < max(silhouette.shape) and _spans(silhouette, complex(x, y), radius):
        return (x, y), radius
    middle_y, middle_x = np.argwhere(back).mean(axis=0).astype(int).tolist()
    return (middle_x, middle_y), 0.0


def _spans(silhouette: np.ndarray, centre: complex, radius: float) -> bool:
    """Whether a slightly larger circle leaves the hand in two nearly opposite directions."""
    ring = centre + 1.12 * radius * np.exp(np.arange(48) * 2j * np.pi / 48)
    x, y = np.rint(ring.real).astype(int), np.rint(ring.imag).astype(int)
    seen = (x >= 0) & (y >= 0) & (x < silhouette.shape[1]) & (y < silhouette.shape[0])
    touches = (ring[seen][silhouette[y[seen], x[seen]] == 0] - centre) / (1.12 * radius)
    return bool((np.outer(touches, touches.conj()).real < -0.92).any())
