"""The page's figures, numbered in its order, and the ways from a finding to them."""

from collections.abc import Iterable

from cytotopics.report.explorers.spec import Explorer, Link
from cytotopics.report.figures import FigureSpec
from cytotopics.report.findings import KINDS
from cytotopics.report.run_data import Shown


def anchor(figure: FigureSpec | Explorer) -> str:
    return figure.name if isinstance(figure, Explorer) else f"figure-{figure.name}"


class FigureIndex:
    """The further pages of a figure share its number."""

    def __init__(self, figures: Iterable[FigureSpec | Explorer]) -> None:
        self._numbers: dict[str, int] = {}
        self._drawn: dict[Shown, FigureSpec] = {}
        number = 0
        for each in figures:
            number += isinstance(each, Explorer) or each.page == 1
            self._numbers[anchor(each)] = number
            if isinstance(each, FigureSpec):
                self._drawn = dict.fromkeys(each.shows, each) | self._drawn

    def label(self, figure: FigureSpec | Explorer) -> str:
        return f"Figure {self._numbers[anchor(figure)]}"

    def link(self, figure: FigureSpec | Explorer) -> Link:
        return Link(self.label(figure), anchor(figure))

    def links(self, shown: Shown) -> list[Link]:
        """To the figure that is drawn of it, if any, and to the same in the explorer."""
        links = [self.link(self._drawn[shown])] if shown in self._drawn else []
        if "features" in self._numbers and shown[0] in KINDS:
            wanted = dict(zip(("kind", "feature", "outcome"), shown, strict=True))
            text = "Explore" if links else f"Show in Figure {self._numbers['features']}"
            links.append(Link(text, "features", wanted))
        return links
