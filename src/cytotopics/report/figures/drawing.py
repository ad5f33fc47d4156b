"""A finished sheet."""

from typing import NamedTuple

from cytotopics.report.figures.marks import Box, Mark, Paths
from cytotopics.report.figures.panel import Panel


class Drawing(NamedTuple):
    """Its files depend on nothing else, but for the code and the fonts."""

    inches: tuple[float, float]
    marks: list[Mark]
    panels: list[Panel]
    holds: str  # its panels, axes and colours, in words

    @property
    def effort(self) -> float:
        """Roughly how long its files take: in inches of sheet, and points of lines."""
        return (
            self.inches[1] + sum(len(x.points) for x in self.marks if isinstance(x, Paths)) / 5000
        )

    def layers(self) -> list[tuple[Mark, Box | None]]:
        """Every mark in inches, from the bottom one up, with the box that clips it."""
        own = [(mark, None) for mark in sorted(self.marks, key=lambda mark: mark.z)]
        return [*(each for panel in self.panels for each in panel.on_sheet()), *own]
