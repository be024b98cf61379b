"""From a data set's images to scores: extraction and matching, in pieces that can be cached and run anywhere."""

import hashlib
import math
import struct
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np

from dorsa.capture import Capture, CaptureOptions, capture_hand, read_image
from dorsa.capture.reading import MAX_BYTES
from dorsa.errors import CaptureError, DatasetError, ImageError
from dorsa.evaluation.comparisons import FAILED
from dorsa.evaluation.labels import Labels
from dorsa.evaluation.storage import Cache, digest
from dorsa.machine import in_parallel
from dorsa.methods import Method
from dorsa.template import kind_of

Result = TypeVar("Result")

Progress: TypeAlias = Callable[[Iterable[Any], str, int], Iterable[Any]]
"""Wraps a stage's steps, given its description and their number."""

Scorer: TypeAlias = Callable[[Sequence[bytes], Sequence[bytes]], np.ndarray]

MAX_SCORES = 500_000_000
"""At 4 bytes each."""

_BLOCK = (64, 512)
"""Probes and references: long enough to repay the call and its cache file, short enough to lose little."""

_RECORD = struct.Struct("<B16s")


@dataclass(frozen=True)
class Failure:
    """An image that gave no template."""

    file: str
    reason: str
    """A ``CaptureError``'s code, or "unreadable"."""

    message: str


@dataclass(frozen=True, eq=False)
class Described:
    """One image, as one method sees it."""

    features: bytes
    quality: int
    pixels_digest: bytes
    """The same for copies of an image, even in another lossless format."""

    key: bytes
    """Stands for the features in the cache."""


def without_progress(steps: Iterable[Any], description: str, total: int) -> Iterable[Any]:
    return steps


def describe(path: Path, method: Method, options: CaptureOptions, cache: Cache) -> Described:
    """The work on one image. Raises ``ImageError`` or ``CaptureError``."""

    def record() -> bytes:
        pixels = read_image(path)
        capture = capture_hand(pixels, options)
        return _RECORD.pack(capture.quality, hashlib.sha256(pixels.data).digest()) + method.extract(capture)

    try:
        with path.open("rb") as file:
            content = file.read(min(MAX_BYTES, path.stat().st_size))  # ``record`` refuses a larger file
    except (OSError, ValueError) as error:
        raise ImageError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    key = digest(content, kind_of(method).encode(), repr(options).encode())
    stored = cache.get(key, record)
    quality, pixels_digest = _RECORD.unpack_from(stored)
    return Described(stored[_RECORD.size :], quality, pixels_digest, key)


def score_block(
    scorer: Scorer, probes: Sequence[Described], references: Sequence[Described], cache: Cache
) -> np.ndarray:
    """The work on one block: ``float32`` of ``(probes, references, values a pair)``."""

    def scores() -> bytes:
        return scorer([p.features for p in probes], [r.features for r in references]).astype(np.float32).tobytes()

    key = digest(scorer.__name__.encode(), *(b"".join(one.key for one in side) for side in (probes, references)))
    return np.frombuffer(cache.get(key, scores), np.float32).reshape(len(probes), len(references), -1)


def empty_scores(*shape: int) -> np.ndarray:
    """The one place where memory grows with the pairs. Every score starts as a failure to acquire."""
    if math.prod(shape) > MAX_SCORES:
        raise DatasetError(f"{math.prod(shape):,} scores are more than the limit of {MAX_SCORES:,}: evaluate a part")
    return np.full(shape, FAILED, np.float32)


class Workbench:
    """One data set under one set of capture options. It remembers each image that failed."""

    def __init__(
        self,
        labels: Labels,
        options: CaptureOptions | None = None,
        cache: Cache | None = None,
        progress: Progress = without_progress,
    ) -> None:
        self.labels, self.options, self.cache = labels, options or CaptureOptions(), cache or Cache()
        self.progress = progress
        self._failures: dict[int, Failure] = {}
        self._described: dict[str, dict[int, Described | None]] = {}

    @property
    def failures(self) -> tuple[Failure, ...]:
        return tuple(failure for _, failure in sorted(self._failures.items()))

    def apart(self, options: CaptureOptions | None = None) -> "Workbench":
        """For a side experiment, whose templates and failures are not this one's."""
        return Workbench(self.labels, options or self.options, self.cache, self.progress)

    def capture(self, sample: int) -> Capture:
        return capture_hand(self.labels.dataset.samples[sample].path, self.options)

    def each(self, work: Callable[[int], Result], samples: Iterable[int], description: str) -> list[Result | None]:
        """``work`` on each sample, on every core; ``None`` where its image is unusable."""

        def attempt(sample: int) -> Result | None:
            try:
                return work(sample)
            except CaptureError as error:
                failure = str(error.reason), str(CaptureError(error.reason))
            except ImageError as error:
                failure = (
                    "unreadable",
                    str(error).removeprefix(f"cannot read {self.labels.dataset.samples[sample].path}: "),
                )
            self._failures[sample] = Failure(self.labels.names[sample], *failure)
            return None

        listed = list(samples)
        return list(self.progress(in_parallel(attempt, listed), description, len(listed))) if listed else []

    def described(self, method: Method, samples: Iterable[int]) -> list[Described | None]:
        known, listed = self._described.setdefault(kind_of(method), {}), list(samples)
        missing, files = sorted(set(listed) - set(known)), self.labels.dataset.samples
        found = self.each(
            lambda n: describe(files[n].path, method, self.options, self.cache), missing, f"{method.name}: extracting"
        )
        known.update(zip(missing, found, strict=True))
        return [known[sample] for sample in listed]

    def scores(
        self,
        method: Method,
        probes: np.ndarray,
        references: np.ndarray,
        *,
        scorer: Scorer | None = None,
        depth: int = 1,
        description: str | None = "comparing",
    ) -> np.ndarray:
        """``(probes, references, depth)`` by the method's raw scores, or by another ``scorer`` of its features."""
        scores = empty_scores(len(probes), len(references), depth)
        described = self.described(method, np.r_[probes, references])
        sides = described[: len(probes)], described[len(probes) :]
        blocks = list(product(*(_batches(side, size) for side, size in zip(sides, _BLOCK, strict=True))))
        steps = self.progress(blocks, f"{method.name}: {description}", len(blocks)) if description else blocks
        for rows, columns in steps:
            block = score_block(scorer or method.raw_scores, [*rows.values()], [*columns.values()], self.cache)
            scores[np.ix_([*rows], [*columns])] = block
        return scores


def _batches(described: Sequence[Described | None], size: int) -> list[dict[int, Described]]:
    """Those that gave a template, by their place."""
    usable = [(place, one) for place, one in enumerate(described) if one]
    return [dict(usable[start : start + size]) for start in range(0, len(usable), size)]
