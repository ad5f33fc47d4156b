"""Measuring, shortening and spelling what is written on a figure. Lengths are in inches."""

import textwrap
from collections.abc import Iterable

import numpy as np

from cytotopics.report.figures.fonts import ems
from cytotopics.report.figures.style import BODY
from cytotopics.wording.words import stated


def width_of(text: str, size: float = BODY) -> float:
    """The width of the longest line."""
    return max(sum(map(ems, line)) for line in text.split("\n")) * size / 72


def widest(texts: Iterable[str], size: float = BODY) -> float:
    return max((width_of(text, size) for text in texts), default=0.0)


def line_height(size: float = BODY) -> float:
    return 1.25 * size / 72


def tallest(texts: Iterable[str], size: float = BODY) -> float:
    return max((text.count("\n") + 1 for text in texts), default=0) * line_height(size)


def fit(text: str, width: float, size: float = BODY, lines: int = 1) -> str:
    """`text` within `width`: wrapped if `lines` allows, and otherwise cut in the middle.

    The middle goes because names that share a start usually differ at the end.
    """
    text = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    if width_of(text, size) <= width:
        return text
    most = int(width * 72 / size * 4)
    for characters in range(min(len(text), most), 0, -1):
        wrapped = textwrap.wrap(text, characters)
        if len(wrapped) > lines:
            break
        if widest(wrapped, size) <= width:
            return "\n".join(wrapped)
    for kept in range(min(len(text) - 1, most), 1, -1):
        start, end = text[: (kept + 1) // 2], text[-(kept // 2) :]
        if lines > 1 and widest([f"{start}…", end], size) <= width:
            return f"{start}…\n{end}"
        if width_of(f"{start}…{end}", size) <= width:
            return f"{start}…{end}"
    return "…"


def number(value: float, _position: int | None = None) -> str:
    """A number on an axis: 0.25, 1,500, 20k, 3M."""
    for unit, start, suffix in ((1e6, 1e6, "M"), (1e3, 1e4, "k")):
        if abs(value) >= start:
            return number(value / unit) + suffix
    return f"{round(value, 10) + 0:,.6g}".replace("-", "−")


def q_text(q: float) -> str:
    """Figures give the q of the primary test, as the findings rest on it."""
    return "not tested" if np.isnan(q) else stated("q", q).replace("\xa0", " ")
