"""Files that hold biometric data: the cache of templates and scores, and the report."""

import hashlib
import os
import tempfile
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path

_WARNING = "# These files are biometric data. Delete this folder when the evaluation is done.\n*\n"


def write_privately(path: Path, content: bytes) -> None:
    """Whole or not at all, and readable by its owner alone."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".draft-")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)


def digest(*parts: bytes) -> bytes:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).digest()


class Cache:
    """Results by the digest of all that they depend on, so that an interrupted run resumes. With no folder, none."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder
        if folder:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            folder.chmod(0o700)
            if not (folder / ".gitignore").exists():
                write_privately(folder / ".gitignore", _WARNING.encode())

    def get(self, key: bytes, compute: Callable[[], bytes]) -> bytes:
        """What is stored under the key; if that is missing or damaged, what ``compute`` gives."""
        if self.folder is None:
            return compute()
        path = self.folder / digest(_code_digest(), key).hex()[:32]
        stored = path.read_bytes() if path.exists() else b""
        if stored[:4] == _checksum(stored[4:]):
            return stored[4:]
        content = compute()
        write_privately(path, _checksum(content) + content)
        return content


@cache
def _code_digest() -> bytes:
    """Of the code and weights that make templates and scores, so that no upgrade or edit meets stale ones."""
    package = Path(__file__).parents[1]
    files = [
        path for part in ("capture", "evaluation", "features", "methods") for path in (package / part).rglob("*.*")
    ]
    return digest(*(path.read_bytes() for path in sorted(files) if "__pycache__" not in path.parts))


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)
