"""Write a line of anyone's text on a picture."""

import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import distribution

from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]

_SYSTEM_FONTS = ("NotoSansCJK-Regular.ttc", "wqy-microhei.ttc", "Arial Unicode.ttf", "msyh.ttc")
"""For Chinese, Japanese and Korean, where Linux, macOS or Windows has one."""

_LONGEST = 200
"""Characters of a line that are looked at. No caption has room for more."""


def write(image: Image.Image, text: str, at: tuple[int, int], room: int, size: int, colour: Colour) -> None:
    """Write one line with its top left corner ``at``. Past ``room`` pixels it loses its start, as suits a path.

    A character that no font has is written as its escape, so that two names never look the same.
    """
    text = unicodedata.normalize("NFC", text[-_LONGEST:])
    font = next((font for font in _fonts(size) if all(_has(font, letter) for letter in text)), _bundled(size))
    text = "".join(letter if _has(font, letter) else ascii(letter)[1:-1] for letter in text)
    while len(text) > 1 and font.getlength(text) > room:
        text = "…" + text[2:]
    ImageDraw.Draw(image).text(at, text, colour, font)


@cache
def _bundled(size: int) -> ImageFont.FreeTypeFont:
    """DejaVu Sans, which Matplotlib installs: Latin, Greek, Cyrillic, Hebrew, Arabic and more."""
    path = distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf")
    return ImageFont.truetype(str(path), size)


def _fonts(size: int) -> Iterator[ImageFont.FreeTypeFont]:
    yield _bundled(size)
    for name in _SYSTEM_FONTS:
        with suppress(OSError):
            yield ImageFont.truetype(name, size)


def _has(font: ImageFont.FreeTypeFont, letter: str) -> bool:
    """Pillow cannot be asked: it draws the same box for each missing letter as for one that is no character."""
    return letter.isprintable() and (letter.isascii() or bytes(font.getmask(letter)) != bytes(font.getmask("\uffff")))
