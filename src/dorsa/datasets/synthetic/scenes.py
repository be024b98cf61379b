"""Whole scenes, with the truth about them: what the hand finder learns from, and is tested on."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from dorsa.datasets.synthetic import damage, scenery
from dorsa.datasets.synthetic.marks import Size, blotches, blurred, log_uniform, painted, strands
from dorsa.datasets.synthetic.rendering import Framing, Shape, render_hand

_BACK = 1.2
"""Radii from its centre within which the limb counts as the back of the hand."""


@dataclass(frozen=True, eq=False)
class Scene:
    """``float32`` planes of one size, from 0 to 1."""

    frame: np.ndarray
    limb: np.ndarray
    """Hands and arms, with whatever they wear."""
    skin: np.ndarray
    """Where they are bare."""
    back: np.ndarray
    """The back of each hand."""
    radius: float
    """Of the last hand, in pixels."""


def centre_of(coverage: np.ndarray, radius: float) -> complex:
    """The centre of the back of a hand whose arm comes from the top: the lowest place that is nearly widest."""
    depth = cv2.distanceTransform((coverage > 0.5).view(np.uint8), cv2.DIST_L2, 3)
    ys, xs = np.nonzero(depth >= min(0.95 * radius, depth.max()))
    near = ys > ys.max() - 0.4 * radius
    return complex(xs[near].mean(), ys[near].mean())


def dressed(
    frame: np.ndarray, coverage: np.ndarray, radius: float, worn: scenery.Worn, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The frame with something worn, in the hand's own light, and the share of each pixel that it covers."""
    cover, shades = worn(frame.shape, centre_of(coverage, radius), radius, rng)
    cover = blurred(cover * coverage, radius / 150)
    light = blurred(frame, radius / 12) / 0.7 if rng.random() < 0.7 else 1
    return painted(frame, cover, blurred(shades, radius / 150) * light), cover


def random_scene(size: Size, rng: Generator) -> Scene:
    """No hand, one or two, at any distance and angle, with any scenery and damage."""
    hands, radius = int(rng.choice(3, p=(0.24, 0.68, 0.08))), 0.25 * min(size)
    # Clutter is the likeliest to be taken for a hand. Enlarged, it would teach the finder to doubt real close-ups.
    frame = scenery.cluttered(size, rng) if rng.random() < (0.05 if hands else 0.55) else _backdrop(size, rng)
    limb, skin, back = np.zeros((3, *size), np.float32)
    for _ in range(hands):
        low, high = ((0.04, 0.18), (0.18, 0.42), (0.42, 0.75))[rng.choice(3, p=(0.22, 0.56, 0.22))]
        radius = min(size) * (log_uniform(rng, low, high) if hands == 1 else rng.uniform(0.08, 0.24))
        brightness, coverage, bare, middle = _placed_hand(size, radius, rng)
        shade = np.roll(blurred(coverage, radius / 12), tuple(rng.normal(0, radius / 8, 2).astype(int)), (0, 1))
        frame = brightness + (1 - coverage) * frame * (1 - shade * max(rng.uniform(-0.8, 0.8), 0))
        limb, skin, back = np.maximum(limb, coverage), skin * (1 - coverage) + bare, back * (1 - coverage) + middle
    for kind in (*damage.OF_LIGHT, *damage.OF_CAMERA, *damage.IN_EVERY_FRAME):
        if rng.random() < 0.12:
            before, frame = frame, kind(frame, radius, rng)
            if kind is damage.caption:
                skin = skin * (blurred(abs(frame - before), min(size) / 80) < 0.025)
    if limb.mean() < 0.6 and rng.random() < 0.06:  # burnt out, yet a hand by its outline
        frame = frame * rng.uniform(1.5, 5)
    return Scene(frame.clip(0, 1), limb, skin, back, radius)


def _backdrop(size: Size, rng: Generator) -> np.ndarray:
    if rng.random() < 0.15:
        return np.full(size, rng.choice([0, 0, 0.05, 0.94, 1]), np.float32)
    surface = (scenery.cluttered, scenery.scratched, scenery.any_texture)[rng.choice(3, p=(0.3, 0.1, 0.6))]
    return np.rot90(surface((max(size),) * 2, rng), int(rng.integers(4)))[: size[0], : size[1]] * min(
        rng.uniform(0, 2), 1
    )


def _placed_hand(size: Size, radius: float, rng: Generator) -> np.ndarray:
    """``(4, *size)``: brightness, coverage, bare skin and back of a hand of that radius, somewhere in the frame."""
    shape: Shape = "open" if rng.random() < 0.25 else "fist"
    reach = max(size) * 1.2 + radius
    canvas = (int(reach + 4.5 * radius), int(7 * radius))
    framing = Framing(radius / min(canvas) / (0.3 if shape == "fist" else 0.17), shift=(0, reach / canvas[0] - 0.5))
    shrink = min(1, 50 / radius)
    small = (int(canvas[0] * shrink), int(canvas[1] * shrink))
    hand = render_hand(int(rng.integers(10**6, 10**9)), size=small, shape=shape, framing=framing)
    planes, centre = _varied(hand.brightness, hand.coverage, hand.radius, rng), centre_of(hand.coverage, hand.radius)
    y, x = np.ogrid[: small[0], : small[1]]
    back = planes[1] * ((x - centre.real) ** 2 + (y - centre.imag) ** 2 < (_BACK * hand.radius) ** 2)

    turn = rng.uniform(0, 360) if rng.random() < 0.6 else 90 * rng.integers(4) + rng.normal(0, 10)
    placing = cv2.getRotationMatrix2D((centre.real, centre.imag), turn, radius / hand.radius)
    placing[:, :2] = placing[:, :2] @ np.diag([rng.choice([-1, 1]), 1] * np.exp(rng.normal(0, 0.07, 2)))
    spread = 0.4 if rng.random() < 0.25 else 0.15
    place = np.array(size[::-1]) * (0.5 + rng.uniform(-spread, spread, 2))
    if rng.random() < 0.3:  # partly out of the frame
        axis, inset = rng.integers(2), radius * rng.uniform(-0.25, 0.8)
        place[axis] = rng.choice([inset, size[1 - axis] - inset])
    placing[:, 2] = place - placing[:, :2] @ (centre.real, centre.imag)
    layers = cv2.warpAffine(np.dstack([*planes, back]).astype(np.float32), placing, size[::-1])
    return layers.transpose(2, 0, 1)


def _varied(
    brightness: np.ndarray, coverage: np.ndarray, radius: float, rng: Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Brightness, coverage and bare skin, over a wider range of skin and light than the generator's own."""
    size = brightness.shape
    smooth = blurred(brightness, radius / 8) / (blurred(coverage, radius / 8) + 1e-3) + 0.02
    brightness = coverage * smooth * (brightness / smooth) ** rng.uniform(0.4, 1.6)  # fainter or bolder veins
    if rng.random() < 0.4:  # an arm that rounds away from the light
        dome = cv2.resize(blurred(coverage[::4, ::4], radius * rng.uniform(0.04, 0.12)), size[::-1])
        brightness = brightness * np.clip(1.8 * dome - 0.7, 0.1, 1) ** rng.uniform(0.3, 1)
    if rng.random() < 0.5:  # a rim that is not black, as where a bright room lights it
        near = blurred(brightness, radius / 25)
        coverage = blurred(coverage * (near > rng.uniform(0.1, 0.3)), radius / 100)
        brightness = brightness * coverage * np.maximum(0.6 / (near + 0.02), 1) ** max(rng.uniform(-0.9, 0.9), 0)
    furrows = strands(
        size, int(brightness.size / radius**2 * 1.5), 1.5 * radius, radius / rng.uniform(8, 18), 0.15, rng, 0.4
    )
    relief = rng.uniform(0, 0.14) * blotches(size, radius * rng.uniform(0.4, 1.2), rng)
    brightness = brightness * np.exp(relief - max(rng.uniform(-0.3, 0.4), 0) * blurred(furrows, radius / 25))
    brightness = brightness * min(rng.uniform(0.4, 1.6), rng.uniform(0.9, 1.25))
    bare = coverage
    for kind, chance in ((damage.hair, 0.25), (damage.pen_marks, 0.08), (damage.highlights, 0.1)):
        if rng.random() < chance:
            brightness = kind(brightness, radius, rng)
    for worn, chance in ((scenery.sleeve, 0.2), (scenery.watch, 0.25), (scenery.plaster, 0.06)):
        if rng.random() < chance:
            brightness, cover = dressed(brightness, coverage, radius, worn, rng)
            bare = np.maximum(bare - cover, 0)
    return brightness, coverage, bare
