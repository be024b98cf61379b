"""Boil comparisons down, a block of probes at a time, to what the metrics need. Its size is bounded."""

from dataclasses import dataclass, fields

import numpy as np

from dorsa.evaluation.comparisons import FAILED, Comparisons

_BLOCK = 1_000_000
"""Comparisons."""

_MOST_KEPT = 1_000_000
"""Impostor scores. Past this the highest half stay exact, and each of the others stands for its neighbours."""


@dataclass(frozen=True, eq=False)
class Trials:
    """Scores in rising order, with the people behind each, so that people can be resampled."""

    scores: np.ndarray
    probe_people: np.ndarray
    reference_people: np.ndarray
    counts: np.ndarray
    """How many trials each entry stands for."""

    @classmethod
    def of(cls, scores: np.ndarray, probe_people: np.ndarray, reference_people: np.ndarray | None = None) -> "Trials":
        others = probe_people if reference_people is None else reference_people
        order = np.argsort(scores)
        return cls(scores[order], probe_people[order], others[order], np.ones(len(scores)))

    @property
    def total(self) -> int:
        return round(self.counts.sum())

    def weights(self, copies: np.ndarray | None) -> np.ndarray:
        """How often each entry counts when each person is drawn ``copies[person]`` times."""
        if copies is None:
            return self.counts
        others = np.where(self.probe_people == self.reference_people, 1, copies[self.reference_people])
        return self.counts * copies[self.probe_people] * others

    def joined(self, other: "Trials") -> "Trials":
        if not len(self.scores):
            return other.thinned(_MOST_KEPT)
        both = Trials(*(np.r_[getattr(self, f.name), getattr(other, f.name)] for f in fields(self)))
        return both.taken(np.argsort(both.scores, kind="stable")).thinned(_MOST_KEPT)

    def thinned(self, most: int) -> "Trials":
        """About ``most`` entries at most: the highest half as they are, and the rest evenly picked."""
        if len(self.scores) <= most:
            return self
        low = len(self.scores) - most // 2
        below = np.cumsum(self.counts[:low])
        _, picked = np.unique(below // (2 * below[-1] / most), return_index=True)
        picked = np.r_[picked, low : len(self.scores)]
        kept = self.taken(picked)
        return Trials(kept.scores, kept.probe_people, kept.reference_people, np.add.reduceat(self.counts, picked))

    def taken(self, places: np.ndarray) -> "Trials":
        return Trials(*(getattr(self, f.name)[places] for f in fields(self)))


@dataclass(frozen=True, eq=False)
class Searches:
    """Each probe as a search of the gallery. Each field has one entry a probe."""

    ranks: np.ndarray
    """Of the probe's own hand; a tie counts against it. ``inf``: a failure to acquire. ``nan``: not enrolled."""

    mates: np.ndarray
    """The score of its own hand."""

    strangers: np.ndarray
    """The best score among other people's hands."""


def verifications(comparisons: Comparisons, *, same_side: bool = False) -> tuple[Trials, Trials]:
    """Genuine and impostor trials.

    A failure to acquire stays among the genuine, as a miss. It is left out of the impostors, where it would flatter.
    ``same_side`` keeps the impostors that a calibration is for: other people's hands of the same side.
    """
    hands, columns = comparisons.hands, comparisons.reference_hands

    def trials(scores: np.ndarray, rows: np.ndarray, chosen: np.ndarray) -> Trials:
        people = np.broadcast_arrays(hands.people[rows, None], hands.people[columns])
        return Trials.of(scores[chosen], people[0][chosen], people[1][chosen])

    genuine = impostor = Trials.of(np.zeros(0, np.float32), np.zeros(0, np.int32))
    for block in _blocks(comparisons):
        scores, rows = comparisons.scores[block], comparisons.probe_hands[block]
        mated = rows[:, None] == columns
        strangers = ~mated & (hands.sides[rows, None] == hands.sides[columns]) if same_side else ~mated
        genuine = genuine.joined(trials(scores, rows, mated & ~np.isnan(scores)))
        impostor = impostor.joined(trials(scores, rows, strangers & (scores > FAILED)))
    return genuine, impostor


def searches(comparisons: Comparisons) -> Searches:
    people = comparisons.hands.people
    enrolled, starts = np.unique(comparisons.reference_hands, return_index=True)
    ranks, mates, strangers = np.full((3, len(comparisons.scores)), np.nan)
    for block in _blocks(comparisons):
        rows, scores = comparisons.probe_hands[block], np.fmax.reduceat(comparisons.scores[block], starts, axis=1)
        mates[block] = np.fmax.reduce(np.where(rows[:, None] == enrolled, scores, np.nan), axis=1)
        strangers[block] = np.fmax.reduce(np.where(people[rows, None] != people[enrolled], scores, np.nan), axis=1)
        ranks[block] = (scores >= mates[block, None]).sum(axis=1)
    ranks[mates == FAILED] = np.inf
    ranks[np.isnan(mates)] = np.nan
    return Searches(ranks, mates, strangers)


def _blocks(comparisons: Comparisons) -> list[slice]:
    probes, references = comparisons.scores.shape
    step = max(1, _BLOCK // max(references, 1))
    return [slice(start, start + step) for start in range(0, probes if references else 0, step)]
