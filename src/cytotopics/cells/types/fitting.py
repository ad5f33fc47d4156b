"""From a pool of cells and a table of types to the rule that types any cell."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from cytotopics.cells.arrays import Cells, Doubles, Indices
from cytotopics.cells.clustering.centres import kmeans, nearest, subsample
from cytotopics.cells.clustering.labeller import Labeller
from cytotopics.cells.clustering.sketch import draw_sketch
from cytotopics.cells.clustering.training import train_network
from cytotopics.cells.curves import quantiles
from cytotopics.cells.staining.signal import SignalScale
from cytotopics.cells.types import broad_types
from cytotopics.cells.types.broad_types import Groups
from cytotopics.cells.types.columns import Columns
from cytotopics.cells.types.contrast import in_noise, measure_contrasts
from cytotopics.cells.types.phenotype import SIDE_SCATTER
from cytotopics.cells.types.subsets import Divider, markers_within, possible_subsets
from cytotopics.cells.types.tree import NO_TYPES, UNASSIGNED, CellType, TypeTree
from cytotopics.cells.types.type_table import Look, TypeTable
from cytotopics.cells.types.typer import Typer, with_log_scatter
from cytotopics.seeds import rng_for
from cytotopics.threads import map_threads

POOL_CELLS = 200_000
SKETCH_CELLS = 25_000
MOST_GROUPS = 250
CELLS_IN_GROUP = 20
FEWEST_CELLS = 50
FEWEST_OF_TYPE = 8
RAREST_INFERRED = 0.003  # of the cells; fewer are as likely the tail of another type
GATED = 0.8
IMAGINED = 0.1  # cells for each real one that the classifier is taught


def fit_typer(
    pool: Cells,
    columns: Columns,
    given: Sequence[SignalScale],
    table: TypeTable,
    seed: int,
    workers: int = 1,
) -> Typer | None:
    """`pool` has the `columns`, transformed, then linear side scatter. None if no type fits."""
    looks = [look for look in table.looks if broad_types.evidence_of(look, columns.markers)]
    broad = sorted({at for look in looks for at in _columns_of(look, columns)})
    if not broad or len(pool) < FEWEST_CELLS:
        return None
    rng = rng_for(seed, "types")
    cells = with_log_scatter(subsample(pool, POOL_CELLS, rng), columns.has_scatter)

    def measure(at: int) -> tuple[SignalScale, Doubles]:
        scale = in_noise(given[at], ordered := np.sort(cells[:, at]))
        return scale, scale.height(ordered)

    scales, ranked_heights = zip(*map_threads(measure, range(len(given)), workers), strict=True)
    scatter = cells[:, -1].astype(float) if columns.has_scatter else np.zeros(len(cells))
    if not (contrasts := measure_contrasts(ranked_heights)):
        return None

    narrow = columns.taking(broad)
    heights = np.array([scales[at].height(cells[:, at]) for at in broad]).T
    each_cell = Groups(heights, scatter, [contrasts[at] for at in broad])
    homes = _group(each_cell, rng, workers)
    members = np.bincount(homes)
    medians = pd.DataFrame(np.c_[each_cell.heights, scatter]).groupby(homes).median().to_numpy()
    groups = replace(each_cell, heights=medians[:, :-1], scatter=medians[:, -1])
    if false := broad_types.false_positives(groups, looks, narrow, members):
        others = columns.without([broad[at] for at in false])
        typer = fit_typer(pool, others, scales, table, seed, workers)
        ignored = tuple(narrow.labels[at] for at in false)
        return typer and typer.model_copy(update={"ignored": typer.ignored + ignored})
    if columns.has_scatter:
        groups = broad_types.with_landmarks(groups, looks, narrow, homes, scatter)
    groups = broad_types.with_backgrounds(groups, looks, narrow, members)
    names = np.array([*(look.name for look in looks), UNASSIGNED])
    found = names[broad_types.best_looks(groups, looks, narrow)]
    sizes = pd.Series(members).groupby(found).sum()
    known = {look.name for look in looks if not broad_types.is_inferred(look, narrow)}
    least = max(FEWEST_OF_TYPE, RAREST_INFERRED * len(cells))
    present = [
        n for n in table.parents if sizes.get(n, 0) >= (FEWEST_OF_TYPE if n in known else least)
    ]
    if not present:
        return None
    present.sort(key=lambda name: name != "T")
    order = pd.Index([UNASSIGNED, *present])

    imagined = _imagine(replace(groups, heights=each_cell.heights, scatter=scatter), rng)
    values = [scales[at].value(x) for at, x in zip(broad, imagined.heights.T, strict=True)]
    read = [*broad, *([len(columns.labels)] if groups.lymphocytes is not None else [])]
    classifier, broad_codes = _learn(
        cells[:, read],
        order.get_indexer(found).clip(0)[homes],
        np.array([*values, imagined.scatter][: len(read)], np.float32).T,
        order.get_indexer(names[broad_types.best_looks(imagined, looks, narrow)]).clip(0),
        rng,
    )
    codes = np.array(broad_codes, np.uint8)[classifier.label(cells[:, read])]

    types = [*NO_TYPES.types]
    for name in present:
        own = members * (found == name)
        types.append(_broad_type([x for x in looks if x.name == name], narrow, groups, own, table))
    if sizes[present].max() >= GATED * len(cells):  # that is why some markers have no negatives
        contrasts = [each._replace(has_negatives=True) for each in contrasts]
    divider = Divider(table, columns, cells, scales, groups.lymphocytes, codes, types)
    for code in range(1, len(types)):
        divider.divide_broad(code, contrasts)
    return Typer(
        tree=TypeTree(types=tuple(divider.types)),
        markers=(*columns.labels, *[SIDE_SCATTER] * columns.has_scatter),
        has_scatter=columns.has_scatter,
        lymphocytes=groups.lymphocytes,
        broad_columns=tuple(read),
        classifier=classifier,
        broad_codes=broad_codes,
        divisions=tuple(divider.divisions),
    )


def possible_types(table: TypeTable, columns: Columns) -> list[str]:
    """The types that these markers could show, if the cells have them."""
    shown = (look for look in table.looks if broad_types.evidence_of(look, columns.markers))
    broad = list(dict.fromkeys(look.name for look in shown))
    found = [
        [name, *possible_subsets(table, name, markers_within(name, table, columns))]
        for name in broad
    ]
    # Side scatter is read against the lymphocytes', so alone it shows nothing.
    has_markers = any(_columns_of(x, columns) for x in table.looks if x.name in broad)
    return list(dict.fromkeys(name for names in found for name in names if has_markers))


def _columns_of(look: Look, columns: Columns) -> set[int]:
    evidence = broad_types.evidence_of(look, columns.markers)
    shown = {
        columns.markers[x.marker] for signs in evidence for x in signs if x.marker != SIDE_SCATTER
    }
    return shown | {at for at, _, _ in broad_types.expectations(look, columns)}


def _group(cells: Groups, rng: np.random.Generator, workers: int) -> Indices:
    """Each cell's group. Noise among negative cells counts for nothing, and rare cells for more."""
    strengths = [cells.strength(at).clip(0.1, 1.2) for at in range(len(cells.contrasts))]
    scatter = cells.scatter.clip(*quantiles(cells.scatter, 0.002, 1)) / 2
    places = np.array([*strengths, scatter], np.float32).T.copy()
    sketch = draw_sketch(places, SKETCH_CELLS, rng, workers)[0]
    centres = kmeans(sketch, min(MOST_GROUPS, 1 + len(places) // CELLS_IN_GROUP), 15, rng)
    return np.unique(nearest(places, centres, workers)[0], return_inverse=True)[1]


def _imagine(cells: Groups, rng: np.random.Generator) -> Groups:
    """Cells that the cohort lacks, so that the classifier does not force them into a type."""
    count = int(IMAGINED * min(len(cells.heights), SKETCH_CELLS))
    ends = np.array(
        [(x.negative, max(x.positive, x.least_positive + 1)) for x in cells.contrasts]
    ).T
    positive = rng.random((count, ends.shape[1])) < rng.uniform(0, 0.5, (count, 1))
    heights = np.where(positive, ends[1], ends[0]) + rng.normal(0, 0.25, positive.shape)
    scatter = rng.uniform(-0.3, 2, count) + (cells.lymphocytes or 0)
    return replace(cells, heights=heights, scatter=scatter)


def _learn(
    cells: Cells, codes: Indices, imagined: Cells, their_codes: Indices, rng: np.random.Generator
) -> tuple[Labeller, tuple[int, ...]]:
    """A classifier, which draws smoother borders than the groups', and the code of each label."""
    sizes = np.bincount(codes)
    drawn = np.argsort(rng.exponential(size=len(codes)) * np.sqrt(sizes[codes]))[:SKETCH_CELLS]
    taught = np.r_[cells[drawn], imagined]
    known, labels = np.unique(np.r_[codes[drawn], their_codes], return_inverse=True)
    centre, scale = taught.mean(axis=0), taught.std(axis=0) + 1e-6
    classifier = Labeller(
        markers=tuple(map(str, range(cells.shape[1]))),
        centre=centre,
        scale=scale,
        layers=train_network((taught - centre) / scale, labels, rng),
        output_clusters=np.arange(len(known)),
    )
    return classifier, tuple(known.tolist())


def _broad_type(
    looks: Sequence[Look], columns: Columns, groups: Groups, cells: Indices, table: TypeTable
) -> CellType:
    """From one type's looks, and its `cells` in each group.

    Its signs are its positive markers and, if it is inferred, the evidence that most cells show.
    """
    markers, labels = groups.markers(columns), (*columns.labels, SIDE_SCATTER)
    shown = ((x, signs) for x in looks for signs in broad_types.evidence_of(x, markers))
    look, evidence = max(shown, key=lambda each: cells @ groups.show(each[1], columns))
    expected = broad_types.expectations(look, columns)
    signs = {labels[at]: level for at, level, _ in expected if level in ("+", "hi")}
    if inferred := broad_types.is_inferred(look, columns):
        signs |= {labels[markers[m]]: level for m, level in evidence if level != "±"}
    ontology = table.ontology.get(look.name, "")
    return CellType(
        name=look.name, lineage=look.name, ontology=ontology, signs=signs, inferred=inferred
    )
