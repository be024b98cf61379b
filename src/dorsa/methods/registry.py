"""Find a method by its name."""

import os
from functools import cache
from typing import TypeAlias

from dorsa.errors import MethodError
from dorsa.methods.protocol import Method

MethodSource: TypeAlias = str | os.PathLike[str] | Method

DEFAULT_METHOD = "consensus"


def load_method(source: MethodSource = DEFAULT_METHOD) -> Method:
    """The method of that name; a method is returned as it is."""
    return _named(os.fspath(source)) if isinstance(source, str | os.PathLike) else source


@cache
def _named(name: str) -> Method:
    if name == "consensus":
        from dorsa.methods.consensus import Consensus

        return Consensus()
    raise MethodError(f"no method is called {name!r}")
