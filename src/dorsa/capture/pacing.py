"""Give a stream's frames their time, and keep a slow reader from falling behind a live one."""

import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dorsa.capture.reading import ImageSource

FRAME_RATE = 30.0
"""Frames a second of a stream that does not say."""

_FASTEST_RATE = 120.0
"""Frames a second at which a live source is drained, however slowly its frames are used."""

_WAITING_FRAMES = 4
"""Frames that may wait to be used. They bound the memory, and the age of a live frame."""

_TICK = 0.25
"""Seconds of silence after which the reader hears that time has passed."""


class Frame(NamedTuple):
    number: int
    """From 0, counting those that were dropped."""
    clock: float
    """Seconds from the start of the stream."""
    image: ImageSource | None
    """``None``: time has passed, and no frame has come."""


def recorded(images: Iterable[ImageSource], rate: float = FRAME_RATE) -> Iterator[Frame]:
    """Frames at a fixed rate, however fast they are read."""
    return (Frame(number, number / rate, image) for number, image in enumerate(images))


def timed(images: Iterable[ImageSource]) -> Iterator[Frame]:
    """Frames that are as far apart as they had to be waited for, or at the usual rate if they come sooner."""
    clock, asked = -1 / FRAME_RATE, time.monotonic()
    for number, image in enumerate(images):
        clock += max(time.monotonic() - asked, 1 / FRAME_RATE)
        yield Frame(number, clock, image)
        asked = time.monotonic()


def live(images: Iterable[ImageSource], patience: float = 0.0) -> Iterator[Frame]:
    """Frames that a thread takes as they come. If they are not used in time, the oldest are dropped.

    A pipe may carry a camera or a recording, and only its speed tells which. So the thread holds the source back
    for up to ``patience`` seconds, as long as it is still drained faster than any camera sends.
    """
    relay = _Relay(patience)
    thread = threading.Thread(target=relay.fill, args=(timed(images),), name="dorsa-frames", daemon=True)
    thread.start()
    try:
        yield from relay.drain()
    finally:
        relay.stop()
        thread.join(_TICK)  # time for a camera to be let go; a silent pipe is not waited for


class _Relay:
    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._waiting: deque[Frame] = deque(maxlen=_WAITING_FRAMES)
        self._changed = threading.Condition()
        self._over = False
        self._error: Exception | None = None

    def fill(self, frames: Iterator[Frame]) -> None:
        due = time.monotonic() + self._patience
        try:
            for frame in frames:
                now = time.monotonic()
                due = min(max(due + 1 / _FASTEST_RATE, now), now + self._patience)
                with self._changed:
                    self._changed.wait_for(lambda: self._over or len(self._waiting) < _WAITING_FRAMES, due - now)
                    if self._over:
                        return
                    self._waiting.append(frame)
                    self._changed.notify_all()
        except Exception as error:  # raised again in the reader's thread
            self._error = error
        finally:
            self.stop()

    def drain(self) -> Iterator[Frame]:
        frame = Frame(0, 0.0, None)
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._over, _TICK)
                if self._over and not self._waiting:
                    break
                frame = self._waiting.popleft() if self._waiting else Frame(frame.number, frame.clock + _TICK, None)
                self._changed.notify_all()
            yield frame
        if self._error:
            raise self._error

    def stop(self) -> None:
        with self._changed:
            self._over = True
            self._changed.notify_all()
