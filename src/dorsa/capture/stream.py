"""Frames from a camera, a video file, or MJPEG in a file or a pipe."""

import logging
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, TypeAlias

import cv2
import numpy as np

from dorsa.capture.mjpeg import split_jpegs
from dorsa.capture.pacing import FRAME_RATE, Frame, live, recorded, timed
from dorsa.capture.reading import MAX_PIXELS, ImageSource, read_image
from dorsa.errors import ImageError

FrameSource: TypeAlias = int | str | os.PathLike[str] | Iterable[ImageSource]

_CHUNK = 2**18
"""Bytes asked for at a time. A pipe gives what it has."""

_TEXT_AS_VIDEO = int.from_bytes(b"ansi", "little")
"""The codec by which FFmpeg would play a text file."""

_PIPE_PATIENCE = 2.0
"""Seconds for which a recording in a pipe may be held back before it loses frames."""


def read_frames(source: FrameSource) -> Iterator[Frame]:
    """The frames of a camera (its number or device), a file, a named pipe, standard input ("-") or any iterable.

    Each image is grey ``uint8``. A damaged frame counts as one that never came. Only local sources are opened.

    Raises:
        ImageError: The source cannot be opened, held no readable frame, or is a camera that stopped.
    """
    if not isinstance(source, int | str | os.PathLike):
        return _decoded(timed(source), "the frames")
    name = str(source) if isinstance(source, int) else os.fspath(source)
    if isinstance(source, int) or (isinstance(source, str) and source.isdecimal() and len(source) < 5):
        return _decoded(_camera(int(source), f"camera {name}"), f"camera {name}")
    if source == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise ImageError("cannot read standard input: pipe MJPEG into it, or name a camera or a file")
        # Unbuffered: a thread that waits in a buffered read would hold its lock when Python exits.
        return _decoded(_mjpeg(os.fdopen(os.dup(sys.stdin.fileno()), "rb", 0), "standard input"), "standard input")
    if "://" in name:
        raise ImageError(f"cannot read {name.partition('://')[0]}://…: pipe a network camera's MJPEG to standard input")
    try:
        return _decoded(_local(Path(source), name), name)
    except OSError as error:
        raise ImageError(f"cannot read {name}: {error.strerror}") from None


def _local(path: Path, name: str) -> Iterator[Frame]:
    if path.is_char_device():
        return _camera(os.fspath(path.resolve()), name)
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(64).lstrip()
        if not start.startswith((b"\xff\xd8", b"--")):  # a JPEG image, or the boundary of a multipart stream
            # FFmpeg would take the start of a relative path, as in "concat:a|b", for a protocol.
            return _video(path.absolute(), name)
    return _mjpeg(path.open("rb", 0), name)


def _mjpeg(file: IO[bytes], name: str) -> Iterator[Frame]:
    def images() -> Iterator[bytes]:
        with file:
            yield from split_jpegs(iter(partial(file.read, _CHUNK), b""), name)

    return recorded(images()) if stat.S_ISREG(os.fstat(file.fileno()).st_mode) else live(images(), _PIPE_PATIENCE)


def _video(path: Path, name: str) -> Iterator[Frame]:
    if any("\ud800" <= letter <= "\udfff" for letter in str(path)):  # OpenCV would crash
        raise ImageError(f"cannot read {name}: a video's path must be valid UTF-8")
    video = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG)
    if not video.isOpened() or video.get(cv2.CAP_PROP_FOURCC) == _TEXT_AS_VIDEO:
        raise ImageError(f"cannot read {name}: it is damaged, or neither a video nor MJPEG")
    if video.get(cv2.CAP_PROP_FRAME_WIDTH) * video.get(cv2.CAP_PROP_FRAME_HEIGHT) > MAX_PIXELS:
        raise ImageError(f"cannot read {name}: its frames have more than the limit of {MAX_PIXELS:,} pixels")
    rate = video.get(cv2.CAP_PROP_FPS)
    return recorded(_grabbed(video), rate if 0.1 <= rate < 500 else FRAME_RATE)


def _camera(device: int | str, name: str) -> Iterator[Frame]:
    camera = cv2.VideoCapture(device, cv2.CAP_V4L2 if sys.platform == "linux" else cv2.CAP_ANY)
    if not camera.isOpened():
        raise ImageError(f"cannot open {name}: there is no such camera, it is in use, or this user may not read it")

    def images() -> Iterator[np.ndarray]:
        yield from _grabbed(camera)
        raise ImageError(f"{name} stopped sending frames")

    return live(images())


def _grabbed(video: cv2.VideoCapture) -> Iterator[np.ndarray]:
    try:
        while (frame := video.read()[1]) is not None:
            yield frame
    finally:
        video.release()


def _decoded(frames: Iterator[Frame], name: str) -> Iterator[Frame]:
    any_read = any_damaged = False
    for frame in frames:
        image = None
        try:
            if frame.image is not None:
                image, any_read = read_image(frame.image), True
        except ImageError as error:
            if not any_damaged:
                logging.getLogger("dorsa").warning("skipping damaged frames, from frame %d: %s", frame.number, error)
            any_damaged = True
        yield frame._replace(image=image)
    if not any_read:
        raise ImageError(f"cannot read {name}: it ended without one whole frame")
