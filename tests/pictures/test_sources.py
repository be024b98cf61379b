import numpy as np
import pytest
from PIL import Image

from dorsa.cli import main
from dorsa.datasets.synthetic import generate_hand
from dorsa.pictures.sheet import AMBER, TEAL


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    paths = [tmp_path_factory.mktemp("hands") / "hand.png" for _ in range(3)]
    for path, (person, shot) in zip(paths, [(1, 0), (1, 1), (2, 0)], strict=True):
        Image.fromarray(generate_hand(person, shot)).save(path)
    return [str(path) for path in paths]


def drawn(folder, *command):
    """The exit code, and where the picture is teal and amber below its title."""
    code = main([*command, "--method", "multisource", "--picture", str(folder / "picture.png")])
    pixels = np.asarray(Image.open(folder / "picture.png"), int)[72:]
    return code, *(np.abs(pixels - colour).max(axis=2) < 45 for colour in (TEAL, AMBER))


def test_inspect_draws_keypoints_on_eight_maps_around_the_hand_and_on_both_detectors(images, tmp_path):
    _, *colours = drawn(tmp_path, "inspect", images[0])
    teal, amber = ([[c.sum() > 99 for c in np.array_split(r, 4, 1)] for r in np.array_split(x, 3)] for x in colours)
    assert teal == [[1, 1, 1, 0], [1, 0, 1, 0], [1, 1, 1, 0]]
    assert amber == [[0, 0, 0, 1], [0, 0, 0, 1], [0, 0, 0, 0]]


def test_compare_draws_matches_in_two_colours_and_next_to_none_for_a_stranger(images, tmp_path):
    code, tissue, veins = drawn(tmp_path, "compare", images[0], images[1])
    strangers_code, *strangers = drawn(tmp_path, "compare", images[0], images[2])
    assert (code, strangers_code) == (0, 1)
    assert min(tissue.sum(), veins.sum()) > 2 * np.sum(strangers)
