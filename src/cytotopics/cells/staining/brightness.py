"""The step that aligns the peaks of lineage markers between samples, for the clustering alone."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from cytotopics.cells.arrays import Doubles
from cytotopics.cells.intake import Intake
from cytotopics.cells.sample import Sample, Samples
from cytotopics.cells.staining.gains import NO_GAINS, UsualStaining
from cytotopics.cells.staining.lineage_markers import is_lineage_marker
from cytotopics.cells.staining.signal import SignalScale, signal_scales
from cytotopics.cells.staining.tube import Tube
from cytotopics.cells.staining.warp import Warp
from cytotopics.cells.step import Bench, Step, this_run
from cytotopics.frozen import Float64, Frozen
from cytotopics.store.stored import Stored
from cytotopics.wording.words import series

FIT_SAMPLES = 40
FIT_CELLS = 120_000
TUBE_CELLS = 10_000
NODES = np.linspace(-0.5, 1.25, 449)  # where 0 is no signal, and 1 a very strong one


class Gains(Frozen):
    values: Float64  # as `UsualStaining.gains`


class Reference(Frozen):
    """`scales` has one for each clustering marker."""

    scales: tuple[SignalScale, ...]
    usual: UsualStaining

    @property
    def columns(self) -> list[int]:
        return [each.column for each in self.usual.markers]

    def warps(self, gains: Doubles) -> list[Warp]:
        """One for each tube, of `gains` that are tubes x markers x 2."""
        nodes, offsets = [], np.empty((*gains.shape[:2], len(NODES)), np.float32)
        for i, marker in enumerate(self.usual.markers):
            scale, own = self.scales[marker.column], np.nan_to_num(gains[:, i]).T[..., None]
            nodes.append(scale.value(0) + NODES * (scale.value(12) - scale.value(0)))
            moved = marker.moved(heights := scale.height(nodes[-1]), own, NO_GAINS[:, None, None])
            offsets[:, i] = scale.value(moved) - scale.value(heights)
        columns, (low, second) = np.array(self.columns), np.array(nodes).T[:2]
        return [Warp(columns=columns, low=low, step=second - low, offsets=x) for x in offsets]


class AlignPeaks(Step):
    """There is no `reference` if nothing is aligned. `lineage` are the channels that may be."""

    name = "brightness"
    stage = "cluster"
    version = 2
    reference: Reference | None = None
    lineage: tuple[str, ...] = this_run(())

    @classmethod
    def choose(cls, intake: Intake) -> Self:
        chosen = intake.clustered if intake.settings.align_peaks else ()
        return cls(lineage=tuple(c for c in chosen if is_lineage_marker(intake.panel, c)))

    def fit(self, samples: Samples, bench: Bench) -> Self:
        channels = next(iter(samples.values())).channels
        columns = [i for i, channel in enumerate(channels) if channel in self.lineage]
        if not columns:
            return self
        names = sorted(samples)[:: -(-len(samples) // FIT_SAMPLES)]
        reference = bench.once(Reference, _fit, _untyped({n: samples[n] for n in names}), columns)
        return self.but(reference=reference if reference.usual.markers else None)

    def apply(self, samples: Samples, bench: Bench) -> Samples:
        if self.reference is None:
            return samples
        bench.out.table("brightness", table := self._measure(samples, bench))
        bench.out.detail("gains", table)
        return self.warping(samples, table)

    def warped(self, samples: Samples, bench: Bench) -> Samples:
        """As `apply`, but it writes nothing."""
        return self.warping(samples, self._measure(samples, bench)) if self.reference else samples

    def _measure(self, samples: Samples, bench: Bench) -> pd.DataFrame:
        assert self.reference is not None
        found = dict(bench.each("aligning peaks", Gains, _gains, _untyped(samples), self.reference))
        channels = next(iter(samples.values())).channels
        markers = [bench.panel.label(channels[column]) for column in self.reference.columns]
        rows = [
            (name, marker, *np.exp(gains[::-1]))
            for name in samples
            for marker, gains in zip(markers, found[name].values, strict=True)
        ]
        return pd.DataFrame(rows, columns=["sample", "marker", "brightness", "background"])

    def resume(self, samples: Samples, results: Stored) -> Samples:
        return self.warping(samples, results.detail("gains")) if self.reference else samples

    def warping(self, samples: Samples, table: pd.DataFrame) -> Samples:
        assert self.reference is not None
        gains = np.log(table[["background", "brightness"]].to_numpy())
        rows = table.groupby("sample").indices
        warps = self.reference.warps(gains[np.array([rows[name] for name in samples])])
        return {n: replace(samples[n], warp=warp) for n, warp in zip(samples, warps, strict=True)}

    def describe(self, results: Stored) -> Iterator[str]:
        if self.reference and (results.projected or len(results.table("counts")) > 1):
            markers = series(list(results.table("brightness")["marker"].unique()), 1000)
            whose = "the model's" if results.projected else "the cohort's"
            yield (
                f"For clustering, each sample's peaks of {markers} were moved to {whose} usual "
                "brightness, by as much as all the populations in them had shifted. Marker levels "
                "are reported without this alignment."
            )


def _untyped(samples: Samples) -> Samples:
    """So that a job done for the cell types is not done again for the clusters."""
    return {name: replace(each, tree=None, typed=None) for name, each in samples.items()}


def _fit(bench: Bench, samples: Samples, columns: list[int]) -> Reference:
    most, first = min(FIT_CELLS // len(samples), TUBE_CELLS), next(iter(samples.values()))
    calls = {name: partial(each.spaced, most) for name, each in samples.items()}
    draws = dict(bench.work.map("drawing cells", calls))
    cells = [draws[name] for name in samples]
    scales = tuple(signal_scales(first.scales(), np.concatenate(cells)))
    with bench.work.step("finding peaks"):
        tubes = [Tube.of(each, scales, columns) for each in cells]
        usual = UsualStaining.fit(tubes, bench.work.spread)
    return Reference(scales=scales, usual=usual)


def _gains(sample: Sample, reference: Reference) -> Gains:
    tube = Tube.of(sample.spaced(TUBE_CELLS), reference.scales, reference.columns)
    return Gains(values=reference.usual.gains(tube))
