"""How bright each cell type is in each marker, for the report's heat map and tree."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from cytotopics.cells.arrays import Cells, Flags, Indices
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
PERCENTILES = (5, 25, 50, 75, 95)
_CLEAR_OF_NOISE = 3.0  # interquartile ranges


def profile_stage(plan: Plan, so_far: Stored, seed: int) -> Stage | None:
    """It covers every typed cell, also those that did not go on to clustering.

    `details/type_evidence` has the `PERCENTILES` of each marker that a type is known by, in its
    `own` cells and in the others that it was picked from.
    """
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
        kinds = np.vstack([tree.membership().T, tree.rivals().T])
        calls = {name: partial(_draw, each, kinds, share, seed) for name, each in samples.items()}
        draws = dict(work.map("drawing cells of each type", calls))
        groups = [(name, own) for own in (True, False) for name in tree.names]
        parts = zip(groups, *(draws[name] for name in samples), strict=True)
        drawn = {group: np.concatenate(each) for group, *each in parts if any(map(len, each))}
        cells = {name: each for (name, own), each in drawn.items() if own}
        rows = [
            (name, marker, own, *np.percentile(values, PERCENTILES))
            for (name, own), each in drawn.items()
            for marker, values in zip(labels.values(), each.T, strict=True)
            if marker in tree.path(name)[-1].signs
        ]
        columns = ["cell_type", "marker", "own", *(f"p{each}" for each in PERCENTILES)]
        out.detail("type_evidence", pd.DataFrame(rows, columns=columns))
        zero = [scale.apply([0.0])[0] for scale in next(iter(samples.values())).scales()]
        levels = brightness(list(cells.values()), np.array(zero))
        table = pd.DataFrame(levels, list(cells), list(labels.values()))
        table = table.rename_axis(index="cell_type", columns="marker").stack().rename("level")
        out.detail("type_profiles", table.reset_index())

    return Stage("type_profiles", (samples, labels, seed), build, "report", 3)


def _draw(sample: Sample, kinds: Flags, most: int, seed: int) -> list[Cells]:
    """Up to `most` cells of each of the `kinds`, which flag the codes that they take in."""
    codes, rng = sample.cell_types(), rng_for(seed, "type profiles", sample.name)
    by_code, sizes = np.argsort(codes, kind="stable"), np.bincount(codes, minlength=kinds.shape[1])

    def choose(inside: Flags) -> Indices:
        ends, passed_over = np.cumsum(sizes * inside), np.cumsum(sizes * ~inside)
        places = rng.choice(ends[-1], min(most, ends[-1]), replace=False)
        return by_code[places + passed_over[ends.searchsorted(places, "right")]]

    chosen = list(map(choose, kinds))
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
