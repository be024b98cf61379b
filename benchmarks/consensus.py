"""The default method's speed, side by side with the OpenCV calls that a user would otherwise write.

    taskset -c 0 python benchmarks/consensus.py [DATASET]

Without a data set it uses generated hands.
"""

import sys
import time

import cv2
import numpy as np

import dorsa
from dorsa.capture import capture_hand, read_image
from dorsa.datasets import read_dataset
from dorsa.datasets.synthetic import generate_hand
from dorsa.machine import cores

PAPER_KEYPOINTS = [640, 1000] + [627] * 8
"""In each of the ten sources of Huang et al. 2015."""


def seconds_each(work, items, repeats=5):
    """The fastest of several runs, for one item."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        for item in items:
            work(item)
        times.append(time.perf_counter() - start)
    return min(times) / len(items)


def row(name, ours, theirs=None):
    beside = f"{theirs * 1e3:9.1f} ms {theirs / ours:7.0f}×" if theirs else ""
    print(f"{name:44}{ours * 1e3:9.3f} ms {beside}")


def main():
    if sys.argv[1:]:
        hands = {(sample.subject, sample.hand, sample.session): sample for sample in read_dataset(sys.argv[1]).samples}
        frames = [read_image(sample.path) for sample in hands.values()]
    else:
        frames = [generate_hand(identity, session=session) for identity in range(120) for session in (0, 1)]
    print(f"{len(frames)} frames, {cores()} cores{'dorsa':>33}{'OpenCV':>13}")

    sift = cv2.SIFT_create()
    for size, count in (((320, 240), 20), (frames[0].shape[::-1], 20), ((1920, 1440), 4), ((4032, 3024), 2)):
        some = [cv2.resize(frame, size, interpolation=cv2.INTER_AREA) for frame in frames[:count]]
        theirs = seconds_each(lambda frame: sift.detectAndCompute(frame, None), some, 2)
        row(f"extract, {size[0]}×{size[1]}, beside one SIFT call", seconds_each(dorsa.extract, some), theirs)
    row("  of which to find and judge the hand", seconds_each(capture_hand, frames[:20]))

    templates, matcher = [dorsa.extract(frame) for frame in frames], cv2.BFMatcher()
    sources = [np.random.default_rng(0).random((count, 128), np.float32) for count in PAPER_KEYPOINTS]
    theirs = seconds_each(lambda source: matcher.knnMatch(source, source, k=2), sources) * len(sources)
    for probes, references in ((1, templates), (20, templates), (1, templates * 100)):
        work = [(templates[:probes], references)]
        ours = seconds_each(lambda both: dorsa.score_matrix(*both), work) / (probes * len(references))
        row(f"a pair of {probes} × {len(references)}, beside BFMatcher", ours, theirs)
    row("one comparison of a hand with itself", seconds_each(lambda one: dorsa.compare(one, one), templates), theirs)


if __name__ == "__main__":
    main()
