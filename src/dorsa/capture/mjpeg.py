"""Cut a stream of bytes into its JPEG images."""

import re
from collections.abc import Iterable, Iterator

from dorsa.errors import ImageError

MAX_FRAME_BYTES = 32 * 2**20
"""Bytes within which the next whole image must end. A 4K frame takes about 2 MB."""

_START = b"\xff\xd8\xff"

_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd8-\xfe]")
"""Any marker but a restart. In compressed data, 0xFF is otherwise followed by 0x00 (ITU-T T.81, B.1.1)."""


def split_jpegs(chunks: Iterable[bytes], name: str) -> Iterator[bytes]:
    """Each whole image, as soon as its last byte has come. Anything between images, such as HTTP headers, is skipped.

    Segments are stepped over by their length, so the end of a thumbnail is not taken for the end of its image.

    Raises:
        ImageError: Too many bytes came without a whole image.
    """
    buffer = bytearray()
    start, position = -1, 0  # where the current image begins, if one has; where to read on
    for chunk in chunks:
        buffer += chunk
        while True:
            if start < 0:
                if (start := buffer.find(_START, position)) < 0:
                    position = max(position, len(buffer) - len(_START))
                    break
                position = start + 2
            if (marker := _MARKER.search(buffer, position)) is None:
                position = max(position, len(buffer) - 1)
                break
            position, kind = marker.start(), buffer[marker.start() + 1]
            if kind == 0xD9:
                yield bytes(buffer[start : position + 2])
                del buffer[: position + 2]
                start, position = -1, 0
            elif kind == 0xD8:  # the image was cut off, and the next begins
                start = -1
            elif position + 4 <= len(buffer):
                position += 2 + int.from_bytes(buffer[position + 2 : position + 4])
            else:
                break
        if len(buffer) > MAX_FRAME_BYTES:
            raise ImageError(f"cannot read {name}: no whole JPEG image in {MAX_FRAME_BYTES // 2**20} MB; is it MJPEG?")
