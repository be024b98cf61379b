"""Huang et al. 2015: its table of times, and tests of what it claims in words or shows by one example."""

import time
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from dorsa.capture import Capture, capture_hand, read_image
from dorsa.evaluation.comparisons import FAILED
from dorsa.evaluation.metrics import rank_one
from dorsa.evaluation.papers.match_counts import MatchCounts, counts_of, mean_keypoints, variant
from dorsa.evaluation.protocols import Split
from dorsa.evaluation.report.content import Cell, Section, Table, share
from dorsa.evaluation.workbench import Workbench, empty_scores

_TIMED = 20
"""Images."""

_STAGES = {
    "harris": "Harris-Laplace",
    "hessian": "Hessian-Laplace",
    "maps": "DoG on the maps",
    "descriptors": "SIFT descriptors",
}


def timing_table(bench: Workbench, method: Any) -> Table:
    described = bench.described(method, range(len(bench.labels.hand)))
    features = dict([(sample, one.features) for sample, one in enumerate(described) if one][:_TIMED])
    stages, templates = [method.stage_seconds(bench.capture(sample)) for sample in features], [*features.values()]
    rows = [(label, 1e3 * float(np.median([one[stage] for one in stages]))) for stage, label in _STAGES.items()]
    start = time.process_time()
    method.source_scores(templates, templates)
    rows.append(("Matching, a pair", 1e3 * (time.process_time() - start) / len(templates) ** 2))
    return Table("huang2015-XI", "Table XI. Time on one core of this machine", ("Stage", "Milliseconds"), rows)


def claims_section(bench: Workbench, method: Any, split: Split, counts: MatchCounts) -> Section:
    text = (
        "The paper holds that the tissue between the veins carries identity (V-C), that DoG finds too little on the "
        "raw image (III-A), and that matching survives 90% scale and half occlusion (VI-I). The first and last are "
        "tested on one probe a hand, against its first sample."
    )
    first, hands = np.unique(bench.labels.hand, return_index=True)[1], bench.labels.hand[split.probes]
    pairs = Split(first, split.probes[np.unique(hands, return_index=True)[1]], enrolled=1)
    tables = [
        _tissue(bench, method, pairs),
        _raw_image(bench, method, split, counts),
        _robustness(bench, method, pairs),
    ]
    return Section("The paper's claims", text, tables)


def _tissue(bench: Workbench, method: Any, pairs: Split) -> Table:
    def matches(probe: int) -> dict[str, Any]:
        return method.source_matches(bench.capture(probe), bench.capture(pairs.references[bench.labels.hand[probe]]))

    found = [pair for pair in bench.apart().each(matches, pairs.probes, "matches on tissue") if pair]
    rows: list[tuple[Cell, ...]] = []
    for label, prefix in (("Harris", "harris"), ("Hessian", "hessian"), ("OGMs", "ogm"), ("All", "")):
        flags = [one.on_vein for pair in found for source, one in pair.items() if source.startswith(prefix)]
        total, on_vein = sum(map(len, flags)), sum(map(np.sum, flags))
        rows.append((label, total / max(len(found), 1), share(1 - on_vein / total if total else np.nan)))
    return Table("huang2015-tissue", "Where one hand's matches lie", ("Source", "Matches a pair", "On tissue"), rows)


def _raw_image(bench: Workbench, method: Any, split: Split, counts: MatchCounts) -> Table:
    raw = variant(method, sources="dog", **{"relief.shading": 0, "relief.contrast": 0})
    dog, found = counts_of(bench, raw, split)
    keypoints = mean_keypoints(bench, method, split)
    rows = [
        ("The raw image", found["dog"], share(rank_one(dog.fused()))),
        ("All maps", sum(keypoints[name] for name in counts.maps), share(rank_one(counts.fused(*counts.maps)))),
    ]
    caption = f"DoG on the image and on its maps, {split.enrolled} enrolled"
    return Table("huang2015-dog", caption, ("DoG on", "Keypoints", "Rank-1"), rows)


def _robustness(bench: Workbench, method: Any, pairs: Split) -> Table:
    references = [one and one.features for one in bench.described(method, pairs.references)]
    enrolled = [place for place, features in enumerate(references) if features]

    def row(label: str, move: Callable[[np.ndarray, Capture], np.ndarray]) -> tuple[Cell, ...]:
        def counts(probe: int) -> np.ndarray:
            frame = read_image(bench.labels.dataset.samples[probe].path)
            moved = cv2.warpAffine(frame, move(frame, capture_hand(frame, bench.options)), frame.shape[::-1])
            features = method.extract(capture_hand(moved, bench.options))
            return method.source_scores([features], [references[place] for place in enrolled])[0]

        scores = empty_scores(len(pairs.probes), len(references), len(method.sources))
        for probe, found in zip(scores, bench.apart().each(counts, pairs.probes, label.lower()), strict=True):
            probe[enrolled] = FAILED if found is None else found
        own = scores[np.arange(len(scores)), bench.labels.hand[pairs.probes]]
        ranked = rank_one(MatchCounts.of(bench.labels, pairs, method.sources, scores).fused())
        return label, share(np.mean(own[:, 0] == FAILED)), float(own.clip(0).sum(axis=1).mean()), share(ranked)

    rows = [row("As taken", _in_place), row("At 90% scale", _shrunk), row("Half out of the frame", _half_out)]
    header = ("Probe", "Failed to acquire", "Matches with its own hand", "Rank-1")
    return Table("huang2015-robustness", "Scale and occlusion", header, rows)


def _in_place(frame: np.ndarray, capture: Capture) -> np.ndarray:
    return np.eye(2, 3)


def _shrunk(frame: np.ndarray, capture: Capture) -> np.ndarray:
    return cv2.getRotationMatrix2D((frame.shape[1] / 2, frame.shape[0] / 2), 0, 0.9)


def _half_out(frame: np.ndarray, capture: Capture) -> np.ndarray:
    """Slide the hand left until half its skin has left the frame."""
    middle = capture.origin[0] + capture.step * np.median(np.nonzero(capture.skin)[1])
    return np.array([[1.0, 0, -round(middle)], [0, 1, 0]])
