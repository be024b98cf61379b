import sqlite3
from contextlib import closing
from functools import cache

import pytest

import dorsa
from dorsa.datasets.synthetic import generate_hand


@pytest.fixture(autouse=True)
def no_key_from_outside(monkeypatch):
    monkeypatch.delenv("DORSA_KEY_FILE", raising=False)


@pytest.fixture(scope="session")
def shot():
    """The template of a generated hand: ``shot(person, number, side)``."""
    return cache(lambda person, number=0, hand="left": dorsa.extract(generate_hand(person, number, hand=hand)))


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "door"


@pytest.fixture
def empty(folder):
    with dorsa.Gallery(folder, create=True) as gallery:
        yield gallery


@pytest.fixture
def gallery(empty, shot):
    """Ana (person 1) with samples 1 and 2 of her left hand and 3 of her right; Bo (person 2) with 4, of his left."""
    empty.enroll("ana", shot(1, 0), shot(1, 1), hand="left")
    empty.enroll("ana", shot(1, 0, "right"), hand="right")
    empty.enroll("bo", shot(2), hand="left")
    return empty


@pytest.fixture
def stored(folder):
    """All the bytes in the gallery's folder."""
    return lambda: b"".join(path.read_bytes() for path in sorted(folder.iterdir()))


@pytest.fixture
def execute(folder):
    """Run SQL on the database, as somebody who has the file but not the key."""

    def run(statement, *parameters):
        with closing(sqlite3.connect(folder / "gallery.db", isolation_level=None)) as connection:
            return connection.execute(statement, parameters).fetchall()

    return run
