"""The figures' typeface: how wide it runs, where its lines stand, and how it looks."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

import numpy as np
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.ft2font import FT2Font, LoadFlags

from cytotopics.report.figures.marks import Label

_CJK_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "WenQuanYi Zen Hei", "Arial Unicode MS"),
    *("Hiragino Sans", "Microsoft YaHei", "Yu Gothic", "Malgun Gothic"),
)
_INSTALLED = set(fontManager.get_font_names())
FAMILIES = ("DejaVu Sans", *(name for name in _CJK_FONTS if name in _INSTALLED))
_ASCENT, _LEADING = 0.76, 1.2  # in ems
_SHARES = {"left": 0, "top": 0, "center": 0.5, "right": 1, "bottom": 1}


@contextmanager
def missing_glyphs_allowed() -> Iterator[None]:
    """An SVG keeps such characters as text, for the fonts of whoever opens it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        warnings.filterwarnings("ignore", "Matplotlib currently does not support .* natively")
        yield


@cache
def _files(bold: bool) -> list[str]:
    look: dict[str, Any] = {"style": "normal", "variant": "normal", "stretch": "normal"}
    look["weight"] = "bold" if bold else "normal"
    return [findfont(FontProperties(family=[name], **look)) for name in FAMILIES]


def _set(text: str, pixels: float, bold: bool = False) -> FT2Font:
    """This thread's font, with `text` laid out in it."""
    font = get_font(_files(bold))
    font.clear()
    font.set_size(pixels, 72)
    with missing_glyphs_allowed():
        font.set_text(text, 0.0, flags=LoadFlags.NO_HINTING)
    return font


@cache
def ems(character: str) -> float:
    between, bars = (_set(text, 100).get_width_height()[0] for text in (f"|{character}|", "||"))
    return (between - bars) / 6400


def baselines(label: Label) -> list[tuple[str, float]]:
    """Each line that has text, and how many points below the label's place it stands."""
    lines = label.text.split("\n")
    pitch = _LEADING if lines[1:] else 1
    first = _ASCENT + (pitch - 1) / 2 - _SHARES[label.va] * pitch * len(lines)
    return [(line, (first + row * pitch) * label.size) for row, line in enumerate(lines) if line]


@lru_cache(4096)
def printed(line: str, pixels: float, bold: bool, ha: str) -> tuple[np.ndarray, float, float]:
    """How much ink each pixel gets, and the top left corner from the line's place."""
    font = _set(line, pixels, bold)
    font.draw_glyphs_to_bitmap(antialiased=True)
    (width, height), bearing = font.get_width_height(), font.get_bitmap_offset()[0]
    left, top = bearing - _SHARES[ha] * width, font.get_descent() - height
    return np.array(font.get_image()), left / 64, top / 64 - 1
