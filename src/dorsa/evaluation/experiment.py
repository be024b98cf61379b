"""One method under one protocol."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from dorsa.capture import CaptureOptions
from dorsa.errors import DatasetError
from dorsa.evaluation.comparisons import FAILED, Comparisons, HandChoice, SampleScores
from dorsa.evaluation.entrants import calibration_of
from dorsa.evaluation.labels import Labels
from dorsa.evaluation.metrics import Metrics, error_against_discard, measure, rank_one, verification_errors
from dorsa.evaluation.outcomes import Trials, verifications
from dorsa.evaluation.protocols import Protocol, Split
from dorsa.evaluation.training import Vectors
from dorsa.evaluation.workbench import Workbench
from dorsa.methods import Learns, Method, settings_of
from dorsa.scoring.calibration import Calibration

TABLE_FMR = 1e-3
"""The operating point of both papers' tables."""

_WORST = 4
"""Errors of each kind to picture."""

ScoreSource: TypeAlias = Callable[[Split], SampleScores]


@dataclass(frozen=True)
class Mistake:
    """A pair of samples that is among the hardest: one hand that scores low, or two that score high."""

    genuine: bool
    score: float
    probe: int
    reference: int


@dataclass(frozen=True, eq=False)
class Result:
    """All that was measured of one method, or of one score file."""

    name: str
    comparisons: Comparisons
    metrics: Metrics

    separate: Comparisons
    """Before left and right were fused, if they were."""

    method: Method | None = None
    sweep: Mapping[int | None, tuple[float, float]] = field(default_factory=dict)
    """Rank-1 and EER, by the samples enrolled."""

    repeats: Sequence[tuple[float, float, float]] = ()
    """Rank-1, verification rate and EER of each split."""

    discard: tuple[np.ndarray, np.ndarray] | None = None
    mistakes: Sequence[Mistake] = ()

    @classmethod
    def of(cls, name: str, separate: Comparisons, hands: HandChoice, seed: int) -> "Result":
        comparisons = separate.of_hands(hands)
        if not comparisons.scores.size:
            raise DatasetError(f"{name} has no comparisons for the choice of hands {hands!r}")
        return cls(name, comparisons, measure(comparisons, seed), separate if hands == "fused" else comparisons)

    @cached_property
    def trials(self) -> tuple[Trials, Trials]:
        """Genuine and impostor."""
        return verifications(self.comparisons)

    def particulars(self) -> dict[str, Any]:
        """What ``metrics.json`` holds of it beside the metrics."""
        found: dict[str, Any] = {"calibrated": self.comparisons.calibrated}
        if method := self.method:
            found |= {"method": method.name, "version": method.version, "model": method.model}
            found["options"] = settings_of(method.options)
        if self.discard:
            found["error_against_discard"] = {"discarded": self.discard[0].tolist(), "fnmr": self.discard[1].tolist()}
        return found


def run(
    bench: Workbench,
    name: str,
    method: Method,
    protocol: Protocol,
    hands: HandChoice,
    seed: int,
    source: ScoreSource | None = None,
) -> Result:
    """Score and measure. A ``source`` gives raw scores that are at hand already."""
    labels = bench.labels
    calibration = calibration_of(method) if bench.options == CaptureOptions() else None  # it was measured under those
    source = source or _score_source(bench, method, protocol)

    def scores_of(split: Split, raw: SampleScores) -> np.ndarray:
        scores = raw.take(split.probes, split.references)
        return _without_ties(calibration, scores) if calibration else scores

    def compared(split: Split) -> Comparisons:
        return Comparisons.of(labels, split, scores_of(split, source(split)), bool(calibration)).of_hands(hands)

    scores = scores_of(protocol.split, source(protocol.split))
    separate = Comparisons.of(labels, protocol.split, scores, bool(calibration))
    sweep = {split.enrolled: compared(split) for split in protocol.sweep}
    splits = bench.progress(protocol.repeats, f"{name}: splits", len(protocol.repeats)) if protocol.repeats else ()
    return replace(
        Result.of(name, separate, hands, seed),
        method=method,
        sweep={k: (rank_one(one), verification_errors(one, TABLE_FMR)[1]) for k, one in sweep.items()},
        repeats=[split_rates(labels, split, source(split), hands) for split in splits],
        discard=None if isinstance(method, Learns) else _discard_curve(bench, method, protocol.split, scores),
        mistakes=_mistakes(labels, protocol.split, scores),
    )


def split_rates(labels: Labels, split: Split, raw: SampleScores, hands: HandChoice) -> tuple[float, float, float]:
    """Rank-1 by the split; the verification rate and the EER over all pairs of its tested images (Chiheb 2011)."""
    pairs = split if hands == "fused" else Split(split.tested, split.tested)
    searched, verified = (
        Comparisons.of(labels, part, raw.take(part.probes, part.references)).of_hands(hands) for part in (split, pairs)
    )
    fnmr, eer = verification_errors(verified, TABLE_FMR)
    return rank_one(searched), 1 - fnmr, eer


def _score_source(bench: Workbench, method: Method, protocol: Protocol) -> ScoreSource:
    if isinstance(method, Learns):
        return Vectors(bench, method).scores
    splits = (protocol.split, *protocol.sweep)
    probes = np.unique(np.concatenate([split.probes for split in splits]))
    references = np.unique(np.concatenate([split.references for split in splits]))
    if protocol.repeats:
        probes = references = np.unique(np.concatenate([split.tested for split in protocol.repeats]))
    scores = SampleScores(probes, references, bench.scores(method, probes, references)[..., 0])
    return lambda split: scores


def _without_ties(calibration: Calibration, raw: np.ndarray) -> np.ndarray:
    """Calibrated scores, continued below their lowest knot, so that they order pairs exactly as the raw ones do."""
    slope = (calibration.scores[1] - calibration.scores[0]) / (calibration.raw[1] - calibration.raw[0])
    scores = np.empty_like(raw)
    for row, values in zip(scores, raw, strict=True):
        row[:] = calibration(values) + slope * np.minimum(values - calibration.raw[0], 0)
    return scores


def _genuine(labels: Labels, split: Split) -> np.ndarray:
    same_hand = labels.hand[split.probes, None] == labels.hand[split.references]
    return same_hand & (split.probes[:, None] != split.references)


def _discard_curve(
    bench: Workbench, method: Method, split: Split, scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """A pair of samples is as good as the poorer of the two."""
    rows, columns = np.nonzero(_genuine(bench.labels, split) & (scores > FAILED))
    sides = (bench.described(method, samples) for samples in (split.probes[rows], split.references[columns]))
    qualities = np.min([[one.quality for one in side if one] for side in sides], axis=0)
    return error_against_discard(scores[rows, columns], qualities) if len(rows) else None


def _mistakes(labels: Labels, split: Split, scores: np.ndarray) -> list[Mistake]:
    """Each probe's worst pair, of which each pair of hands gives one at most."""
    mistakes, strangers = [], labels.hand[split.probes, None] != labels.hand[split.references]
    for genuine, due in ((True, _genuine(labels, split)), (False, strangers)):
        badness = np.where(due & (scores > FAILED), -scores if genuine else scores, FAILED)
        columns, worst = badness.argmax(axis=1), badness.max(axis=1)
        by_hands: dict[frozenset[int], Mistake] = {}
        for row in np.argsort(-worst, kind="stable")[: (worst > FAILED).sum()]:
            probe, reference = int(split.probes[row]), int(split.references[columns[row]])
            mistake = Mistake(genuine, float(scores[row, columns[row]]), probe, reference)
            by_hands.setdefault(frozenset(labels.hand[[probe, reference]]), mistake)
        mistakes += [*by_hands.values()][:_WORST]
    return mistakes
