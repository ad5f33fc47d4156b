"""Which of a panel's channels holds each marker of a table of types."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from cytotopics.cells.panel.labels import read_label
from cytotopics.cells.types.phenotype import SIDE_SCATTER, marker_key


@dataclass(frozen=True)
class Columns:
    """The markers' `labels`, each with its `antigens`: several in a dump channel.

    Side scatter, if there is any, is the column after them.
    """

    labels: tuple[str, ...]
    antigens: tuple[tuple[str, ...], ...]
    has_scatter: bool

    @classmethod
    def of(cls, labels: Sequence[str], has_scatter: bool) -> "Columns":
        """An antigen on two channels is two different stains, and neither is read as the usual."""
        named = [read_label(label).antigens or (marker_key(label),) for label in labels]
        counts = Counter(named)
        antigens = [
            each
            if counts[each] == 1
            else (marker_key(f"{label} "),)[: bool(read_label(label).rest)]
            for label, each in zip(labels, named, strict=True)
        ]
        return cls(tuple(labels), tuple(antigens), has_scatter)

    def only(self, markers: Collection[str]) -> list[int]:
        """The columns that hold any of these."""
        return [at for at, each in enumerate(self.antigens) if set(each) & set(markers)]

    def taking(self, columns: Sequence[int]) -> "Columns":
        labels = tuple(self.labels[at] for at in columns)
        return Columns(labels, tuple(self.antigens[at] for at in columns), self.has_scatter)

    def without(self, columns: Collection[int]) -> "Columns":
        """The same columns, with nothing read from these."""
        antigens = (() if at in columns else each for at, each in enumerate(self.antigens))
        return Columns(self.labels, tuple(antigens), self.has_scatter)

    @cached_property
    def markers(self) -> dict[str, int]:
        """Each marker's column: its own, or else one that it shares."""
        widest_first = sorted(enumerate(self.antigens), key=lambda each: -len(each[1]))
        found = {marker: at for at, markers in widest_first for marker in markers}
        return found | ({SIDE_SCATTER: len(self.labels)} if self.has_scatter else {})

    def has_alone(self, marker: str) -> bool:
        return (marker,) in self.antigens or (marker == SIDE_SCATTER and self.has_scatter)
