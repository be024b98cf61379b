import dataclasses
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import dorsa
from dorsa.datasets.synthetic import generate_hand
from dorsa.methods import load_method


@pytest.fixture(scope="module")
def templates():
    return [dorsa.extract(generate_hand(person, session=session)) for person in range(3) for session in range(2)]


def test_the_result_is_the_decision_and_cannot_be_changed(templates):
    same, other = dorsa.compare(templates[0], generate_hand(0, session=1)), dorsa.compare(templates[0], templates[2])
    assert (bool(same), same.match, bool(other), other.match, same.threshold) == (True, True, False, False, 6)
    assert not dorsa.compare(templates[0], templates[1], fmr=1e-200)
    with pytest.raises(dataclasses.FrozenInstanceError):
        other.match = True


def test_a_score_is_symmetric_and_depends_on_its_pair_alone(templates):
    alone = np.array([[dorsa.compare(probe, reference).score for reference in templates] for probe in templates])
    assert alone == pytest.approx(alone.T, abs=1e-3)
    assert np.array_equal(dorsa.score_matrix(templates * 4, templates * 13), np.tile(alone, (4, 13)))
    assert dorsa.score_matrix([], templates).shape == (0, 6)


def test_a_stored_template_is_small_holds_no_capture_and_scores_the_same(templates):
    data = templates[0].to_bytes()
    again = dorsa.Template.from_bytes(data)
    assert len(data) <= 8192
    assert again.capture is None
    assert np.array_equal(dorsa.score_matrix([again], templates), dorsa.score_matrix(templates[:1], templates))


def test_a_template_is_derived_again_from_its_stored_capture(templates):
    capture = templates[0].capture
    assert dorsa.extract(type(capture).from_bytes(capture.to_bytes())).to_bytes() == templates[0].to_bytes()


@given(st.integers(0, 7000), st.integers(1, 255))
def test_a_changed_or_cut_template_is_refused(templates, place, flip):
    data = bytearray(templates[0].to_bytes())
    with pytest.raises(dorsa.TemplateError):
        dorsa.Template.from_bytes(data[:place])
    data[place] ^= flip
    with pytest.raises(dorsa.TemplateError):
        dorsa.Template.from_bytes(data)


def test_unlike_templates_are_never_compared(templates):
    unlike = dorsa.extract(generate_hand(0), load_method("consensus", **{"map.margin": 3}))
    with pytest.raises(dorsa.TemplateError, match="extract it again"):
        dorsa.compare(templates[0], unlike)
    with pytest.raises(dorsa.TemplateError, match="extract it again"):
        dorsa.Template.from_bytes(unlike.to_bytes())


def test_a_refusal_names_the_file_and_crosses_processes(tmp_path):
    Image.new("L", (320, 240)).save(tmp_path / "dark.png")
    with pytest.raises(dorsa.CaptureError, match=r"dark\.png: no hand") as refusal:
        dorsa.extract(tmp_path / "dark.png")
    assert str(pickle.loads(pickle.dumps(refusal.value))) == str(refusal.value)


def test_images_where_templates_belong_are_refused():
    with pytest.raises(dorsa.TemplateError, match="extract"):
        dorsa.score_matrix(["a.png"], ["b.png"])
