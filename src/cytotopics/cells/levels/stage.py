"""The table of marker levels, for the populations as the user's annotations left them."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import compress
from typing import Any, SupportsBytes

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import parquet

from cytotopics.cells.arrays import Singles
from cytotopics.cells.levels import histograms
from cytotopics.cells.levels.step import MeasureLevels, lineages_of
from cytotopics.cells.plan import Plan
from cytotopics.cells.sample import Sample, Samples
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
    summary, ids = so_far.record["summary"], so_far.table("clusters")["cluster"].to_list()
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
            name: partial(_measure, each, _Labels(so_far, name), ids, cuts)
            for name, each in samples.items()
        }
        found = work.each("marker levels", histograms.Levels, calls, bench.version)
        labels = list(map(plan.panel.label, channels))
        with work.step("tables"):
            rows = _table(step, samples, found, ids, labels)
            if population and (tree := next(iter(samples.values())).tree):  # others lost cells
                whole = tree.membership()[:, tree.names.index(population)]
                rows = rows[rows["population"].isin([*compress(tree.names, whole), *ids])]
            out.table("marker_levels", rows.drop(columns="spread"))
            out.detail("marker_spreads", rows[["sample", "population", "marker", "spread"]])

    labelled = [so_far.record["files"][cells_file(name)] for name in samples]
    depends_on = chosen, samples, labelled, ids, population, plan.panel, plan.projecting
    return Stage("levels", depends_on, build, "cluster")


class _Labels:
    """A sample's file in `cells/`. It is read only once a job is under way or is being sent."""

    def __init__(self, results: Stored, sample: str) -> None:
        self._results, self._name = results, cells_file(sample)

    def key(self) -> str:
        return self._results.record["files"][self._name]

    def __bytes__(self) -> bytes:
        return self._results.read(self._name)

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        return bytes, (bytes(self),)


def _measure(
    sample: Sample, labels: SupportsBytes, ids: list[str], cuts: Singles
) -> histograms.Levels:
    file = parquet.ParquetFile(pa.BufferReader(bytes(labels)), read_dictionary=["cluster"])
    found = file.read(["cluster"], use_threads=False).unify_dictionaries()[0].combine_chunks()
    numbers = np.array([ids.index(each) for each in found.dictionary.to_pylist()], np.uint16)
    return histograms.measure(sample, np.take(numbers, found.indices), len(ids), cuts)


def _table(
    step: MeasureLevels,
    samples: Samples,
    found: Mapping[str, histograms.Levels],
    ids: Sequence[str],
    markers: Sequence[str],
) -> pd.DataFrame:
    first = next(iter(samples.values()))
    tree, lineages, cuts = first.tree, lineages_of(first.tree), map(step.cuts.get, first.channels)
    # Without a cut, nothing can be said of any lineage.
    blurred = np.array([np.isin(lineages, cut.blurred if cut else lineages) for cut in cuts])
    members = tree.membership().T if tree else np.zeros((0, 1), bool)
    failed = [set(step.failed.get(channel, ())) for channel in first.channels]

    def of_sample(name: str) -> tuple[NDArray[Any], ...]:
        by_code = (levels := found[name]).crossed
        by_code = np.vstack([members * by_code.sum(axis=0), by_code])
        cells = by_code.sum(axis=1, keepdims=True)
        known = np.isfinite(levels.medians) & [name not in each for each in failed]
        sharp = known & (by_code @ blurred.T <= MOST_BLURRED * cells)
        return (
            np.broadcast_to(cells, known.shape),
            np.where(known, levels.medians.astype(np.float32), np.nan),
            np.where(sharp, 100 * levels.positives / np.maximum(cells, 1), np.nan),
            np.where(known, levels.spreads, np.nan),
        )

    columns = map(np.ravel, zip(*map(of_sample, samples), strict=True))
    names = ["cells", "median", "percent_positive", "spread"]
    index = pd.MultiIndex.from_product(
        [list(samples), [*(tree.names if tree else ()), *ids], markers],
        names=["sample", "population", "marker"],
    )
    return pd.DataFrame(dict(zip(names, columns, strict=True)), index).reset_index()
