"""A hand's sources as bytes: each source's count, then every descriptor, then every keypoint's region."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dorsa.errors import TemplateError
from dorsa.features.matching import LENGTH

_COUNT = np.dtype("<u2")


@dataclass(frozen=True, eq=False)
class Described:
    """What a template keeps of one source."""

    descriptors: np.ndarray
    """``(n, 128)`` ``uint8``."""

    regions: np.ndarray
    """``(n,)`` ``uint8``: the part of the hand in which each keypoint lies. Any byte is a region."""


def pack(sources: Sequence[Described]) -> bytes:
    counts = np.array([len(source.regions) for source in sources], _COUNT)
    parts = [counts, *(source.descriptors for source in sources), *(source.regions for source in sources)]
    return b"".join(part.tobytes() for part in parts)


def unpack(features: bytes, limits: Sequence[int]) -> list[Described]:
    """Views of the bytes, for as many sources as there are limits on their counts.

    Raises:
        TemplateError: The bytes are not of that form.
    """
    start = len(limits) * _COUNT.itemsize
    counts = np.frombuffer(features, _COUNT, len(limits)).tolist() if len(features) >= start else []
    total = sum(counts)
    if len(features) != start + total * (LENGTH + 1):
        raise TemplateError("the template's length does not fit its counts of keypoints")
    if any(count > limit for count, limit in zip(counts, limits, strict=True)):
        raise TemplateError("the template holds more keypoints than the method ever keeps")
    descriptors = np.frombuffer(features, np.uint8, total * LENGTH, start).reshape(total, LENGTH)
    regions = np.frombuffer(features, np.uint8, total, start + total * LENGTH)
    ends = np.cumsum(counts).tolist()
    return [Described(descriptors[end - n : end], regions[end - n : end]) for n, end in zip(counts, ends, strict=True)]
