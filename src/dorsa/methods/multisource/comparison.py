"""Count the matches of each source, and turn them into a score that depends on the pair alone.

The paper's score is the count. Anything that two strangers share, such as a plaster, would then make them match,
so the one-to-one score is how much of the hand the matches cover.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

from dorsa.features import match_descriptors
from dorsa.machine import in_parallel, kernel
from dorsa.methods.multisource.packing import Described

_REGION = 0.5
"""The side of a region, in hand radii. A fist has about 25."""

_ACROSS = 16
"""Regions along each side of the grid, so that one byte numbers them. A longer arm wraps around."""

_DOUBT = 0.5
"""Each match in a region leaves this share of the doubt that the region is alike in both hands."""

_UNMOVED_HAND = 0.08
"""The share of a source's keypoints that match in place if the hand has not moved. A sensor's pattern gives 0.02."""

_BLOCK = 64
"""References in one piece of work: enough to pay for handing it to a thread."""


def regions_of(points: np.ndarray, radius: float) -> np.ndarray:
    """The region of each (x, y) point of a hand with that radius."""
    column, row = (points // (_REGION * radius) % _ACROSS).T
    return (row * _ACROSS + column).astype(np.uint8)


def compare_all(
    probes: Sequence[Sequence[Described]], references: Sequence[Sequence[Described]], sources: int, ratio: float
) -> tuple[np.ndarray, np.ndarray]:
    """The ``(probes, references, sources)`` counts and ``(probes, references)`` scores, with sources in parallel."""
    counts = np.zeros((len(probes), len(references), sources), np.int16)
    scores = np.zeros(counts.shape[:2])
    blocks = [slice(start, start + _BLOCK) for start in range(0, len(references), _BLOCK)]

    def tally(task: tuple[int, slice, int]) -> np.ndarray:
        probe, block, source = task
        asked = probes[probe][source]
        hits = np.zeros((len(references[block]), 2, _ACROSS**2), np.int32)
        for number, reference in enumerate(references[block]):
            matches = match_descriptors(asked.descriptors, reference[source].descriptors, ratio=ratio)
            counts[probe, block.start + number, source] = len(matches)
            if len(matches):
                matches = _of_the_hand(matches, asked.places, reference[source].places)
                _add_hits(matches, asked.regions, reference[source].regions, hits[number])
        return hits

    tallies = in_parallel(tally, product(range(len(probes)), blocks, range(sources)))
    for probe, block in product(range(len(probes)), blocks):
        hits = sum(next(tallies) for _ in range(sources))
        scores[probe, block] = np.sum(1 - _DOUBT**hits, axis=2).min(axis=1)
    return counts, scores


@kernel
def _of_the_hand(matches: np.ndarray, probe_places: np.ndarray, reference_places: np.ndarray) -> np.ndarray:
    """Less the matches at one place in both frames, which are the camera's own, unless the hand has not moved."""
    moved, count = np.empty_like(matches), 0
    for match in range(len(matches)):
        here, there = probe_places[matches[match, 0]], reference_places[matches[match, 1]]
        if (here[0] - there[0]) ** 2 + (here[1] - there[1]) ** 2 > (here[2] + there[2]) ** 2 / 4:
            moved[count, 0], moved[count, 1] = matches[match, 0], matches[match, 1]
            count += 1
    return matches if len(matches) - count >= _UNMOVED_HAND * len(probe_places) else moved[:count]


@kernel
def _add_hits(matches: np.ndarray, probe_regions: np.ndarray, reference_regions: np.ndarray, hits: np.ndarray) -> None:
    """Count the matches in each region of both hands, ``(2, regions)``. A reference keypoint counts once."""
    taken = np.zeros(len(reference_regions), np.bool_)
    for match in range(len(matches)):
        probe, reference = matches[match, 0], matches[match, 1]
        if not taken[reference]:
            taken[reference] = True
            hits[0, probe_regions[probe]] += 1
            hits[1, reference_regions[reference]] += 1
