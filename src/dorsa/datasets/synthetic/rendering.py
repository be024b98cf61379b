"""Pose a hand, light it, and photograph it."""

import cmath
import math
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from dorsa.datasets.dataset import Side
from dorsa.datasets.synthetic.anatomy import anatomy_of, creases_and_nails
from dorsa.datasets.synthetic.optics import Light, photographed, silhouette
from dorsa.datasets.synthetic.outline import digit_outline
from dorsa.datasets.synthetic.pose import Pose, Ripple, Variation
from dorsa.datasets.synthetic.strokes import Dabs, joined, paint
from dorsa.errors import DatasetError

Shape = Literal["fist", "open"]

FRAME = (560, 752)
"""(height, width) in pixels, as a common near-infrared sensor has them."""

_UNIT = {"fist": 0.315, "open": 0.17}
"""A hand unit as a share of the frame's shorter side, such that the hand just fits."""

_MIDDLE = {"fist": 0.1 + 0.06j, "open": 0.3 + 0.8j}
"""The point of the hand that lies in the middle of the frame."""

_FINEST_UNIT = 84
"""Pixels to a hand unit past which painting shows nothing more. Larger hands are painted at this size and enlarged."""

_CENTRES = (np.linspace(-0.15, 0.35, 8)[:, None] + 1j * np.linspace(-0.35, 0.35, 8)).ravel()
"""Where the centre of the largest circle inside the hand may lie."""


@dataclass(frozen=True)
class Framing:
    """Where the camera sees the hand. The arm always runs on out of the frame."""

    zoom: float = 1.0
    """At 1 the hand fills the frame, wrist at the edge; at 0.4 it is small, with a long forearm."""
    turn: float = 0.0
    """Degrees clockwise. At 0 the arm comes in from the top."""
    shift: tuple[float, float] = (0.0, 0.0)
    """(x, y) from the middle, as shares of the frame's width and height."""


@dataclass(frozen=True, eq=False)
class Rendering:
    """A hand with no backdrop and no noise. A scene is ``brightness + (1 - coverage) * backdrop``."""

    brightness: np.ndarray
    """``(height, width)`` ``float32``, 0 to 1; 0 beside the hand."""
    coverage: np.ndarray
    """``(height, width)`` ``float32``: the share of each pixel that hand and arm cover."""
    radius: float
    """Radius in pixels of the largest circle inside the back of the hand, whether or not it is all in the frame."""


def generate_hand(
    identity: int,
    shot: int = 0,
    *,
    hand: Side = "right",
    session: int = 0,
    size: tuple[int, int] = FRAME,
    shape: Shape = "fist",
    framing: Framing | None = None,
) -> np.ndarray:
    """A near-infrared frame of a hand that nobody has, as ``uint8`` of ``size``, which is (height, width).

    The same arguments give the same frame. ``identity`` and ``hand`` choose the hand; sessions differ more
    than the shots within one.
    """
    vary = Variation(f"{identity} {hand}", session, shot)
    brightness = _enlarged(_render(identity, hand, vary, size, shape, framing or Framing()).brightness, size)
    return photographed(brightness, vary.shot.getrandbits(64))


def render_hand(
    identity: int,
    shot: int = 0,
    *,
    hand: Side = "right",
    session: int = 0,
    size: tuple[int, int] = FRAME,
    shape: Shape = "fist",
    framing: Framing | None = None,
) -> Rendering:
    """The hand of ``generate_hand`` before the sensor sees it, to compose scenes with."""
    small = _render(identity, hand, Variation(f"{identity} {hand}", session, shot), size, shape, framing or Framing())
    zoom = size[0] / len(small.coverage)
    return Rendering(_enlarged(small.brightness, size), _enlarged(small.coverage, size), small.radius * zoom)


def _enlarged(plane: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return cv2.resize(plane, size[::-1])


def _render(
    identity: int, hand: Side, vary: Variation, size: tuple[int, int], shape: Shape, framing: Framing
) -> Rendering:
    """The hand, on a canvas that may be smaller than ``size``."""
    if hand not in ("left", "right") or shape not in _UNIT:
        raise DatasetError(f"a generated hand is left or right, and a fist or open, not {hand!r} and {shape!r}")
    if not 16 <= min(size) <= max(size) <= 8000 or not 0.05 <= framing.zoom <= 20:
        raise DatasetError("a generated frame has 16 to 8,000 pixels a side, and a zoom from 0.05 to 20")
    anatomy, pose = anatomy_of(identity, hand), Pose.draw(vary)
    unit = _UNIT[shape] * min(size) * framing.zoom
    shrink = min(1, _FINEST_UNIT / unit)
    height, width = (math.ceil(side * shrink) for side in size)
    unit *= shrink * anatomy.size
    middle = complex(width * (0.5 + framing.shift[0]), height * (0.5 + framing.shift[1]))

    def to_pixels(points: np.ndarray) -> np.ndarray:
        posed = pose(points) - _MIDDLE[shape]
        return (posed if hand == "right" else -posed.conj()) * cmath.rect(unit, math.radians(framing.turn)) + middle

    def painted(dabs: Dabs) -> np.ndarray:
        canvas = np.zeros((height, width), np.float32)
        paint(canvas, to_pixels(dabs.centres), dabs.widths * unit, dabs.darkness)
        return canvas

    outlines = [to_pixels(anatomy.build.back(thumb=vary(0.03)))]
    veins = painted(_altered(anatomy.veins, vary, slide=0.014, swell=0.17))
    tissue = joined(_flushed(anatomy.skin, vary), _altered(anatomy.relief, vary, slide=0.025, swell=0.22))
    light = Light.draw(vary)
    if shape == "open":
        digits = anatomy.build.digits(1 + vary(0.3), vary.shot)
        outlines += [to_pixels(digit_outline(*digit)) for digit in digits]
        tissue = joined(tissue, creases_and_nails(digits[:5]))

    # Light scatters round a vein, so two that cross are little darker than one.
    darkness = veins / (1 + 0.7 * veins) + painted(tissue)
    coverage = silhouette(outlines, (height, width))
    radius = np.abs(to_pixels(_CENTRES)[:, None] - outlines[0]).min(axis=1).max()
    return Rendering(light.on(darkness, coverage, middle, unit), coverage, float(radius))


def _flushed(skin: Dabs, vary: Variation) -> Dabs:
    """The skin's marks show more or less with the day and the moment."""
    day, moment = (
        np.random.default_rng(random.getrandbits(64)).uniform(-1, 1, len(skin.darkness))
        for random in (vary.session, vary.shot)
    )
    return skin._replace(darkness=skin.darkness * (0.9 + 0.6 * day + 0.5 * moment))


def _altered(dabs: Dabs, vary: Variation, slide: float, swell: float) -> Dabs:
    """Veins and tendons slide under the skin (in hand units), and swell or fade with warmth and grip."""
    offsets = Ripple.draw(vary, slide, wavelength=1.5)(dabs.centres)
    fullness = np.exp(vary(0.08) + np.tanh(Ripple.draw(vary, swell, wavelength=1.6)(dabs.centres).real))
    return Dabs(dabs.centres + offsets, dabs.widths, dabs.darkness * fullness)
