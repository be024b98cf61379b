"""Labelled scores: what stands between a matcher and the metrics."""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from dorsa.evaluation.labels import SIDE_NUMBERS, Hands, Labels
from dorsa.evaluation.protocols import Split
from dorsa.scoring.fusion import LEFT, RIGHT, UNKNOWN, fuse

HandChoice: TypeAlias = Literal["left", "right", "both", "fused"]

FAILED = -np.inf
"""The score of a comparison whose probe or reference gave no template. ``nan`` marks one that was never due."""


@dataclass(frozen=True, eq=False)
class SampleScores:
    """Scores of sample against sample, from which any split among those samples takes its own."""

    probes: np.ndarray
    references: np.ndarray
    scores: np.ndarray
    """``(probes, references, ...)``."""

    def take(self, probes: np.ndarray, references: np.ndarray) -> np.ndarray:
        return self.scores[np.ix_(np.searchsorted(self.probes, probes), np.searchsorted(self.references, references))]


@dataclass(frozen=True, eq=False)
class Comparisons:
    """Probes against references, each known by the number of its hand."""

    scores: np.ndarray
    """``(probes, references)``; higher is more alike."""

    probe_names: np.ndarray
    probe_hands: np.ndarray
    reference_hands: np.ndarray
    """Rising."""

    hands: Hands

    calibrated: bool = False
    """Whether a score is −log10 of a promised false-match rate."""

    both_ways: bool = False
    """Whether each pair of images is there twice, once each way round."""

    @classmethod
    def of(cls, labels: Labels, split: Split, scores: np.ndarray, calibrated: bool = False) -> "Comparisons":
        """From the split's scores, sample against sample.

        A hand scores the best of its samples; if calibrated, less log10 of their number, as in a gallery.
        """
        hands = labels.hand[split.references]
        if split.enrolled is None:
            scores = np.where(split.probes[:, None] == split.references, np.nan, scores)
        elif len(hands):
            hands, starts = np.unique(hands, return_index=True)
            tries = np.add.reduceat((scores > FAILED).any(axis=0), starts, dtype=np.float32).clip(1)
            scores = np.maximum.reduceat(scores, starts, axis=1) - (np.log10(tries) if calibrated else 0)
        names = labels.names[split.probes]
        return cls(scores, names, labels.hand[split.probes], hands, labels.hands, calibrated, split.enrolled is None)

    def of_hands(self, choice: HandChoice) -> "Comparisons":
        """One side only; both as separate identities; or each person's two hands as one."""
        if choice == "both":
            return self
        if choice == "fused":
            return self._fused()
        rows, columns = (self.hands.sides[h] == SIDE_NUMBERS[choice] for h in (self.probe_hands, self.reference_hands))
        return replace(
            self,
            scores=self.scores[np.ix_(rows, columns)],
            probe_names=self.probe_names[rows],
            probe_hands=self.probe_hands[rows],
            reference_hands=self.reference_hands[columns],
        )

    def _fused(self) -> "Comparisons":
        """Calibrated scores are fused as a gallery fuses them; others, whose scale is unknown, are added."""
        left_rows, right_rows = paired(self.hands, self.probe_hands)
        left_columns, right_columns = paired(self.hands, self.reference_hands)
        people = self.hands.people
        columns = np.r_[left_columns, right_columns]
        pairs = self.scores[np.c_[left_rows, right_rows][..., None], columns]
        count = len(left_columns)
        sides = np.stack([pairs[:, 0, :count], pairs[:, 1, count:]])
        lowest = np.min(sides, where=sides > FAILED, initial=0)
        scores = sides.clip(lowest).sum(axis=0)
        if self.calibrated and scores.size:
            subjects, probe_sides = np.tile(np.arange(count), 2), np.array([LEFT, RIGHT])
            fused = np.array([fuse(p.clip(0), subjects, probe_sides.repeat(count), probe_sides) for p in pairs])
            # Fusion gives every weak pair a 0; the plain sum orders those, below 0.
            scores = np.where(fused > 0, fused, (scores - scores.max()) / 10)
        scores[(sides == FAILED).all(axis=0)] = FAILED
        names = {person: name.rpartition("_")[0] or name for person, name in zip(people, self.hands.names, strict=True)}
        everyone = np.arange(len(names))
        return replace(
            self,
            scores=scores,
            probe_names=self.probe_names[left_rows] + " + " + self.probe_names[right_rows],
            probe_hands=people[self.probe_hands[left_rows]],
            reference_hands=people[self.reference_hands[left_columns]],
            hands=Hands(tuple(names[person] for person in everyone), everyone, np.full(len(names), UNKNOWN)),
        )


def paired(hands: Hands, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Places in a list of hands: each person's first left with their first right, second with second, and so on."""
    places: dict[int, tuple[list[int], list[int]]] = {}
    for place, (person, side) in enumerate(zip(hands.people[numbers], hands.sides[numbers], strict=True)):
        if side != UNKNOWN:
            places.setdefault(person, ([], []))[int(side == RIGHT)].append(place)
    pairs = np.array([pair for person in sorted(places) for pair in zip(*places[person], strict=False)], int)
    return pairs.reshape(-1, 2)[:, 0], pairs.reshape(-1, 2)[:, 1]
