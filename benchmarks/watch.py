"""Whether ``watch`` keeps up with a camera on one core, and gives each showing one right answer in time.

    taskset -c 0 python benchmarks/watch.py [DATASET] [--subjects N]

Two thirds of the subjects are enrolled from their first session; by default they are generated. Each hand of the
second session is then made into a film: it slides in, blurred by its motion, trembles, and slides out.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import cv2
import numpy as np

import dorsa
from dorsa.capture import read_image
from dorsa.capture.mjpeg import split_jpegs
from dorsa.datasets import read_dataset
from dorsa.datasets.synthetic import Crowd
from dorsa.watching import watch

SLIDING, HELD, EMPTY = 15, 40, 10  # frames, at 30 a second
FILM = 2 * SLIDING + HELD + EMPTY


def film(image, random):
    """One showing, as JPEG frames."""
    way_in = -len(image) * np.linspace(1, 0, SLIDING, endpoint=False) ** 2
    offsets = np.r_[way_in, np.zeros(HELD), way_in[::-1], np.full(EMPTY, -2 * len(image))]
    noise = np.empty(image.shape, np.int16)
    for offset, speed in zip(offsets, np.abs(np.gradient(offsets)), strict=True):
        move = cv2.getRotationMatrix2D((image.shape[1] / 2, 0), random.normal(0, 0.5), 1)
        move[:, 2] += random.normal((0, offset), 1.5)
        frame = cv2.blur(cv2.warpAffine(image, move, image.shape[::-1]), (1, 1 + int(speed / 2)))
        yield cv2.imencode(".jpg", cv2.add(frame, cv2.randn(noise, 0, 2), dtype=cv2.CV_8U))[1].tobytes()


def judged(gallery, films, subjects):
    """How each showing went, and how long after the hand came to rest each answer came."""
    outcomes, delays = Counter(), defaultdict(list)
    for frames, subject in zip(films, subjects, strict=True):
        rest = iter(frames)
        answers = [(attempt, FILM - rest.__length_hint__()) for attempt in watch(gallery, rest)]
        expected = subject if subject in gallery.subjects() else None
        if len(answers) != 1:
            outcomes[f"{len(answers)} lines"] += 1
        elif (attempt := answers[0][0]).subject == expected and not attempt.reason:
            outcomes[kind := "named" if attempt else "unknown"] += 1
            delays[kind].append((answers[0][1] - SLIDING) / 30)
        else:
            outcomes["named wrongly" if attempt else "missed"] += 1
    return outcomes, delays


def seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset", nargs="?")
    parser.add_argument("--subjects", type=int, default=18)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, dorsa.Gallery(Path(folder, "gallery"), create=True) as gallery:
        if not options.dataset:
            Crowd(options.subjects, shots=1).write(Path(folder, "hands"))
        samples = read_dataset(options.dataset or Path(folder, "hands")).samples
        first, second = sorted({sample.session for sample in samples})[:2]
        people = sorted({sample.subject for sample in samples if sample.session == second})[: options.subjects]
        enrolled = people[: 2 * len(people) // 3]
        gallery.import_samples(sample for sample in samples if sample.session == first and sample.subject in enrolled)
        shown = {(s.subject, s.hand): s.path for s in samples if s.session == second and s.subject in people}
        random = np.random.default_rng(0)
        films = [list(film(read_image(path), random)) for path in shown.values()]

        outcomes, delays = judged(gallery, films, [subject for subject, _ in shown])
        print(f"{len(films)} showings:", ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items()))
        for kind, times in delays.items():
            print(f"{kind}: {np.median(times):.2f} s after the hand came to rest, at most {max(times):.2f} s")

        frames = [frame for frames in films for frame in frames]
        stream = Path(folder, "stream.mjpeg")
        stream.write_bytes(b"".join(frames))
        held = [frame for frames in films for frame in frames[SLIDING : SLIDING + HELD]]
        large = [cv2.imencode(".jpg", cv2.resize(read_image(frame), (1920, 1440)))[1].tobytes() for frame in held[:160]]
        for name, count, work in (
            ("splitting MJPEG alone", len(frames), lambda: list(split_jpegs(frames, "the film"))),
            ("decoding alone", len(frames), lambda: [read_image(frame).size for frame in frames]),
            ("watch, the whole film", len(frames), lambda: list(watch(gallery, stream))),
            ("watch, a hand in every frame", len(held), lambda: list(watch(gallery, held))),
            ("the same at 1920×1440", len(large), lambda: list(watch(gallery, large))),
        ):
            print(f"{name}: {count / seconds(work):,.0f} frames a second")

        command = [sys.executable, "-m", "dorsa", "watch", stream, "--gallery", Path(folder, "gallery")]
        lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        rate = len(frames) / (used.ru_utime + used.ru_stime)
        print(f"the command, start included: {rate:,.0f} frames a second, {len(lines)} lines")


if __name__ == "__main__":
    main()
