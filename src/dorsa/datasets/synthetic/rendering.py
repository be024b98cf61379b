"""Pose a hand, light it, and photograph it."""

import cmath
import math
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from dorsa.datasets.synthetic.anatomy import anatomy_of
from dorsa.datasets.synthetic.outline import digit_outline
from dorsa.datasets.synthetic.pose import Pose, Ripple, Variation
from dorsa.datasets.synthetic.strokes import Dabs, Stroke, dabs_of, joined, paint
from dorsa.errors import DatasetError
from dorsa.machine import kernel

Side = Literal["left", "right"]
Shape = Literal["fist", "open"]

FRAME = (560, 752)
"""(height, width) in pixels, as a common near-infrared sensor has them."""

_UNIT = {"fist": 0.305, "open": 0.17}
"""A hand unit as a share of the frame's shorter side, such that the hand just fits."""

_MIDDLE = {"fist": 0.1 + 0.02j, "open": 0.3 + 0.8j}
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
    noise = np.random.SFC64(vary.shot.getrandbits(64)).random_raw(brightness.size // 8 + 1).view(np.uint8)
    return _exposed(brightness.ravel(), noise).reshape(size)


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
    if min(size) < 16 or not 0.05 <= framing.zoom <= 20:
        raise DatasetError("a generated frame needs 16 pixels a side or more, and a zoom from 0.05 to 20")
    anatomy, pose = anatomy_of(identity, hand), Pose.draw(vary)
    unit = _UNIT[shape] * min(size) * framing.zoom
    shrink = min(1, _FINEST_UNIT / unit)
    height, width = (math.ceil(side * shrink) for side in size)
    unit *= shrink * anatomy.size
    middle = complex(width * (0.5 + framing.shift[0]), height * (0.5 + framing.shift[1]))

    def to_pixels(points: np.ndarray) -> np.ndarray:
        posed = pose(points) - _MIDDLE[shape]
        return (posed if hand == "right" else -posed.conj()) * cmath.rect(unit, math.radians(framing.turn)) + middle

    back = to_pixels(anatomy.build.back(thumb=vary(0.05)))
    veins, outlines = _swollen(anatomy.veins, vary), [back]
    dabs = joined(anatomy.skin, anatomy.relief._replace(darkness=anatomy.relief.darkness * math.exp(vary(0.15))))
    lamp, exposure, focus = vary.point(0.05) + 0.05j, 0.83 * math.exp(vary(0.04)), 0.008 * math.exp(vary(0.5))
    if shape == "open":
        digits = anatomy.build.digits(1 + vary(0.3), vary.shot)
        outlines += [to_pixels(digit_outline(*digit)) for digit in digits]
        dabs = joined(dabs, _creases_and_nails(digits[:5]))

    darkness = np.zeros((height, width), np.float32)
    paint(darkness, to_pixels(veins.centres), veins.widths * unit, veins.darkness)
    darkness /= 1 + 0.7 * darkness  # light scatters round a vein, so two that cross are little darker than one
    paint(darkness, to_pixels(dabs.centres), dabs.widths * unit, dabs.darkness)
    silhouette = _filled(outlines, (height, width))
    coverage = _blurred(silhouette, 0.5)
    brightness = _shaded(
        cv2.exp(-_blurred(darkness, focus * unit)),
        coverage,
        _blurred(silhouette, 0.06 * unit),
        _blurred(silhouette, 0.3 * unit),
        lamp / unit,
        middle,
        exposure,
    )
    radius = np.abs(to_pixels(_CENTRES)[:, None] - back).min(axis=1).max()
    return Rendering(brightness, coverage, float(radius))


def _swollen(veins: Dabs, vary: Variation) -> Dabs:
    """Veins swell and fade with warmth and grip, and slide under the skin."""
    slide = Ripple.draw(vary, height=0.012, wavelength=1.6)(veins.centres)
    fullness = np.exp(vary(0.1) + Ripple.draw(vary, height=0.17, wavelength=1.8)(veins.centres).real)
    return Dabs(veins.centres + slide, veins.widths * fullness**0.3, veins.darkness * fullness)


def _creases_and_nails(digits: list[tuple[complex, complex, float]]) -> Dabs:
    strokes = []
    for root, tip, half_width in digits:
        along = tip - root
        across = 0.7j * half_width * along / abs(along)
        for share in (0.47, 0.5, 0.53, 0.73, 0.75):
            joint = root + share * along
            strokes.append(Stroke(joint - across, joint + across, (0.015, 0.015), (0.1, 0.1), (0.02, 0, 0)))
        strokes.append(Stroke(root + 0.87 * along, root + 0.97 * along, (0.09, 0.09), (-0.15, -0.15)))
        strokes.append(Stroke(root + 0.2 * along, tip, (0.16, 0.14), (-0.1, -0.15)))
    return dabs_of(strokes)


def _filled(outlines: list[np.ndarray], size: tuple[int, int]) -> np.ndarray:
    silhouette = np.zeros(size, np.uint8)
    for outline in outlines:
        cv2.fillPoly(silhouette, [(outline.view(float).reshape(-1, 2) * 16).astype(np.int32)], 255, cv2.LINE_AA, 4)
    return silhouette * np.float32(1 / 255)


def _blurred(plane: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian blur; a wide one is made on a smaller copy."""
    if sigma < 3:
        side = 2 * math.ceil(2.5 * sigma) + 1
        return cv2.GaussianBlur(plane, (side, side), sigma, borderType=cv2.BORDER_REPLICATE)
    halved = cv2.resize(plane, (-(-plane.shape[1] // 2), -(-plane.shape[0] // 2)))
    return cv2.resize(_blurred(halved, sigma / 2), plane.shape[::-1])


@kernel
def _shaded(
    skin: np.ndarray,
    coverage: np.ndarray,
    rim: np.ndarray,
    dome: np.ndarray,
    lamp: complex,
    middle: complex,
    exposure: float,
) -> np.ndarray:
    """Light the skin, which curves away from the camera towards the outline.

    ``rim`` and ``dome`` are the silhouette blurred a little and much: 0.5 on the outline, 1 far inside.
    ``lamp`` is the gradient of the light, for each pixel from ``middle``.
    """
    one, brightness = np.float32(1), np.empty_like(skin)
    for y in range(skin.shape[0]):
        row_light = np.float32(lamp.imag * (y - middle.imag) - lamp.real * middle.real)
        for x in range(skin.shape[1]):
            slope = row_light + np.float32(lamp.real) * np.float32(x)
            light = np.float32(exposure) * (one + slope / (one + np.float32(2) * abs(slope)))
            edge = max(np.float32(1.85) * rim[y, x] - np.float32(0.85), np.float32(0))
            value = skin[y, x] * light * edge * (np.float32(0.25) + np.float32(0.75) * dome[y, x])
            glare = max(value - np.float32(0.68), np.float32(0))  # skin scatters light, which flattens highlights
            brightness[y, x] = (value - glare + glare / (one + np.float32(3.5) * glare)) * coverage[y, x]
    return brightness


@kernel
def _exposed(brightness: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Grey levels with photon noise: the difference of a random byte's halves is near enough to normal."""
    frame = np.empty(len(brightness), np.uint8)
    for pixel, value in enumerate(brightness):
        deviation = np.float32(np.int32(noise[pixel] >> 4) - np.int32(noise[pixel] & 15))
        level = np.float32(255) * value + np.float32(0.3) * deviation * np.sqrt(value) + np.float32(0.5)
        frame[pixel] = np.int32(min(max(level, np.float32(0)), np.float32(255)))
    return frame
