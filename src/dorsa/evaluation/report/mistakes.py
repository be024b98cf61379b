"""The worst errors, as pictures."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

from dorsa.evaluation.experiment import Mistake, Result
from dorsa.evaluation.report.content import Picture, Section
from dorsa.evaluation.workbench import Workbench

_WIDTH = 660
"""Pixels: twice what the page shows."""


def mistakes_section(bench: Workbench, results: Sequence[Result]) -> Section:
    text = (
        "The pairs of one hand that score lowest, and the pairs of two hands that score highest. These pictures are "
        "biometric data: before you share this page, make it again with --no-pictures."
    )
    pictures = [_picture(bench, result, mistake) for result in results for mistake in result.mistakes]
    return Section("Worst errors", text, pictures=pictures)


def _picture(bench: Workbench, result: Result, mistake: Mistake) -> Picture:
    samples = [mistake.probe, mistake.reference]
    probe, reference = map(bench.capture, samples)
    image = Image.fromarray(np.hstack([probe.pixels[:100, :100], reference.pixels[:100, :100]]))
    image.thumbnail((_WIDTH, _WIDTH))
    image.save(jpeg := io.BytesIO(), "JPEG", quality=85)
    title = f"{result.name}: {'one hand' if mistake.genuine else 'two hands'}, score {mistake.score:.3g}"
    return Picture(title, [*bench.labels.names[samples]], jpeg.getvalue())
