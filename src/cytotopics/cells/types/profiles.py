"""How bright each cell type is in each marker, for the report's heat map."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from cytotopics.cells.arrays import Cells
from cytotopics.cells.plan import Plan
from cytotopics.cells.sample import Sample
from cytotopics.cells.stages import resumed
from cytotopics.cells.types.phenotype import SIDE_SCATTER
from cytotopics.cells.types.step import TypeCells
from cytotopics.runner.cache import Stage
from cytotopics.runner.work import Work
from cytotopics.seeds import rng_for
from cytotopics.store.layout import marker_column
from cytotopics.store.stored import Stored
from cytotopics.store.writer import Writer

CELLS_PER_TYPE = 2_000
_CLEAR_OF_NOISE = 3.0  # interquartile ranges


def profile_stage(plan: Plan, so_far: Stored, seed: int) -> Stage | None:
    """It covers every typed cell, also those that did not go on to clustering."""
    step = so_far.model("types", TypeCells)
    if step is None or step.typer is None:
        return None
    tree, typed = step.typer.tree, resumed(plan.samples, so_far, ())
    labels = {channel: marker_column(plan.panel.label(channel)) for channel in step.channels}
    labels |= {step.side_scatter: SIDE_SCATTER} if step.side_scatter else {}
    kept = so_far.detail("kept").set_index("sample")["kept"]
    samples = {n: replace(each.on(labels), kept=kept[n]) for n, each in typed.items()}

    def build(work: Work, out: Writer) -> None:
        share = -(-CELLS_PER_TYPE // len(samples))
        calls = {name: partial(_draw, each, share, seed) for name, each in samples.items()}
        draws = dict(work.map("drawing cells of each type", calls))
        by_type = zip(tree.names, *(draws[name] for name in samples), strict=True)
        cells = {name: np.concatenate(parts) for name, *parts in by_type if any(map(len, parts))}
        zero = [scale.apply([0.0])[0] for scale in next(iter(samples.values())).scales()]
        levels = brightness(list(cells.values()), np.array(zero))
        table = pd.DataFrame(levels, list(cells), list(labels.values()))
        table = table.rename_axis(index="cell_type", columns="marker").stack().rename("level")
        out.detail("type_profiles", table.reset_index())

    return Stage("type_profiles", (samples, labels, seed), build, "report")


def _draw(sample: Sample, most: int, seed: int) -> list[Cells]:
    """Up to `most` cells of each type, its finer types included."""
    assert sample.tree is not None
    codes, rng = sample.cell_types(), rng_for(seed, "type profiles", sample.name)
    members = (np.flatnonzero(inside[codes]) for inside in sample.tree.membership().T)
    chosen = [rng.choice(rows, min(most, len(rows)), replace=False) for rows in members]
    wanted = np.unique(np.concatenate(chosen))
    cells = sample.keeping(wanted).read().to_numpy()
    return [cells[np.searchsorted(wanted, rows)] for rows in chosen]


def brightness(types: list[Cells], zero: np.ndarray) -> np.ndarray:
    """(types, markers): each median, from 0 at no signal to 1 in the brightest type.

    Where even the brightest is within the noise, none reaches 1.
    """
    low, medians, high = np.stack([np.quantile(x, [0.25, 0.5, 0.75], axis=0) for x in types], 1)
    noise = _CLEAR_OF_NOISE * np.median(high - low, axis=0)
    span = np.maximum(medians.max(axis=0) - zero, noise)
    return np.clip((medians - zero) / np.where(span > 0, span, 1), 0, 1)
