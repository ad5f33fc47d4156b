"""The page's figures, numbered in its order, and the ways from a finding to them."""

from collections.abc import Iterable

from cytotopics.report.explorers.spec import Explorer, Link
from cytotopics.report.figures import FigureSpec
from cytotopics.report.findings import KINDS
from cytotopics.report.run_data import Shown


class FigureIndex:
    """The further pages of a figure share its number."""

    def __init__(self, figures: Iterable[FigureSpec | Explorer]) -> None:
        self._explorers: dict[str, Link] = {}
        self._pictures: dict[str, Link] = {}
        self._showing: dict[Shown, Link] = {}
        number = 0
        for each in figures:
            if isinstance(each, Explorer):
                number += 1
                self._explorers[each.name] = Link(f"Figure {number}", each.name)
                continue
            number += each.page == 1
            link = self._pictures[each.name] = Link(
                f"Figure {number}", f"figure-{number}-{each.page}"
            )
            self._showing = dict.fromkeys(each.shows, link) | self._showing

    def link(self, figure: FigureSpec | Explorer) -> Link:
        return (self._explorers if isinstance(figure, Explorer) else self._pictures)[figure.name]

    def links(self, shown: Shown) -> list[Link]:
        """To the figure that is drawn of it, if any, and to the same in the explorer."""
        links = [self._showing[shown]] if shown in self._showing else []
        if (explorer := self._explorers.get("features")) and shown[0] in KINDS:
            wanted = dict(zip(("kind", "feature", "outcome"), shown, strict=True))
            links.append(Link("Explore" if links else explorer.text, explorer.to, wanted))
        return links
