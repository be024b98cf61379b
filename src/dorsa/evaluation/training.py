"""Methods that learn: fit on a split's training people, and score its other people."""

from collections.abc import Iterator, Sequence

import numpy as np

from dorsa.errors import DatasetError
from dorsa.evaluation.comparisons import FAILED, SampleScores
from dorsa.evaluation.protocols import Split
from dorsa.evaluation.workbench import Workbench
from dorsa.methods import Learns


class Vectors:
    """Every image as a method that learns sees it. They are made once, and serve every split."""

    def __init__(self, bench: Workbench, method: Learns) -> None:
        self._method, self._hands = method, bench.labels.hand
        found = bench.each(lambda n: method.vector(bench.capture(n)), range(len(self._hands)), "describing")
        self._vectors = {sample: vector for sample, vector in enumerate(found) if vector is not None}
        self._usable = np.array([vector is not None for vector in found])

    def scores(self, split: Split) -> SampleScores:
        """Each tested sample against each other."""
        return SampleScores(split.tested, split.tested, next(self.source_scores(split))[..., -1])

    def source_scores(self, split: Split, variances: Sequence[float] = ()) -> Iterator[np.ndarray]:
        """For each share of the variance, ``(tested, tested, sources + 1)``: each source alone, then their fusion."""
        usable, tested = split.among(self._usable), self._usable[split.tested]
        if not len(usable.training) or not tested.any():
            raise DatasetError("too few images hold a usable hand to train on half the people")
        training, vectors = (np.stack([self._vectors[n] for n in part]) for part in (usable.training, usable.tested))
        for fitted in self._method.fit(training, self._hands[usable.training], variances):
            apart = fitted.source_scores(vectors, vectors)
            scores = np.full((len(tested), len(tested), apart.shape[-1] + 1), FAILED, np.float32)
            scores[np.ix_(tested, tested)] = np.dstack([apart, fitted.fused(apart)])
            yield scores
