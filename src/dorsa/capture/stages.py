"""The way from an image to a capture."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from dorsa.capture.crop import Capture
from dorsa.capture.reading import ImageSource, read_image, source_name
from dorsa.errors import CaptureError, Reason


@dataclass(frozen=True)
class CaptureOptions:
    """Stages that a researcher may switch off for a fair baseline."""

    find_hand: bool = True
    """Off: the whole frame is taken as skin, and its radius is half its shorter side."""

    quality_gate: bool = True
    """Off: a poor capture is let through. A frame with no hand in it is still refused."""


def capture_hand(image: ImageSource, options: CaptureOptions | None = None) -> Capture:
    """Read an image and cut the hand out.

    Raises:
        ImageError: The image cannot be read.
        CaptureError: It holds no usable hand.
    """
    options = options or CaptureOptions()
    frame = read_image(image)
    hand = np.ones_like(frame)
    if options.find_hand:
        level, _ = cv2.threshold(frame, 0, 1, cv2.THRESH_OTSU)
        outlines, _ = cv2.findContours((frame > 0.6 * level).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        if not outlines or frame.std() < 2:
            raise CaptureError(Reason.NO_HAND, source_name(image))
        cv2.drawContours(hand := np.zeros_like(frame), [max(outlines, key=cv2.contourArea)], 0, 1, -1)
    radius = float(cv2.distanceTransform(np.pad(hand, 1), cv2.DIST_L2, 5).max())
    if radius < 30:
        raise CaptureError(Reason.TOO_SMALL, source_name(image))
    x, y, width, height = cv2.boundingRect(hand)
    step = math.ceil(radius / 128)
    pixels, skin = (
        cv2.resize(plane[y : y + height, x : x + width], None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA)
        for plane in (frame, hand)
    )
    return Capture(pixels, skin > 0, radius / step, (x, y), step, 100)


def require_enrollable(capture: Capture, source: str | None = None) -> None:
    """Enrolment is stricter than verification: a poor reference costs at every later visit.

    Raises:
        CaptureError: The capture is good enough to verify, but not to enrol.
    """
    if capture.quality < 30:
        raise CaptureError(Reason.NO_VEINS, source)
