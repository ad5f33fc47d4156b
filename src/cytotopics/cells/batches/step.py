"""The step that measures how batches differ and, if the study asks, aligns them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd

from cytotopics.cells.arrays import Cells
from cytotopics.cells.batches.confounding import batch_factors, refuse_inseparable
from cytotopics.cells.batches.control_tubes import (
    doubts,
    fit_to_controls,
    group_table,
    require_controls,
)
from cytotopics.cells.batches.controls import ControlCorrection
from cytotopics.cells.batches.correction import (
    SUMMARY_CELLS,
    BatchCorrection,
    MarkerQuantiles,
    fit_correction,
    measure_shifts,
    summarise,
)
from cytotopics.cells.batches.peaks import LEVELS
from cytotopics.cells.intake import Intake
from cytotopics.cells.sample import Sample, Samples
from cytotopics.cells.staining.step import CheckStains
from cytotopics.cells.step import Bench, Step, this_run
from cytotopics.errors import InputError
from cytotopics.frozen import Frozen
from cytotopics.notices import notice, remark
from cytotopics.store.stored import Stored
from cytotopics.study.controls import CONTROL_REASON
from cytotopics.wording.words import counted, series

DENSITY_BINS = 96
_SHOWN = np.searchsorted(LEVELS, [0.002, 0.998])


class BeforeAndAfter(Frozen):
    before: MarkerQuantiles
    after: MarkerQuantiles


class AlignBatches(Step):
    """It has at most one of `correction`, from the samples themselves, and `by_controls`.

    `factors` and `patients`, by sample, are given only if the first is to be fitted, and
    `grouped_on` only for the second. `controls` has each reference tube's batch.
    """

    name = "batches"
    seed: int
    correction: BatchCorrection | None = None
    by_controls: ControlCorrection | None = None
    markers: tuple[str, ...] = this_run(())
    controls: dict[str, str] = this_run({})
    grouped_on: tuple[str, ...] = this_run(())
    projecting: bool = this_run(False)
    factors: pd.DataFrame | None = this_run()
    patients: pd.Series = this_run()

    @classmethod
    def choose(cls, intake: Intake) -> Self:
        samples, step = intake.cohort.samples, cls(seed=intake.study.seed)
        if intake.study.samples.batch_control is not None:
            if intake.settings.batch_correction != "none":
                text = (
                    "[preprocess] batch_correction has no effect, as the controls are used instead."
                )
                intake.notices.append(remark(text))
            return step.but(grouped_on=intake.clustered)
        if intake.settings.batch_correction == "none":
            return step
        if samples["batch"].nunique() < 2:
            raise InputError(
                "[preprocess] batch_correction needs two batches or more. Name the sample table's "
                "column of batches as [samples] batch, or remove the setting."
            )
        factors = batch_factors(intake.cohort.design.of(samples.index))
        refuse_inseparable(samples["batch"], factors, samples["patient"])
        return step.but(factors=factors, patients=samples["patient"])

    def admit(self, intake: Intake) -> Self:
        """All stained channels are summarised, so that choosing among them redoes nothing here."""
        for sample in intake.samples.values():
            with intake.problems.catch():
                if self.correction:
                    self.correction.require(sample.batch)
        wanted = {
            *intake.clustered,
            *(() if intake.projecting else intake.panel.with_role("marker")),
        }
        cohort, known = intake.cohort, self.by_controls
        controls = {n: batch for n, batch in cohort.controls.items() if n not in cohort.left_out}
        if known:
            wanted |= intake.needed.intersection(known.reference.markers)
        if known or self.grouped_on:
            require_controls(intake, known.batches if known else ())
        elif controls and intake.projecting:
            text = "The model was fitted without batch controls, so these correct nothing."
            intake.notices.append(remark(text, samples=controls))
        markers = tuple(c for c in intake.panel.channels if c in wanted)
        return self.but(markers=markers, controls=controls, projecting=intake.projecting)

    def needs(self, intake: Intake) -> Iterable[str]:
        return self.adjusts_by

    def fit(self, samples: Samples, bench: Bench) -> Self:
        if self.grouped_on:
            return self._fitted_to_controls(samples, bench)
        if self.factors is None:
            return self
        if (batches := _batches(samples)).nunique() < 2:
            bench.out.notices.append(notice("one_batch_left"))
            return self
        summaries = self._summaries(samples, bench)
        fitted = fit_correction(summaries, batches, self.markers, self.factors, self.patients)
        return self.but(correction=fitted)

    def _fitted_to_controls(self, samples: Samples, bench: Bench) -> Self:
        samples = {name: each.on(self.markers) for name, each in samples.items()}
        fitted = fit_to_controls(
            self.by_controls, samples, self.controls, self.grouped_on, self.seed, bench
        )
        return self.but(by_controls=fitted)

    @property
    def adjusts(self) -> bool:
        return bool(self.correction or self.by_controls)

    @property
    def adjusts_by(self) -> tuple[str, ...]:
        return self.by_controls.reference.grouped_on if self.by_controls else ()

    def adjust(self, sample: Sample, cells: Cells) -> Cells:
        if self.by_controls:
            return self.by_controls.apply(sample.batch, sample.channels, cells)
        assert self.correction is not None
        return self.correction.on(sample.channels).apply(sample.batch, cells)

    def apply(self, samples: Samples, bench: Bench) -> Samples:
        studied = {name: each for name, each in samples.items() if name not in self.controls}
        if not studied:
            raise InputError(
                "Only batch controls have cells left. Check the gates and quality control, or "
                "lower [preprocess] min_cells."
            )
        step, batches = self, _batches(studied)
        if self.projecting and self.by_controls and self.controls:
            step = self._fitted_to_controls(samples, bench)
            bench.out.model(self.name, step)  # later stages take the new batches' maps from here
        if step.by_controls:
            bench.out.table("batch_groups", group_table(step.by_controls, set(batches)))
            bench.out.notices += doubts(step.by_controls, set(batches), bench)
        summaries, after = step._before_and_after(samples, bench)
        labels = [bench.panel.label(channel) for channel in self.markers]
        with bench.work.step("tables"):
            if batches.nunique() > 1:
                bench.out.table("batch_shifts", measure_shifts(summaries, batches, labels))
            versions = {False: {name: each.quantiles for name, each in summaries.items()}}
            versions |= {True: after} if after else {}
            bench.out.detail("marker_densities", _densities(versions, labels))
        method = "controls" if self.by_controls else "quantile" if self.correction else "none"
        bench.summary["batch_correction"] = method
        bench.columns["reason"].update({n: CONTROL_REASON for n in samples if n not in studied})
        return studied

    def _before_and_after(
        self, samples: Samples, bench: Bench
    ) -> tuple[dict[str, MarkerQuantiles], dict[str, Cells]]:
        """Each sample's summary as measured, and its quantiles after any correction."""
        samples = {name: each.on(self.markers) for name, each in samples.items()}
        if self.by_controls:
            job = _summarise_twice
            both = dict(
                bench.each("summaries", BeforeAndAfter, job, samples, self.seed, self.by_controls)
            )
            after = {name: each.after.quantiles for name, each in both.items()}
            return {name: each.before for name, each in both.items()}, after
        if not self.correction and _batches(samples).nunique() < 2:  # they are only to be drawn
            check = CheckStains(markers=self.markers)
            tails = check.tails(samples, replace(bench, step=check))
            return {name: each.summary for name, each in tails.items()}, {}
        before = self._summaries(samples, bench)
        corrected = before.items() if self.correction else ()
        return before, {n: self.adjust(samples[n], each.quantiles.T).T for n, each in corrected}

    def _summaries(self, samples: Samples, bench: Bench) -> dict[str, MarkerQuantiles]:
        samples = {name: each.on(self.markers) for name, each in samples.items()}
        return dict(bench.each("summaries", MarkerQuantiles, _summarise, samples, self.seed))

    def describe(self, results: Stored) -> Iterator[str]:
        batches = len(set(results.table("samples")["batch"].dropna()) - {""})
        if self.by_controls:
            yield from _in_words(self.by_controls, results)
        elif self.correction and results.projected:
            yield "The model's stored batch correction was applied."
        elif self.correction:
            yield (
                f"Each marker was then aligned across {batches} batches by matching quantiles "
                "within its peaks, allowing for any visits and outcomes."
            )
        elif batches > 1:
            yield f"No correction was made for the {batches} batches."


def _in_words(correction: ControlCorrection, results: Stored) -> Iterator[str]:
    reference, samples = correction.reference, results.table("samples")
    controls = samples["batch"][samples["reason"] == CONTROL_REASON]
    batches = set(samples["batch"][samples["included"]])
    if run := controls.nunique():
        goal = "the model's reference" if results.projected else f"batch {reference.batch}"
        yield (
            f"Batch effects were estimated from {counted(len(controls), 'reference tube')} in "
            f"{run} batch{'es' * (run > 1)}, after CytoNorm (Van Gassen et "
            f"al. 2020): within each of {counted(len(reference.cells), 'coarse group')} of cells, "
            f"each marker's quantiles were matched to those of {goal} by a smooth map, which was "
            "then applied to that group in every sample of the batch. A group that was scarce in "
            "a reference tube took the map of the whole batch. The reference tubes took no part "
            "in the clustering, topics or tests."
        )
    if stored := sorted(batches.difference(controls)):
        yield f"The model's stored batch correction was applied to batch {series(stored, 1000)}."
    labels = results.table("panel").set_index("channel")["marker"]
    for batch in sorted(batches):
        if unmatched := list(labels[list(correction.batches[batch].unmatched_markers)]):
            yield f"In batch {batch}, no correction was made to {series(unmatched, 1000)}."


def _batches(samples: Samples) -> pd.Series:
    return pd.Series({name: each.batch for name, each in samples.items() if each.batch})


def _drawn(sample: Sample, seed: int) -> Cells:
    return sample.values(sample.drawn(SUMMARY_CELLS, seed, "summary"))


def _summarise(sample: Sample, seed: int) -> MarkerQuantiles:
    return summarise(_drawn(sample, seed))


def _summarise_twice(sample: Sample, seed: int, correction: ControlCorrection) -> BeforeAndAfter:
    cells = _drawn(sample, seed)
    corrected = correction.apply(sample.batch, sample.channels, cells)
    return BeforeAndAfter(before=summarise(cells), after=summarise(corrected))


def _densities(versions: Mapping[bool, Mapping[str, Cells]], markers: list[str]) -> pd.DataFrame:
    """Each sample's share of cells in equal bins of each marker, before and after correction."""
    before, rows = np.stack(list(versions[False].values())), []
    for column, marker in enumerate(markers):
        low, high = before[:, column, _SHOWN[0]].min(), before[:, column, _SHOWN[1]].max()
        margin = 0.02 * float(high - low) or 1.0
        edges = np.linspace(float(low) - margin, float(high) + margin, DENSITY_BINS + 1)
        for is_corrected, samples in versions.items():
            below = [np.interp(edges, each[column], LEVELS) for each in samples.values()]
            for sample, shares in zip(samples, np.diff(below).astype(np.float32), strict=True):
                rows.append((sample, marker, is_corrected, edges[0], edges[-1], shares))
    return pd.DataFrame(rows, columns=["sample", "marker", "corrected", "low", "high", "shares"])
