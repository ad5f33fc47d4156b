"""Figures that have been planned but not yet drawn."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from cytotopics.report.figures.drawing import Drawing
from cytotopics.report.figures.sheet import Sheet
from cytotopics.report.run_data import Shown

Item = TypeVar("Item")

_LONGEST_SLUG = 40


@dataclass(frozen=True)
class FigureSpec:
    """What the page needs to know of a figure, and the way to draw it."""

    name: str  # unique in a run, and safe as the stem of a file name
    title: str
    caption: str  # plain text on how to read the figure, and what it leaves out
    drawer: Callable[[Sheet], None]
    patient: str | None = None  # whose figure it is, if it shows one patient
    page: int = 1  # from 2 on, it continues the figure before it
    shows: tuple[Shown, ...] = ()  # the findings on these link to it
    section: str = ""  # of the report; `plan_figures` fills it in

    def draw(self) -> Drawing:
        self.drawer(sheet := Sheet())
        return sheet.finish()


def paged(
    name: str,
    title: str,
    caption: str,
    drawer: Callable[[Sequence[Item], Sheet], None],
    items: Sequence[Item],
    most: int,
    shown: Callable[[Item], Shown] | None = None,
) -> Iterator[FigureSpec]:
    """As many figures as it takes to show `items`, at `most` to a figure."""
    pages = -(-len(items) // most)
    for page in range(pages):
        size = -(-len(items) // pages)
        own = items[page * size : (page + 1) * size]
        yield FigureSpec(
            f"{name}_page_{page + 1}" if page else name,
            f"{title} ({page + 1} of {pages})" if pages > 1 else title,
            "Continued from the figure above." if page else caption,
            partial(drawer, own),
            page=page + 1,
            shows=tuple(map(shown, own)) if shown else (),
        )


def slug(name: str) -> str:
    """The letters and digits of a user's name for something, as part of a figure's name."""
    return re.sub(r"[\W_]+", "_", name.lower())[:_LONGEST_SLUG].strip("_") or "x"
