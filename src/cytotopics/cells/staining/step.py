"""The step that finds markers without a signal in a tube, and leaves out unstained tubes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Self

import numpy as np
import pandas as pd

from cytotopics.cells.arrays import Singles
from cytotopics.cells.batches.correction import (
    SUMMARY_CELLS,
    MarkerQuantiles,
    summarise,
    summarise_ordered,
)
from cytotopics.cells.curves import quantile
from cytotopics.cells.intake import Intake
from cytotopics.cells.sample import Sample, Samples
from cytotopics.cells.staining.lineage_markers import is_lineage_marker
from cytotopics.cells.staining.peaks import EDGES, bin_shares, find_cuts
from cytotopics.cells.staining.signal import SignalScale, signal_scales
from cytotopics.cells.step import Bench, Step, this_run
from cytotopics.frozen import Float32, Frozen
from cytotopics.notices import notice
from cytotopics.store.stored import Stored
from cytotopics.wording.words import counted, series

UNSTAINED = "unstained: most of its markers have no signal"
TUBE_CELLS = 10_000
ABOVE = np.geomspace(1, 1e-4, 49)  # shares of a tube's cells
BRIGHTEST = 24  # the place of 1% among them
# How many times weaker than usual a stain may be, and yet alive.
DIMMEST_STAIN = 6  # where the well-stained tubes have no positive peak
DIMMEST_PEAK = 10  # where they have one, and so has this tube
DIMMEST_SMEAR = 3  # where this tube has lost it: background and spillover reach nearly so far
FEWEST_EXPECTED = 20  # cells
MOSTLY = 2 / 3


class Tails(Frozen):
    """By marker, the value that each of the shares `ABOVE` of a tube's cells reach.

    `peaks` are the middles of each marker's top peak, and -inf where it has only one. The
    `summary` of the same cells spares a study without batches another reading of its files.
    """

    cells: int
    values: Float32
    peaks: Float32
    summary: MarkerQuantiles

    def share_above(self, row: int, cut: float) -> float:
        return float(np.interp(cut, self.values[row], ABOVE, right=0))


class Stain(Frozen):
    """A live marker has about this `share` of the cells above the `cut`, or a peak above `dim`."""

    cut: float
    share: float
    everywhere: bool = False  # nearly every tube of the cohort has it
    dim: float | None = None

    @classmethod
    def fit(cls, tubes: Sequence[Tails], row: int, scale: SignalScale) -> Self:
        def weaker(value: float, times: float) -> float:
            return float(scale.value(np.arcsinh(np.sinh(scale.height(value)) / times)))

        tops = np.array([each.values[row, BRIGHTEST] for each in tubes])
        bright = np.quantile(tops, 0.75, method="lower")
        peaks = np.array([each.peaks[row] for each in tubes])[
            tops >= min(weaker(bright, 2), bright)
        ]
        usual = float(np.quantile(peaks, 0.5, method="lower"))
        dim = weaker(usual, DIMMEST_PEAK) if np.isfinite(usual) else None
        cut = weaker(bright, DIMMEST_STAIN if dim is None else DIMMEST_SMEAR)
        shares = np.array([each.share_above(row, cut) for each in tubes])
        stain = cls(cut=cut, share=np.median(shares[tops >= min(cut, bright)]), dim=dim)
        alive = np.mean([not stain.is_dead(each, row) for each in tubes])
        return stain.model_copy(update={"everywhere": bool(alive >= MOSTLY)})

    def is_dead(self, tails: Tails, row: int) -> bool:
        if self.dim is not None and tails.peaks[row] > self.dim:
            return False
        stray = min(max(self.share / 20, 0.001), 0.01)
        expected = self.share * tails.cells >= FEWEST_EXPECTED
        return bool(expected and tails.share_above(row, self.cut) < stray)


class CheckStains(Step):
    """`stains` is by channel."""

    name = "stains"
    version = 2
    stains: dict[str, Stain] = {}  # noqa: RUF012  (pydantic copies defaults)
    markers: tuple[str, ...] = this_run(())

    def admit(self, intake: Intake) -> Self:
        """All stained channels are checked, so that choosing among them redoes nothing here."""
        known = set(self.stains) & {*intake.clustered, *intake.wanted & intake.needed}
        markers = sorted(known) if intake.projecting else intake.panel.with_role("marker")
        return self.but(markers=tuple(markers))

    def fit(self, samples: Samples, bench: Bench) -> Self:
        if not self.markers:
            return self
        tubes, first = list(self.tails(samples, bench).values()), next(iter(samples.values()))
        cells = np.concatenate([each.values.T for each in tubes])
        scales = signal_scales(first.on(self.markers).scales(), cells)
        stains = {c: Stain.fit(tubes, row, scales[row]) for row, c in enumerate(self.markers)}
        return self.but(stains=stains)

    def apply(self, samples: Samples, bench: Bench) -> Samples:
        dead = {
            name: [c for i, c in enumerate(self.markers) if self.stains[c].is_dead(tails, i)]
            for name, tails in (self.tails(samples, bench).items() if self.markers else ())
        }
        unstained = [name for name, channels in dead.items() if self._is_blank(channels, bench)]
        if unstained:
            bench.out.notices.append(notice("unstained_tubes", samples=unstained))
            bench.columns["reason"].update(dict.fromkeys(unstained, UNSTAINED))
        rows = [
            (name, c) for name, channels in dead.items() if name not in unstained for c in channels
        ]
        if rows:
            bench.out.detail("dead_stains", pd.DataFrame(rows, columns=["sample", "channel"]))
        return {name: sample for name, sample in samples.items() if name not in unstained}

    def _is_blank(self, dead: list[str], bench: Bench) -> bool:
        """A resting tube may lack most markers too, but it keeps those of its lineages."""
        usual = [c for c in self.markers if self.stains[c].everywhere]
        lineage = [c in dead for c in usual if is_lineage_marker(bench.panel, c)]
        fewest = max(MOSTLY * len(usual), 2 if lineage else 3)
        return sum(c in dead for c in usual) >= fewest and 2 * sum(lineage) >= len(lineage)

    def tails(self, samples: Samples, bench: Bench) -> Mapping[str, Tails]:
        samples = {name: each.on(self.markers) for name, each in samples.items()}
        return dict(bench.each("checking stains", Tails, _measure, samples, TUBE_CELLS))

    def describe(self, results: Stored) -> Iterator[str]:
        if unstained := int((results.table("samples")["reason"] == UNSTAINED).sum()):
            yield f"We excluded {counted(unstained, 'unstained tube')}."
        if left_out := results.record["summary"].get("stains", {}).get("left_out"):
            markers = series(list(left_out.values()))
            yield f"{markers} had no signal in a whole batch, and played no part in clustering."


def _measure(sample: Sample, most: int) -> Tails:
    cells = (spaced := sample.spaced(most)).T.copy()
    cells.sort()
    all_used = len(spaced) <= SUMMARY_CELLS and np.isfinite(cells[:, [0, -1]]).all()
    summary = summarise_ordered(cells) if all_used else summarise(spaced)
    values = cells[:, np.rint((1 - ABOVE) * (cells.shape[1] - 1)).astype(int)]
    scales = signal_scales(sample.scales(), values.T)
    edges = np.array([scale.value(EDGES) for scale in scales])
    edges[:, 0] = -np.inf  # no height is lower than the first
    shares = np.array(list(map(bin_shares, cells, edges)))
    peaks = list(map(_top_peak, cells, scales, find_cuts(shares, cells.shape[1])))
    return Tails(cells=cells.shape[1], values=values, peaks=np.array(peaks), summary=summary)


def _top_peak(ordered: Singles, scale: SignalScale, cuts: list[float]) -> float:
    for cut in reversed(cuts):
        start, end = ordered.searchsorted(
            [float(scale.value(cut)), np.inf], "right"
        )  # gaps come last
        if (end - start) / len(ordered) >= ABOVE[BRIGHTEST]:
            return quantile(ordered[start:end], 0.5)
    return -np.inf
