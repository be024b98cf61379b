"""Find a method by its name, or load a trained one from its file."""

import os
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any, TypeAlias

from dorsa.errors import MethodError
from dorsa.methods.options import configured
from dorsa.methods.protocol import Method

MethodSource: TypeAlias = str | os.PathLike[str] | Method

DEFAULT_METHOD = "consensus"

_HOMES = {
    "consensus": ("consensus", "Consensus"),
    "multisource": ("multisource", "Multisource"),
    "pca": ("subspace", "Pca"),
    "lda": ("subspace", "Lda"),
    "ogm-pca": ("subspace", "OgmPca"),
    "ogm-lda": ("subspace", "OgmLda"),
}
"""The package and class of each method. A package is imported on first use."""

METHOD_NAMES = tuple(_HOMES)


def load_method(source: MethodSource = DEFAULT_METHOD, /, **options: object) -> Method:
    """The method of that name, or the trained one in that ``.npz`` file; a method is returned as it is.

    Options may be text, and nested ones have dotted names: ``load_method("multisource", **{"hessian.count": 700})``.
    A method with changed options gives raw scores, and refuses to decide: its false-match rate is unknown.

    Raises:
        MethodError: The name, an option or the file is unknown or unusable.
    """
    if isinstance(source, str) and source in _HOMES:
        if not options:
            return _built(source)
        return _built(source, configured(_built(source).options, options))
    if isinstance(source, str) and not source.lower().endswith(".npz"):
        raise MethodError(f"no method is called {source!r}: choose from {', '.join(_HOMES)}, or a model's .npz file")
    if options:
        raise MethodError(f"the options of a trained or loaded method are fixed: cannot set {', '.join(options)}")
    if not isinstance(source, str | os.PathLike):
        return source
    try:
        status = Path(source).stat()
    except (OSError, ValueError) as error:
        raise MethodError(f"cannot read the model {source}: {getattr(error, 'strerror', error)}") from None
    return _trained(Path(source), (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns))


@lru_cache(maxsize=64)
def _built(name: str, *options: Any) -> Method:
    package, kind = _HOMES[name]
    return getattr(import_module(f"dorsa.methods.{package}"), kind)(*options)


@lru_cache(maxsize=4)
def _trained(path: Path, identity: tuple[int, ...]) -> Method:
    """``identity`` only keys the cache, so that a file that was written again is read again."""
    return import_module("dorsa.methods.subspace").load_model(path)
