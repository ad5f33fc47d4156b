"""The table of marker levels, for the populations as the user's annotations left them."""

from collections.abc import Sequence
from functools import partial
from itertools import compress

import numpy as np
import pandas as pd

from cytotopics.cells.levels import histograms
from cytotopics.cells.levels.step import MeasureLevels, lineages_of
from cytotopics.cells.plan import Plan
from cytotopics.cells.sample import Sample
from cytotopics.cells.stages import resumed
from cytotopics.cells.step import Bench
from cytotopics.runner.cache import Stage
from cytotopics.runner.work import Work
from cytotopics.store.layout import cells_file
from cytotopics.store.stored import Stored
from cytotopics.store.writer import Writer

MOST_BLURRED = 0.2  # of a population's cells


def levels_stage(plan: Plan, so_far: Stored) -> Stage | None:
    """It goes by the cells' labels, which hold IDs, so new names redo nothing.

    `details/marker_spreads` has the standard deviation for each row of the table.
    """
    chosen = next((step for step in plan.steps if isinstance(step, MeasureLevels)), None)
    if chosen is None:  # a model from before the step
        return None
    summary, ids = so_far.record["summary"], so_far.clusters().counts.columns
    samples = resumed(plan.samples, so_far, ())
    gapped = summary["preprocess"].get("not_finite_unused", ())
    read = next(iter(samples.values())).renamed if plan.projecting else plan.panel.channels
    channels = tuple(c for c in chosen.channels if c in read and c not in gapped)
    samples = {name: each.on(channels) for name, each in samples.items()}
    chosen = chosen.but(failed=summary.get("stains", {}).get("failed", {}))
    population = summary["cluster"].get("types", {}).get("population")

    def build(work: Work, out: Writer) -> None:
        step, bench = chosen, Bench(plan.panel, work, out, chosen)
        if not plan.projecting:
            step = step.but(channels=channels).fit(samples, bench)
        out.model(step.name, step)
        if not channels:
            return
        out.table("marker_cuts", step.table(next(iter(samples.values())), bench))
        cuts = np.array([step.cuts[c].value if c in step.cuts else np.nan for c in channels], "f4")
        calls = {
            name: partial(histograms.measure, each, _clusters(so_far, name, ids), len(ids), cuts)
            for name, each in samples.items()
        }
        found = work.each("marker levels", histograms.Levels, calls, bench.version)
        labels = list(map(plan.panel.label, channels))
        with work.step("tables"):
            rows = pd.concat(
                _rows(step, s, found[n], list(ids), labels) for n, s in samples.items()
            )
            if population and (tree := next(iter(samples.values())).tree):  # others lost cells
                whole = tree.membership()[:, tree.names.index(population)]
                rows = rows[rows["population"].isin([*compress(tree.names, whole), *ids])]
            out.table("marker_levels", rows.drop(columns="spread"))
            out.detail("marker_spreads", rows[["sample", "population", "marker", "spread"]])

    labelled = [so_far.record["files"][cells_file(name)] for name in samples]
    depends_on = chosen, samples, labelled, list(ids), population, plan.panel, plan.projecting
    return Stage("levels", depends_on, build, "cluster")


def _clusters(results: Stored, sample: str, ids: pd.Index) -> bytes:
    cluster = results.cells(sample)["cluster"].astype("category").cat
    return histograms.pack(ids.get_indexer(cluster.categories).astype(np.uint16)[cluster.codes])


def _rows(
    step: MeasureLevels,
    sample: Sample,
    levels: histograms.Levels,
    ids: Sequence[str],
    markers: Sequence[str],
) -> pd.DataFrame:
    tree, lineages, by_code = sample.tree, lineages_of(sample.tree), levels.crossed
    if tree:
        by_code = np.vstack([tree.membership().T * by_code.sum(axis=0), by_code])
    cells, cuts = by_code.sum(axis=1, keepdims=True), [step.cuts.get(c) for c in sample.channels]
    # Without a cut, nothing can be said of any lineage.
    blurred = np.array([np.isin(lineages, cut.blurred if cut else lineages) for cut in cuts])
    failed = np.array([sample.name in step.failed.get(c, ()) for c in sample.channels])
    known = np.isfinite(levels.medians) & ~failed
    sharp = known & (by_code @ blurred.T <= MOST_BLURRED * cells)
    columns = {
        "cells": np.broadcast_to(cells, known.shape),
        "median": np.where(known, levels.medians.astype(np.float32), np.nan),
        "percent_positive": np.where(sharp, 100 * levels.positives / np.maximum(cells, 1), np.nan),
        "spread": np.where(known, levels.spreads, np.nan),
    }
    populations = [*(tree.names if tree else ()), *ids]
    index = pd.MultiIndex.from_product(
        [[sample.name], populations, markers], names=["sample", "population", "marker"]
    )
    return pd.DataFrame({k: values.ravel() for k, values in columns.items()}, index).reset_index()
