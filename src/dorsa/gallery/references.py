"""The templates to search, kept in memory and in step with the database."""

import threading
from collections.abc import Iterable

import numpy as np

from dorsa.gallery.rows import Rows, Subject
from dorsa.scoring.fusion import LEFT, RIGHT, UNKNOWN

_SIDES = {"left": LEFT, "right": RIGHT, None: UNKNOWN}


class References:
    """The samples that can match, as fusion takes them. It never changes, so a search needs no lock."""

    def __init__(self, subjects: Iterable[Subject], kind: str) -> None:
        held = [(subject.name, usable.values()) for subject in subjects if (usable := subject.usable(kind))]
        self.names = [name for name, _ in held]
        self.features = [record.features for _, records in held for record in records]
        self.subjects = np.repeat(np.arange(len(held)), np.array([len(records) for _, records in held], int))
        self.sides = np.array([_SIDES[record.hand] for _, records in held for record in records], int)


class Mirror:
    """Everybody's references. After the first time it reads only the subjects that changed, in any process."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._subjects: dict[int, Subject] = {}
        self._seen: int | None = None
        self._references = References((), "")

    def current(self, rows: Rows, kind: str) -> References:
        """Call it before the transaction writes anything, since that may yet be rolled back."""
        latest = rows.last_change()
        with self._lock:
            if self._seen is None or latest > self._seen:
                for number in rows.changed_after(self._seen) if self._seen is not None else ():
                    self._subjects.pop(number, None)
                self._subjects.update((subject.number, subject) for subject in rows.subjects(self._seen))
                self._references, self._seen = References(self._subjects.values(), kind), latest
            return self._references
