"""What every method offers. Nothing outside this package asks which method it holds."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from dorsa.capture import Capture
from dorsa.scoring.calibration import Calibration


class Method(Protocol):
    """A way to describe a hand and to score two descriptions.

    Features are bytes that only their method reads, so what is stored scores exactly as what was extracted.
    """

    @property
    def name(self) -> str: ...

    @property
    def version(self) -> int:
        """Rises whenever the same capture would give other features."""

    @property
    def model(self) -> str:
        """A short fingerprint of the options and of whatever was learnt."""

    @property
    def calibration(self) -> Calibration: ...

    def extract(self, capture: Capture) -> bytes:
        """Describe a hand; raise ``CaptureError`` if it offers too little."""

    def check(self, features: bytes) -> None:
        """Raise ``TemplateError`` unless these bytes, which came from outside, are safe to score."""

    def raw_scores(self, probes: Sequence[bytes], references: Sequence[bytes]) -> np.ndarray:
        """``(probes, references)``, on every core. Higher is more alike; each depends on its pair alone."""


@runtime_checkable
class Ranks(Protocol):
    """A method that orders a gallery by more than its one-to-one score."""

    def rank(self, probe: bytes, references: Sequence[bytes], hands: np.ndarray) -> np.ndarray:
        """A merit for each hand, to order by and never to accept by.

        ``hands`` numbers the hand of each reference, from 0 with no gaps.
        """


@runtime_checkable
class Explains(Protocol):
    """A method that can show its evidence. Points are ``(n, 2)`` as (x, y) in pixels of their capture."""

    def keypoints(self, capture: Capture) -> np.ndarray: ...

    def matches(self, probe: Capture, reference: Capture) -> tuple[np.ndarray, np.ndarray]:
        """The points of the probe, and of the reference, that the score rests on, pair by pair."""
