"""compare, inspect, synth and demo: the commands that need no gallery."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import dorsa
from dorsa.cli import main
from dorsa.datasets import read_dataset
from dorsa.datasets.synthetic import generate_hand


@pytest.fixture(autouse=True)
def images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frames = {"a": generate_hand(1), "mão": generate_hand(1, session=1), "other": generate_hand(2)}
    for name, frame in (frames | {"empty": np.zeros((99, 99), np.uint8)}).items():
        Image.fromarray(frame).save(f"{name}.png", compress_level=0)


@pytest.mark.parametrize("probe, code", [("mão.png", 0), ("other.png", 1)])
@pytest.mark.parametrize("method", ["consensus", "multisource"])
def test_compare_answers_as_the_library_does(capsys, probe, code, method):
    assert main(["compare", probe, "a.png", "--json", "--method", method, "--picture", "why.png"]) == code
    result = dorsa.compare(probe, "a.png", method=method)
    assert json.loads(capsys.readouterr().out) == {"probe": probe, "reference": "a.png", **vars(result)}
    assert Image.open("why.png").mode == "RGB"


@pytest.mark.parametrize(
    "arguments, code, cause",
    [
        ("compare a.png gone.png", 2, "gone.png"),
        ("compare a.png empty.png", 3, "empty.png: no hand"),
        ("compare a.png mão.png --picture a.png", 2, "a.png exists"),
        ("compare a.png mão.png --picture why.pdf", 2, ".png"),
        ("compare a.png mão.png --picture no/why.png", 2, "no/why.png"),
        ("inspect gone.png --picture why.png", 2, "gone.png"),
        ("inspect a.png --method nonsense", 2, "nonsense"),
        ("synth .", 2, "holds something else"),
        ("synth new --width 5", 2, "pixels"),
        ("demo .", 2, "holds something else"),
    ],
)
def test_a_mistake_gives_one_line_and_changes_nothing(capsys, arguments, code, cause):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert main(arguments.split()) == code
    printed = capsys.readouterr()
    assert printed.out == "" and cause in printed.err.splitlines()[-1]
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_inspect_reports_the_capture(capsys):
    assert main(["inspect", "a.png", "--json"]) == 0
    facts, template = json.loads(capsys.readouterr().out), dorsa.extract("a.png")
    assert (facts["width"], facts["height"], facts["enrollable"]) == (752, 560, True)
    assert (facts["quality"], facts["template_bytes"]) == (template.capture.quality, len(template.to_bytes()))
    x, y, width, height = facts["box"]
    assert generate_hand(1)[y : y + height, x : x + width].sum() > 0.95 * generate_hand(1).sum()
    assert main(["inspect", "a.png"]) == 0
    assert f"{facts['quality']} of 100" in capsys.readouterr().out


def test_inspect_draws_an_unusable_capture_too(capsys):
    assert main(["inspect", "empty.png", "--json", "--picture", "found.jpg"]) == 3
    assert json.loads(capsys.readouterr().out)["reason"] == "no_hand"
    assert Image.open("found.jpg").format == "JPEG"


def test_synth_writes_what_was_asked(capsys):
    options = "--subjects 2 --sessions 3 --shots 1 --width 90 --height 70 --json"
    assert main(["synth", "hands", *options.split()]) == 0
    dataset = read_dataset("hands")
    assert dataset.summary() == "2 subjects, 4 hands, 3 sessions, 12 images"
    assert json.loads(capsys.readouterr().out)["images"] == 12
    assert Image.open(dataset.samples[0].path).size == (90, 70)


def test_the_demo_runs_twice_keeps_what_was_added_and_suggests_a_command_that_works(capsys):
    assert main(["demo"]) == 0
    first = capsys.readouterr().out
    assert "12 of 12" in first and "unknown" in first
    assert {path.name for path in Path("dorsa-demo/pictures").iterdir()} == {"found.png", "match.png", "stranger.png"}
    assert Path("dorsa-demo/report/report.html").stat().st_size > 10_000

    Path("dorsa-demo/notes.txt").write_text("mine")
    with dorsa.Gallery("dorsa-demo/gallery") as gallery:
        gallery.enroll("added", generate_hand(500))
    assert main(["demo"]) == 0
    assert "12 of 12" in capsys.readouterr().out
    assert Path("dorsa-demo/notes.txt").read_text() == "mine"
    with dorsa.Gallery("dorsa-demo/gallery") as gallery:
        assert "added" in gallery.subjects()
    assert main(shlex.split(first.partition("Try:")[2])[1:]) == 0
