"""The step that gives every cell a type, and may send only one type on to the clustering."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd

from cytotopics.cells.cleanup.sources import scatter
from cytotopics.cells.clustering.sketch import pool_shares
from cytotopics.cells.intake import Intake
from cytotopics.cells.min_cells import DropSmallSamples
from cytotopics.cells.panel.matching import Panel
from cytotopics.cells.sample import Sample, Samples
from cytotopics.cells.staining.brightness import AlignPeaks, Reference
from cytotopics.cells.staining.lineage_markers import is_lineage_marker
from cytotopics.cells.staining.signal import signal_scales
from cytotopics.cells.step import Bench, Labels, Step, this_run
from cytotopics.cells.types import sentences, tables
from cytotopics.cells.types.columns import Columns
from cytotopics.cells.types.fitting import POOL_CELLS, fit_typer, possible_types
from cytotopics.cells.types.tree import find_type
from cytotopics.cells.types.type_table import OwnType, Species, TypeTable
from cytotopics.cells.types.typer import Typer
from cytotopics.errors import InputError, suggestion
from cytotopics.frozen import Codes, Frozen
from cytotopics.notices import notice
from cytotopics.store.layout import marker_column
from cytotopics.store.stored import Stored

SCATTER_CELLS = 10_000  # of a tube, to find its gain
SAME_SCATTER = 0.15  # tubes whose log gains are within this are pooled as they are


class _Fitted(Frozen):
    typer: Typer | None


class _TypedSample(Frozen):
    codes: Codes


class TypeCells(Step):
    """There is no `typer` for a panel that is not immune.

    It reads the `channels`, aligned to the `reference`, and then `side_scatter`. `possible` has the
    types that the panel's markers allow, before any cell is seen.
    """

    name = "types"
    stage = "cluster"
    version = 2
    seed: int
    species: Species
    population: str | None = None
    fewest: int  # cells of that population in a sample
    channels: tuple[str, ...] = ()
    side_scatter: str | None = None
    reference: Reference | None = None
    typer: Typer | None = None
    own: tuple[OwnType, ...] = this_run(())
    aligns: bool = this_run(False)
    possible: tuple[str, ...] = this_run(())

    @classmethod
    def choose(cls, intake: Intake) -> Self:
        panel, (species, own) = intake.panel, intake.types
        wanted = {*panel.default_markers(), *intake.clustered}
        markers = panel.with_role("marker")
        named = _columns(panel, markers, False).only(TypeTable.of("none", own).markers())
        step = cls(
            seed=intake.study.seed,
            species=species,
            fewest=intake.settings.min_cells,
            channels=tuple(c for at, c in enumerate(markers) if c in wanted or at in named),
            side_scatter=scatter(panel, forward=False).get("size"),
            own=own,
            aligns=intake.settings.align_peaks,
        )
        columns = _columns(panel, step.channels, bool(step.side_scatter))
        possible = possible_types(TypeTable.of(species, own), columns)
        if lacking := [each.name for each in own if each.name not in possible]:
            intake.notices.append(notice("types_not_in_panel", types=lacking))
        asked = intake.population_type
        if asked and not find_type(asked, possible):
            raise InputError(
                f"[preprocess] population: '{asked}' is no cell type that this panel's markers can "
                f"show. {suggestion(asked, possible)}"
            )
        return step.but(population=asked and find_type(asked, possible), possible=tuple(possible))

    def admit(self, intake: Intake) -> Self:
        return self.but(possible=tuple(self.typer.tree.names)) if self.typer else self

    def needs(self, intake: Intake) -> Iterable[str]:
        return self._read if self.typer else ()

    def informed(self, results: Stored) -> Self:
        """A stain that failed in a batch, or a channel with gaps, would give wrong types."""
        if self.typer:
            return self
        summary = results.record["summary"]
        unfit = {*summary.get("stains", {}).get("failed", ())}
        unfit.update(summary["preprocess"].get("not_finite_unused", ()))
        return self.but(
            channels=tuple(c for c in self.channels if c not in unfit),
            side_scatter=None if self.side_scatter in unfit else self.side_scatter,
        )

    def fit(self, samples: Samples, bench: Bench) -> Self:
        step = self
        if self.possible and self.channels:
            lineage = (
                c for c in self.channels if self.aligns and is_lineage_marker(bench.panel, c)
            )
            aligner = AlignPeaks(lineage=tuple(lineage))
            on_markers = {name: each.on(self.channels) for name, each in samples.items()}
            step = self.but(
                reference=aligner.fit(on_markers, replace(bench, step=aligner)).reference
            )
            columns = _columns(bench.panel, self.channels, bool(self.side_scatter))
            args = step._aligned(samples, bench), columns, self.species, self.own, self.seed
            step = step.but(typer=bench.once(_Fitted, _fit, *args).typer)
        found = step.typer.tree.names if step.typer else []
        if self.population and self.population not in found:
            raise InputError(
                f"[preprocess] population: no cells of the type '{self.population}' were found. "
                f"The types found are: {', '.join(found[1:]) or 'none'}."
            )
        if step.typer and step.typer.ignored:
            bench.out.notices.append(notice("positive_everywhere", markers=step.typer.ignored))
        unseen = [x.name for x in self.own if x.name in self.possible and x.name not in found]
        bench.out.notices += [notice("types_not_found", types=unseen)] if unseen else []
        return step if step.typer else step.but(channels=(), side_scatter=None, reference=None)

    def apply(self, samples: Samples, bench: Bench) -> Samples:
        if self.typer is None:
            return samples
        tree, aligned = self.typer.tree, self._aligned(samples, bench)
        found = bench.each("typing cells", _TypedSample, _type, aligned, self.typer)
        typed, counts = {}, {}
        for name, sample in samples.items():
            codes = found[name].codes
            typed[name] = sample.with_types(tree, codes)
            counts[name] = np.bincount(codes, minlength=len(tree.types))
            if self.population:
                inside = tree.membership()[:, tree.names.index(self.population)]
                typed[name] = typed[name].keeping(inside[codes])
        by_code = pd.DataFrame(counts, tree.names).T
        codes_by_sample = by_code.set_axis(range(len(tree.types)), axis=1).rename(columns=str)
        bench.out.detail("type_codes", codes_by_sample.rename_axis("sample").reset_index())
        bench.out.table("type_definitions", tables.definitions(tree))
        bench.summary["types"] = {
            "species": self.species,
            "population": self.population,
            "gated_on": tables.only_type(tree, by_code),
        }
        if self.population:
            typed = dict(DropSmallSamples(fewest=self.fewest).apply(typed, bench))
        rows = [(name, each.kept, each.typed) for name, each in typed.items()]
        bench.out.detail("typed", pd.DataFrame(rows, columns=["sample", "kept", "typed"]))
        return typed

    def resume(self, samples: Samples, results: Stored) -> Samples:
        if self.typer is None:
            return samples
        return {
            name: replace(samples[name], tree=self.typer.tree, kept=kept, typed=typed)
            for name, kept, typed in results.detail("typed").itertuples(index=False)
            if name in samples
        }

    def labels(self, samples: Samples, bench: Bench) -> Labels:
        def of(name: str) -> Mapping[str, pd.Categorical]:
            tree = samples[name].tree
            return tree.labels(samples[name].cell_types()) if tree else {}

        return of

    def describe(self, results: Stored) -> Iterator[str]:
        if self.typer:
            yield from sentences.describe_types(self.typer, results)

    @property
    def _read(self) -> list[str]:
        return [*self.channels, *filter(None, [self.side_scatter])]

    def _aligned(self, samples: Samples, bench: Bench) -> Samples:
        """The clustering's alignment is the same job, where it has the same markers."""
        aligner = AlignPeaks(reference=self.reference)
        on_markers = {name: each.on(self.channels) for name, each in samples.items()}
        warped = aligner.warped(on_markers, replace(bench, step=aligner))
        return {
            name: replace(
                each,
                channels=tuple(self._read),
                transforms={c: x for c, x in each.transforms.items() if c != self.side_scatter},
            )
            for name, each in warped.items()
        }


def _columns(panel: Panel, channels: Iterable[str], has_scatter: bool) -> Columns:
    return Columns.of([marker_column(panel.label(c)) for c in channels], has_scatter)


def _fit(
    bench: Bench,
    samples: Samples,
    columns: Columns,
    species: Species,
    own: tuple[OwnType, ...],
    seed: int,
) -> _Fitted:
    shares = pool_shares({name: each.n_cells for name, each in samples.items()}, POOL_CELLS)
    draws = bench.draws("drawing cells", samples, shares, seed, "types")
    tubes = [each.aligned(draws.pop(name).to_numpy()) for name, each in samples.items()]
    width, table = len(columns.labels), TypeTable.of(species, own)
    pool = np.concatenate(tubes)
    scales = signal_scales(next(iter(samples.values())).scales()[:width], pool[:, :width])
    with bench.work.step("finding cell types"):
        typer = fit_typer(pool, columns, scales, table, seed, bench.work.workers)
        gains = [typer.scatter_gain(each) if typer else 1.0 for each in tubes]
        if np.abs(np.log(gains)).max() > SAME_SCATTER:
            pool[:, -1] /= np.repeat(gains, list(map(len, tubes)))
            typer = fit_typer(pool, columns, scales, table, seed, bench.work.workers)
    return _Fitted(typer=typer)


def _type(sample: Sample, typer: Typer) -> _TypedSample:
    gain = 1.0
    if typer.lymphocytes is not None:
        gain = typer.scatter_gain(sample.aligned(sample.spaced(SCATTER_CELLS)))
    codes = [typer.codes(sample.aligned(cells), gain) for cells in sample.chunks()]
    return _TypedSample(codes=np.concatenate(codes))
