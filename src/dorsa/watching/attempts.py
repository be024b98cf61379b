"""When a showing gets its answer, and what the answer is."""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial

from dorsa.capture import Capture, capture_hand
from dorsa.capture.stream import FrameSource, read_frames
from dorsa.datasets.synthetic import generate_hand
from dorsa.errors import CaptureError, Reason
from dorsa.gallery import Gallery, Identification
from dorsa.matching import compare
from dorsa.scoring.thresholds import DEFAULT_FMR, DEFAULT_FPIR, identification_threshold
from dorsa.watching.showings import Showing, Sighting, Tracker

_SETTLED = 0.25
"""Seconds without a better frame after which the gallery is searched."""

_GIVEN_UP = 1.0
"""Seconds without a better frame after which a hand that was not found is unknown."""

_ADVISED = 2.0
"""Seconds of unusable frames after which the person is told why. A hand on its way in takes less."""

_SEARCHES = 2
"""Searches for one showing at most: an early one, and one on a better frame. They share its ``fpir``."""


@dataclass(frozen=True)
class Attempt:
    """The answer to one showing of a hand. It is true when it names somebody."""

    time: datetime
    """When it was decided, in UTC."""
    frame: int
    """The frame that it rests on, counted from 0."""
    subject: str | None = None
    """``None``: unknown, ambiguous or unusable."""
    match: bool = False
    score: float | None = None
    threshold: float | None = None
    ambiguous: bool = False
    quality: int | None = None
    reason: Reason | None = None
    """Why no frame was usable; then there is no score."""
    advice: str | None = None

    def __bool__(self) -> bool:
        return self.match


def watch(
    gallery: Gallery, source: FrameSource, *, fpir: float = DEFAULT_FPIR, fmr: float = DEFAULT_FMR
) -> Iterator[Attempt]:
    """One attempt for each time a hand is shown, given while the hand is still in view.

    Args:
        source: A camera's number or device, a video or MJPEG file, "-" for MJPEG on standard input, or any
            iterable of images.
        fpir: The share of strangers' showings that may name somebody.

    Raises:
        ImageError: The source cannot be read.

    Example::

        for attempt in watch(gallery, 0):
            if attempt:
                print("welcome,", attempt.subject)
    """
    identification_threshold(1, fpir, fmr)  # refuses a rate that is none
    search = partial(gallery.identify, fpir=fpir / _SEARCHES, fmr=fmr, top=1)
    frames, tracker = read_frames(source), Tracker()
    _warm_up(search)
    logging.getLogger("dorsa").info("Watching.")
    judge = None
    for frame in frames:
        showing = tracker.follow(frame)
        if judge and judge.showing is not showing:
            yield from judge.at_the_end(displaced=showing is not None)
            judge = None
        if showing:
            judge = judge or _Judge(showing, search)
            yield from judge.by(frame.clock)
    if judge:
        yield from judge.at_the_end(displaced=False)


def _warm_up(search: Callable[[Capture], Identification]) -> None:
    """Compile the kernels and load the gallery now, and not while the first person waits."""
    with suppress(CaptureError):
        frame = generate_hand(-1)
        compare(frame, frame)
        search(capture_hand(frame))


class _Judge:
    """Gives one showing its answer. Advice is the only answer that another can follow."""

    def __init__(self, showing: Showing, search: Callable[[Capture], Identification]) -> None:
        self.showing, self._search = showing, search
        self._searched: Sighting | None = None
        self._attempt: Attempt | None = None
        self._advised = self._answered = False

    def by(self, clock: float) -> Iterator[Attempt]:
        """What is due at this time."""
        showing = self.showing
        if self._answered:
            return
        if showing.best is None:
            if clock - showing.began >= _ADVISED:
                yield from self._advice()
            return
        steady = clock - showing.improved
        first_look = steady >= _SETTLED and self._searched is None
        if steady >= _GIVEN_UP or (first_look and self._try(showing.best)):
            yield self._answer(showing.best)

    def at_the_end(self, *, displaced: bool) -> Iterator[Attempt]:
        """What is still owed. An unknown glimpse that gave way to a clear hand was most likely that hand's edge."""
        showing = self.showing
        if showing.best is None:
            yield from self._advice()
        elif not self._answered and (self._try(showing.best) or showing.lasted or not displaced):
            yield self._answer(showing.best)

    def _advice(self) -> Iterator[Attempt]:
        if self.showing.lasted and not self._advised:
            self._advised = True
            [(reason, _)] = self.showing.faults.most_common(1)
            yield Attempt(
                datetime.now(UTC), self.showing.last_number, reason=reason, advice=CaptureError(reason).advice
            )

    def _answer(self, best: Sighting) -> Attempt:
        self._answered = True
        return replace(self._try(best), time=datetime.now(UTC))

    def _try(self, sighting: Sighting) -> Attempt:
        """Search with a frame, unless that has been done."""
        if self._attempt is None or sighting is not self._searched:
            self._searched, self._attempt = sighting, _attempt_with(sighting, self._search)
        return self._attempt


def _attempt_with(sighting: Sighting, search: Callable[[Capture], Identification]) -> Attempt:
    attempt = partial(Attempt, datetime.now(UTC), sighting.number, quality=sighting.capture.quality)
    try:
        found = search(sighting.capture)
    except CaptureError as error:  # the gallery's method may need more than the one that follows the hand
        return attempt(reason=error.reason, advice=error.advice)
    return attempt(found.subject, found.match, found.score, found.threshold, found.ambiguous)
