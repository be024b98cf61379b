"""Time the commands as whole processes, with their peak memory, beside what they cannot avoid.

    python benchmarks/commands.py [DATASET]

The first session of the data set is imported, and the others are identified. Without a data set it uses
generated hands. Each figure is the best of a few runs, except for the first run, which compiles.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from csv import writer
from pathlib import Path

DORSA = [sys.executable, "-m", "dorsa"]

PREPARE = """
import sys
from pathlib import Path
from PIL import Image
from dorsa.datasets import read_dataset
from dorsa.datasets.synthetic import generate_hand

folder = Path(sys.argv[1])
for person in range(0 if sys.argv[2:] else 70):
    for hand in ("left", "right"):
        for session, shot in [(1, 1), (1, 2), (1, 3), (1, 4), (2, 1), (2, 2)]:
            frame = generate_hand(person, shot, hand=hand, session=session)
            Image.fromarray(frame).save(folder / f"person_{person:03}_db{session}_{hand[0].upper()}{shot}.png")
for sample in read_dataset(sys.argv[-1]).samples:
    print(sample.path.absolute(), sample.subject, sample.hand or "", sample.session or "", sep="\\t")
"""
"""It runs in a process of its own, since a child's peak memory starts from its parent's."""

LIBRARIES = "import numba, cv2, PIL.Image, sqlalchemy, typer, cryptography.hazmat.primitives.ciphers.aead"

DECODE = "import sys, PIL.Image\nfor path in sys.argv[1:]: PIL.Image.open(path).load()"


def run(command):
    """Seconds on the clock, seconds of processor, and megabytes at the peak."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1, 3):
        sys.exit(f"exit code {process.returncode} from: {' '.join(map(str, command))[:300]}")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, megabytes


def row(name, command, repeats=3, images=None, before=lambda: None):
    runs = []
    for _ in range(repeats):
        before()
        runs.append(run(command))
    seconds, processor, megabytes = min(runs)
    rate = f"{images / seconds:8.0f} images a second" if images else ""
    print(f"{name:42} {seconds:7.2f} {processor:7.2f} {megabytes:6.0f}{rate}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset", nargs="*")
    dataset = parser.parse_args().dataset[:1]
    with tempfile.TemporaryDirectory() as scratch:
        listing = subprocess.check_output([sys.executable, "-c", PREPARE, scratch, *dataset], text=True)
        samples = [line.split("\t") for line in listing.splitlines()]
        first = min(session for *_, session in samples)
        enrolled = [sample for sample in samples if sample[3] == first]
        probes = [sample for sample in samples if sample[3] != first] or enrolled
        with (manifest := Path(scratch, "enrolled.csv")).open("w", newline="") as file:
            writer(file).writerows([("path", "subject", "hand", "session"), *enrolled])
        gallery, (image, subject, *_) = Path(scratch, "gallery"), probes[0]
        os.environ |= {"DORSA_GALLERY": str(gallery), "NUMBA_CACHE_DIR": str(Path(scratch, "compiled"))}

        def remove_gallery():
            shutil.rmtree(gallery, ignore_errors=True)

        print(f"{'real' if dataset else 'generated'} images{'':26} {'clock s':>11} {'CPU s':>7} {'MB':>6}")
        row("dorsa --help", [*DORSA, "--help"], 5)
        row("first run: dorsa compare, compiling", [*DORSA, "compare", image, image], 1)
        row(f"dorsa import, {len(enrolled)} images", [*DORSA, "import", manifest], 2, len(enrolled), remove_gallery)
        row("dorsa import again, nothing new", [*DORSA, "import", manifest], 1, len(enrolled))
        row("  only decoding them, on one core", [sys.executable, "-c", DECODE, *(s[0] for s in enrolled)], 1)
        row("dorsa verify", [*DORSA, "verify", subject, image])
        row("dorsa identify, one image", [*DORSA, "identify", image])
        row("  only importing the libraries", [sys.executable, "-c", LIBRARIES])
        row(f"dorsa identify, {len(probes)} images", [*DORSA, "identify", *(s[0] for s in probes)], 1, len(probes))
        row("dorsa list", [*DORSA, "list"])


if __name__ == "__main__":
    main()
