"""Group a stream's frames into showings: each is one hand, from when it comes until it leaves.

Times are seconds on the stream's own clock, so a recording gives the same answers at any speed.
"""

from collections import Counter
from dataclasses import dataclass, field

from dorsa.capture import Capture, ImageSource, capture_hand
from dorsa.capture.pacing import Frame
from dorsa.errors import CaptureError, Reason
from dorsa.matching import extract, score_matrix
from dorsa.template import Template

_LEAST_FRAMES = 3
"""What is seen in fewer frames than this is a flicker, however slow the camera."""

_ARRIVED, _LEFT = 0.12, 0.15
"""Seconds from a hand's first frame until it counts, and from its last until it has left: 5 frames each, at 30 a
second."""

_FORGOTTEN = 3.0
"""Seconds without a usable frame after which a hand has left, even if no empty frame said so. Some cameras send only
while something moves, and some backdrops look like an unusable hand."""

_SAME_HAND = 4.0
"""The score from which two frames show one hand. It grants nothing: an error only splits or joins two showings."""

_BETTER = 3
"""Points of quality by which a hand must improve to count as still settling."""


@dataclass(frozen=True)
class Sighting:
    """A usable frame. Whatever the gallery's method, the default one follows the hand, being the fastest."""

    number: int
    clock: float
    capture: Capture
    template: Template


@dataclass(eq=False)
class Showing:
    """What has been seen of one hand. It stays the same size however long the hand stays."""

    began: float
    seen: float = 0.0
    """When it was last in view."""
    frames: int = 0
    last_number: int = 0
    best: Sighting | None = None
    latest: Sighting | None = None
    improved: float = 0.0
    """When its quality last rose by enough to matter, to ``level``."""
    level: int = -_BETTER
    faults: Counter[Reason] = field(default_factory=Counter)

    def add(self, frame: Frame, found: Sighting | Reason) -> None:
        self.seen, self.frames, self.last_number = frame.clock, self.frames + 1, frame.number
        if isinstance(found, Reason):
            self.faults[found] += 1
            return
        self.latest = found
        if self.best is None or found.capture.quality > self.best.capture.quality:
            self.best = found
        if found.capture.quality >= self.level + _BETTER:
            self.improved, self.level = frame.clock, found.capture.quality

    def may_include(self, sighting: Sighting) -> bool:
        """The latest frame follows a hand that turns or leaves; the best knows it again after a poor stretch."""
        if self.best is None or self.latest is None:
            return True
        if sighting.clock - self.latest.clock >= _FORGOTTEN:
            return False
        known = (self.latest.template, self.best.template)
        return any(score_matrix([sighting.template], [template])[0, 0] >= _SAME_HAND for template in known)

    @property
    def lasted(self) -> bool:
        """Whether it was more than a flicker."""
        return self.frames >= _LEAST_FRAMES and self.seen - self.began >= _ARRIVED


class Tracker:
    """Follows what is in view, frame by frame."""

    def __init__(self) -> None:
        self._showing: Showing | None = None
        self._newcomer: Showing | None = None
        """The latest frames, if they agree with each other and not with the showing."""
        self._empty_frames = 0

    def follow(self, frame: Frame) -> Showing | None:
        """The showing that is under way after this frame. Once another or none is returned, it is over."""
        found = None if frame.image is None else _look_at(frame.image, frame.number, frame.clock)
        if found is not None and found is not Reason.NO_HAND:
            self._empty_frames = 0
            self._place(frame, found)
        elif self._showing:
            self._empty_frames += found is Reason.NO_HAND
            away = frame.clock - max(showing.seen for showing in (self._showing, self._newcomer) if showing)
            if away >= _FORGOTTEN or (away >= _LEFT and self._empty_frames >= _LEAST_FRAMES):
                self._showing = self._newcomer = None
        return self._showing

    def _place(self, frame: Frame, found: Sighting | Reason) -> None:
        self._showing = self._showing or Showing(frame.clock)
        if isinstance(found, Reason):
            self._showing.add(frame, found)
        elif self._showing.may_include(found):
            self._showing.add(frame, found)
            self._newcomer = None
        else:
            if not (self._newcomer and self._newcomer.may_include(found)):
                self._newcomer = Showing(frame.clock)
            self._newcomer.add(frame, found)
            if self._newcomer.lasted:
                self._showing, self._newcomer = self._newcomer, None


def _look_at(image: ImageSource, number: int, clock: float) -> Sighting | Reason:
    try:
        capture = capture_hand(image)
        return Sighting(number, clock, capture, extract(capture))
    except CaptureError as error:
        return error.reason
