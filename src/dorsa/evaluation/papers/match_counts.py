"""The 2015 paper's match counts, and its ways of fusing them, as comparisons."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dorsa.evaluation.comparisons import FAILED, Comparisons, paired
from dorsa.evaluation.labels import Labels
from dorsa.evaluation.protocols import Split
from dorsa.evaluation.workbench import Workbench
from dorsa.methods import load_method, settings_of
from dorsa.methods.multisource import fusion


@dataclass(frozen=True, eq=False)
class MatchCounts:
    """Each source's best count for each probe and enrolled hand."""

    counts: Mapping[str, np.ndarray]
    frame: Comparisons
    """Says what the rows and columns are, and which of them failed."""

    @classmethod
    def of(cls, labels: Labels, split: Split, sources: tuple[str, ...], scores: np.ndarray) -> "MatchCounts":
        """From ``(probes, references, sources)``."""
        each = {name: Comparisons.of(labels, split, scores[..., n]) for n, name in enumerate(sources)}
        return cls({name: one.scores.clip(0) for name, one in each.items()}, each[sources[0]])

    @property
    def maps(self) -> list[str]:
        return [name for name in self.counts if name.startswith("ogm")]

    def fused(self, *sources: str, rule: str = "weighted") -> Comparisons:
        """Of these sources, or of all. The scores are relative to the gallery, as the paper's are."""
        return _with_scores(self.frame, fusion.fuse(self._stacked(sources), rule))

    def multilevel(self) -> Comparisons:
        """Harris and Hessian by the sum rule, which the paper settles on (VI-A)."""
        return self.fused("harris", "hessian", rule="sum")

    def left_and_right(self) -> Comparisons:
        """Section VI-F."""
        frame, counts = self.frame, self._stacked(())
        rows, columns = paired(frame.hands, frame.probe_hands), paired(frame.hands, frame.reference_hands)
        if not len(rows[0]):
            return frame.of_hands("fused")
        sides = (fusion.fuse(counts[np.ix_(*side)]) for side in zip(rows, columns, strict=True))
        return _with_scores(frame.of_hands("fused"), fusion.fuse_hands(*sides))

    def _stacked(self, sources: tuple[str, ...]) -> np.ndarray:
        return np.dstack([self.counts[name] for name in sources or self.counts])


def variant(method: Any, **changes: object) -> Any:
    """The method with some options changed."""
    return load_method(method.name, **settings_of(method.options) | changes)


def counts_of(bench: Workbench, method: Any, split: Split) -> tuple[MatchCounts, dict[str, float]]:
    """The counts and mean keypoints of a variant that is needed once: its templates are then let go."""
    depth = len(method.sources)
    bench = bench.apart()
    scores = bench.scores(method, split.probes, split.references, scorer=method.source_scores, depth=depth)
    return MatchCounts.of(bench.labels, split, method.sources, scores), mean_keypoints(bench, method, split)


def mean_keypoints(bench: Workbench, method: Any, split: Split) -> dict[str, float]:
    found = [method.keypoint_counts(one.features) for one in bench.described(method, split.tested) if one]
    return {name: sum(counts[name] for counts in found) / len(split.tested) for name in method.sources}


def _with_scores(frame: Comparisons, scores: np.ndarray) -> Comparisons:
    return replace(frame, scores=np.where(frame.scores > FAILED, scores, FAILED))
