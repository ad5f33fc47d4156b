"""The broad type of each of many small groups of cells, from all its markers together."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from cytotopics.cells.arrays import Doubles, Flags, Indices
from cytotopics.cells.cleanup.peaks import peaks_of
from cytotopics.cells.types.columns import Columns
from cytotopics.cells.types.contrast import Contrast
from cytotopics.cells.types.phenotype import SIDE_SCATTER, Sign
from cytotopics.cells.types.type_table import Look, first_option, readable
from cytotopics.cells.types.typer import FEWEST_FOR_SCATTER, LYMPHOCYTES, usual_scatter

# A marker's strength is 0 at its negative cells and 1 at its positive ones. By level: where a
# strength starts to go against it, where it does so wholly, and where it is evidence for it.
STRENGTHS = {
    "+": (0.45, 0.1, 0.4),
    "hi": (0.85, 0.5, 0.7),
    "-": (0.25, 0.85, 0.4),
    "lo": (0.7, 1.0, 0.8),
}
# Side scatter, as the log of its ratio to the lymphocytes'.
SCATTERS = {"lo": (-np.inf, 0.45), "mid": (0.5, 1.4), "hi": (1.3, np.inf)}
BEYOND_MONOCYTES = 2.0
ABOVE_NEUTROPHILS = 0.15
GLOW = 0.7  # how background grows with that log: large cells fluoresce, and bind antibodies

SOFT = 0.35
WORST, MOST_AGAINST = 0.75, 1.6  # that one marker, and that all, may go against a type
FAR_OFF = 1.0  # in side scatter: such a cell is no lymphocyte, whatever it has bound
INFERENCE = 0.05
TIE = 0.2
COMMON = 0.1  # of all cells; a rarer type's background might be that of doublets
FALSE_GAIN = 0.2  # of all cells


@dataclass(frozen=True)
class Groups:
    """Median `heights` (groups, columns) and log `scatter`, and the scatter's landmarks.

    `backgrounds` has each type's usual strength in every column, once its cells are known.
    """

    heights: Doubles
    scatter: Doubles
    contrasts: Sequence[Contrast]
    lymphocytes: float | None = None
    granular: float = SCATTERS["mid"][1]  # the ratio from which scatter alone shows a granulocyte
    neutrophils: float | None = None
    backgrounds: Mapping[str, Doubles] = field(default_factory=dict)

    def strength(self, column: int) -> Doubles:
        contrast = self.contrasts[column]
        top = max(contrast.positive, contrast.least_positive)
        glow = 0 if self.lymphocytes is None else GLOW * (self.scatter - self.lymphocytes)
        bottom = contrast.negative + np.clip(glow, 0, (top - contrast.negative) / 2)
        return (self.heights[:, column] - bottom) / (top - bottom)

    def off_scatter(self, level: str) -> Doubles:
        """How far each group lies outside that level."""
        assert self.lymphocytes is not None
        low, high = SCATTERS.get(level, SCATTERS["hi"])
        if level != "lo":
            low, high = (low, self.granular) if level == "mid" else (min(low, self.granular), high)
        if level == "top" and self.neutrophils is not None:
            low = self.neutrophils - self.lymphocytes + ABOVE_NEUTROPHILS
        ratio = self.scatter - self.lymphocytes
        return np.maximum(np.maximum(low - ratio, ratio - high), 0)

    def against(self, name: str, column: int, level: str) -> Doubles:
        start, end, _ = STRENGTHS[level]
        if level == "-" and name in self.backgrounds:
            own = max(self.backgrounds[name][column] - start, 0)
            start, end = start + own, end + own
        doubt = 1 if self.contrasts[column].has_positives else 0.5  # the stain may have failed
        return doubt * np.clip((self.strength(column) - start) / (end - start), 0, 1)

    def show(self, signs: Sequence[Sign], columns: Columns) -> Flags:
        """Which groups are evidence of all these signs."""
        return np.all([self._shows(columns.markers[m], m, level) for m, level in signs], axis=0)

    def _shows(self, column: int, marker: str, level: str) -> Flags:
        """A marker that no cell is positive for is evidence of nothing."""
        if marker == SIDE_SCATTER:
            is_tail = (self.off_scatter("mid") == 0) & (level in ("hi", "top"))
            return (self.off_scatter(level) == 0) & ~is_tail
        if level == "±" or not self.contrasts[column].has_positives:
            return np.full(len(self.heights), level == "±")
        strength, least = self.strength(column), STRENGTHS[level][2]
        if level in ("-", "lo"):
            return strength <= least
        return (strength >= least) & (self.heights[:, column] > self.contrasts[column].edge)

    def markers(self, columns: Columns) -> dict[str, int]:
        """Those that can be read: side scatter only once the lymphocytes' is known."""
        known = self.lymphocytes is not None
        return {m: at for m, at in columns.markers.items() if known or m != SIDE_SCATTER}


def expectations(look: Look, columns: Columns) -> Iterator[tuple[int, str, float]]:
    """Each column that bears on the look, with the level it should have and its weight.

    A channel of several antibodies is positive if any should be, and negative if all should.
    """
    said = {marker: {"-": weight} for marker, weight in look.absent.items()}
    for term in look.usual:
        if (sign := first_option(term, columns.markers)) and sign.level != "±":
            said.setdefault(sign.marker, {}).setdefault(sign.level, SOFT if term.soft else 1.0)
    for column, markers in enumerate(columns.antigens):
        known = [each for marker in markers for each in said.get(marker, {}).items()]
        if len(markers) == 1:
            yield from ((column, *each) for each in known)
        elif positive := [weight for level, weight in known if level in ("+", "hi")]:
            yield column, "+", max(positive)
        elif known and all(marker in said for marker in markers):
            yield column, *max(known, key=lambda each: each[1])


def evidence_of(look: Look, markers: Mapping[str, int]) -> list[list[Sign]]:
    """The alternatives that can be read from these markers."""
    return list(filter(None, (readable(each, markers) for each in look.evidence)))


def is_inferred(look: Look, columns: Columns) -> bool:
    return not any(map(columns.has_alone, look.known_by))


def with_landmarks(
    groups: Groups, looks: Sequence[Look], columns: Columns, homes: Indices, scatter: Doubles
) -> Groups:
    """Find the lymphocytes by their markers, and with them the neutrophils. `homes` is by cell."""

    def scatter_of(names: Sequence[str]) -> Doubles:
        wanted = [at for at, look in enumerate(looks) if look.name in names]
        costs = _costs(groups, looks, columns)
        return scatter[(np.isin(costs.argmin(axis=1), wanted) & (costs.min(axis=1) < 0.5))[homes]]

    if len(found := scatter_of(LYMPHOCYTES)) >= FEWEST_FOR_SCATTER:
        lymphocytes = usual_scatter(found)
        groups = replace(groups, lymphocytes=lymphocytes, granular=_granular(scatter - lymphocytes))
        if len(found := scatter_of(["neutrophil"])) >= FEWEST_FOR_SCATTER:
            groups = replace(groups, neutrophils=float(np.median(found)))
    return groups


def _granular(ratios: Doubles) -> float:
    """The valley below the granulocytes. Without their peak, high scatter is monocytes' tail."""
    (low, high), peaks = SCATTERS["mid"], peaks_of(ratios, 0.08)
    starts = (peak.start for peak in peaks if peak.at > high and peak.share >= 0.003)
    return float(np.clip(next(starts, np.inf), (low + high) / 2 + 0.2, BEYOND_MONOCYTES))


def with_backgrounds(
    groups: Groups, looks: Sequence[Look], columns: Columns, sizes: Indices
) -> Groups:
    """Spillover from a type's bright markers raises its others, which then say less against it."""
    best, found = best_looks(groups, looks, columns), {}
    strengths = np.transpose([groups.strength(at) for at in range(len(columns.labels))])
    for name in {looks[at].name for at in best if at >= 0}:
        own = np.isin(best, [at for at, look in enumerate(looks) if look.name == name])
        if (cells := sizes[own]).sum() >= COMMON * sizes.sum():
            found[name] = np.quantile(strengths[own], 0.5, 0, weights=cells, method="inverted_cdf")
    return replace(groups, backgrounds=found)


def false_positives(
    groups: Groups, looks: Sequence[Look], columns: Columns, sizes: Indices
) -> list[int]:
    """Columns that are positive on all cells, though other markers show types that lack them."""

    def typed(read: Columns) -> float:
        known = [look for look in looks if not is_inferred(look, read)]
        return np.isfinite(_costs(groups, known, read)).any(axis=1) @ sizes / sizes.sum()

    everywhere = [at for at, each in enumerate(groups.contrasts) if not each.has_negatives]
    return [at for at in everywhere if typed(columns.without([at])) > typed(columns) + FALSE_GAIN]


def best_looks(groups: Groups, looks: Sequence[Look], columns: Columns) -> Indices:
    """Each group's look, or -1 if none fits, or a dump channel leaves several that do."""
    costs = _costs(groups, looks, columns)
    best = np.where(np.isfinite(costs.min(axis=1)), costs.argmin(axis=1), -1)
    close = costs < costs.min(axis=1, keepdims=True) + TIE
    for markers in (each for each in columns.antigens if len(each) > 1):
        dumped = {
            x.name for x in looks if set(x.known_by) & set(markers) and is_inferred(x, columns)
        }
        rivals = [close[:, [x.name == name for x in looks]].any(axis=1) for name in dumped]
        best[np.sum(rivals, axis=0) > 1] = -1
    return best


def _costs(groups: Groups, looks: Sequence[Look], columns: Columns) -> Doubles:
    """(groups, looks): how much goes against each. It is infinite for one that is ruled out."""
    markers = groups.markers(columns)
    costs = np.full((len(groups.heights), len(looks)), np.inf)
    for at, look in enumerate(looks):
        if not (evidence := evidence_of(look, markers)):
            continue
        fits = np.any([groups.show(signs, columns) for signs in evidence], axis=0)
        against = [w * groups.against(look.name, c, x) for c, x, w in expectations(look, columns)]
        against.append(np.zeros(len(fits)))
        fits &= np.max(against, axis=0) < WORST
        for term in look.usual:
            if (sign := first_option(term, markers)) and sign.marker == SIDE_SCATTER:
                against.append(off := groups.off_scatter(sign.level))
                fits &= (off < FAR_OFF) | (sign.level != "lo")
        total = np.sum(against, axis=0)
        lead = -MOST_AGAINST if look.own else INFERENCE * is_inferred(look, columns)
        costs[:, at] = np.where(fits & (total < MOST_AGAINST), total + lead + at * 1e-3, np.inf)
    return costs
