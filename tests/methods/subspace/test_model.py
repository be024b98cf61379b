import json
import shutil
import stat
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dorsa
from dorsa.capture import Capture, capture_hand
from dorsa.cli import main
from dorsa.datasets import Sample, read_dataset
from dorsa.datasets.synthetic import generate_hand
from dorsa.methods import load_method
from dorsa.methods.subspace import load_model

SIZE = (210, 282)


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    for person in range(18):
        (folder / f"p{person}").mkdir()
        for shot in range(6):
            cv2.imwrite(str(folder / f"p{person}" / f"{shot}.png"), generate_hand(person, shot, size=SIZE))
    (folder / "p0" / "cut.png").write_bytes(b"\x89PNG")
    return folder


@pytest.fixture(scope="module")
def model_file(images, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.npz"
    assert main(["train", str(images), "--method", "ogm-lda", "--set", "side=24", "-o", str(path)]) == 0
    return path


@pytest.fixture(scope="module")
def others():
    """Two captures each of people whom no model has seen."""
    return [[capture_hand(generate_hand(person, shot, size=SIZE)) for person in range(50, 62)] for shot in (0, 1)]


def scores(method, probes, references):
    return dorsa.score_matrix(*([dorsa.extract(one, method) for one in side] for side in (probes, references)))


@pytest.mark.parametrize("name", ["pca", "lda", "ogm-pca", "ogm-lda"])
def test_a_model_tells_new_people_apart_and_accepts_no_stranger_nor_noise(images, others, name):
    model, random = load_method(name).train(read_dataset(images).samples), np.random.default_rng(0)
    matrix, strangers = scores(model, *others), ~np.eye(12, dtype=bool)
    assert np.mean(matrix.argmax(axis=1) == np.arange(12)) >= 0.6
    assert np.mean(matrix[strangers] >= 2) < 0.05
    noise = [replace(others[0][0], pixels=random.integers(0, 256, others[0][0].pixels.shape, np.uint8)) for _ in matrix]
    assert max(matrix[strangers].max(), scores(model, noise, noise)[strangers].max()) < 6


def test_neither_one_outline_nor_a_shared_patch_joins_strangers(model_file):
    frames = np.array([generate_hand(person, size=SIZE) for person in range(50, 62)])
    frames[:, 80:125, 118:163] = frames[0, 80:125, 118:163]
    disc = np.hypot(*(np.indices(SIZE) - np.array([105, 141])[:, None, None])) < 52
    hands = [Capture(frame, disc, 52, (0, 0), 1, 100) for frame in frames]
    assert scores(model_file, hands, hands)[~np.eye(12, dtype=bool)].max() < 6


def test_a_model_file_is_private_and_scores_as_the_model_did(images, model_file, others):
    model = load_method("ogm-lda", side=24).train(read_dataset(images).samples)
    np.testing.assert_array_equal(scores(str(model_file), *others), scores(model, *others))
    assert stat.S_IMODE(model_file.stat().st_mode) == 0o600
    assert list(model_file.parent.iterdir()) == [model_file]
    assert b'"p17"' not in model_file.read_bytes()


def test_a_stored_template_needs_its_model_and_sound_numbers(model_file, others):
    template = dorsa.extract(others[0][0], model_file)
    assert dorsa.compare(template, dorsa.Template.from_bytes(template.to_bytes(), model_file))
    with pytest.raises(dorsa.TemplateError):
        dorsa.Template.from_bytes(template.to_bytes())
    for damaged in (template.features[:-4], np.float32("nan").tobytes() + template.features[4:]):
        with pytest.raises(dorsa.TemplateError):
            template.method.check(damaged)


def test_a_model_knows_its_people_by_image_or_id_but_not_a_namesake_on_another_camera(images, model_file, tmp_path):
    shutil.copy(images / "p3" / "0.png", tmp_path / "renamed.png")
    for name, size in (("later", SIZE), ("elsewhere", (240, 320))):
        cv2.imwrite(str(tmp_path / f"{name}.png"), generate_hand(4, session=1, size=size))
    names = {"renamed": "ana", "later": "p4", "elsewhere": "p5", "missing": "p6"}
    samples = [Sample(tmp_path / f"{name}.png", subject, None, None) for name, subject in names.items()]
    assert load_method(model_file).trained_on(samples) == ["ana", "p4"]
    assert len(load_method(model_file).trained_on(read_dataset(images).samples)) == 18


@given(place=st.floats(0, 1, exclude_max=True) | st.floats(0.998, 0.99999), cut=st.booleans())
def test_a_damaged_file_is_refused_or_still_the_same_model(model_file, tmp_path, place, cut):
    data = bytearray(model_file.read_bytes())
    data[int(place * len(data))] ^= 0x41
    (tmp_path / "damaged.npz").write_bytes(data[: int(place * len(data))] if cut else data)
    try:
        loaded = load_model(tmp_path / "damaged.npz")
    except dorsa.MethodError as error:
        assert "damaged.npz" in str(error)
    else:
        assert (loaded.model, loaded.calibration) == (
            load_method(model_file).model,
            load_method(model_file).calibration,
        )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "train it again"),
        ({"name": "pca"}, "do not fit"),
        ({"options": {"side": 10**6}}, "side must be"),
        ({"calibration": "{}"}, "calibration"),
        ({"bases": np.zeros((8, 576, 2), np.float32)}, "subspaces are damaged"),
        ({"bases": np.full((8, 576, 2), np.nan, np.float32)}, "subspaces are damaged"),
        ({"bases": np.array([{"pickled": True}])}, "not from dorsa train"),
    ],
)
def test_a_sound_file_with_unsound_content_is_refused(model_file, tmp_path, change, message):
    with np.load(model_file) as arrays:
        header = json.loads(arrays["header"].tobytes()) | {"bases": arrays["bases"]} | change
    np.savez(tmp_path / "odd.npz", bases=header.pop("bases"), header=np.frombuffer(json.dumps(header).encode(), "u1"))
    with pytest.raises(dorsa.MethodError, match=message):
        load_method(tmp_path / "odd.npz")


def test_an_untrained_method_says_how_to_train_it(others):
    with pytest.raises(dorsa.MethodError, match="dorsa train DATASET --method lda"):
        dorsa.extract(others[0][0], "lda")


def test_too_few_people_are_refused(images):
    with pytest.raises(dorsa.DatasetError, match="too few"):
        load_method("pca").train(read_dataset(images).samples[:60])


def test_train_lists_what_it_skipped_and_replaces_a_model_only_when_told(images, model_file, tmp_path, capsys):
    path = shutil.copy(model_file, tmp_path)
    command = ["train", str(images), "--method", "pca", "-o", path, "--json"]
    assert main(command) == 2
    assert load_method(path).name == "ogm-lda"
    assert main([*command, "--replace"]) == 0
    assert load_method(path).name == "pca"
    assert str(images / "p0" / "cut.png") in json.loads(capsys.readouterr().out.splitlines()[-1])["skipped"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "model"], "must end in .npz"),
        (["-o", "nowhere/model.npz"], "cannot write"),
        (["-o", "model.npz", "--method", "multisource"], "nothing to train"),
        (["-o", "model.npz", "--set", "variance=95"], "from 0.01 to 1"),
    ],
)
def test_train_refuses_before_it_works(images, tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert main(["train", str(images), *arguments]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
