"""The UMAP of cells, by lineage, cluster, marker and topic, and one patient's over visits."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from cytotopics.cells.cell_map import markers_of
from cytotopics.report.figures.marks import Box
from cytotopics.report.figures.sheet import Sheet, even_columns
from cytotopics.report.figures.spec import FigureSpec, paged, slug
from cytotopics.report.figures.stacks import stack
from cytotopics.report.figures.style import FAINT, GREY, INK, SEQUENTIAL, SMALL, blend
from cytotopics.report.figures.text import fit, line_height, width_of
from cytotopics.report.found_types import FoundTypes
from cytotopics.report.legend import spelled
from cytotopics.report.run_data import RunData
from cytotopics.topics.summaries import ATTRIBUTED_FROM
from cytotopics.wording.words import counted

Naming = Callable[[str], str]

MOST_LABELS = 60
_MARKERS_PER_PAGE = 30
_BACKGROUND_CELLS = 4000
_SHARED = "#808080"
_TRIES = np.arange(4000)
_SPIRAL = 0.03 * np.sqrt(_TRIES) * np.exp(2.4j * _TRIES)  # the places that a label tries, in turn
_LABEL_PADDING = 0.06
_ATTRIBUTION = (
    f"A cell takes a topic's colour if over {ATTRIBUTED_FROM:.0%} of its cluster belongs to that "
    "topic; cells of other clusters are dark grey."
)


def plan_lineages(run: RunData) -> Iterator[FigureSpec]:
    if not (run.types and run.has("embedding_types")):
        return
    lineages = run["embedding_types"]["lineage"]
    if lineages.nunique() > 1:
        caption = (
            f"Each dot is one of {len(lineages):,} cells, drawn evenly from those that were "
            "clustered. The map is laid out from markers alone, so a lineage that keeps to its own "
            "islands is well told apart, and colours that mix are not."
        )
        drawer = partial(_draw_lineages, run, run.types, lineages)
        yield FigureSpec("umap_lineages", "Map of cells by lineage", caption, drawer)


def plan_clusters(run: RunData) -> Iterator[FigureSpec]:
    if not run.has("embedding"):
        return
    cells = run["embedding"]
    caption = (
        f"Each dot is one of {len(cells):,} cells, drawn evenly from the samples. Cells with like "
        "markers lie together; the distance between islands means little. Colours can repeat, so "
        "go by the labels."
    )
    if cells["cluster"].nunique() > MOST_LABELS:
        caption += f" The {MOST_LABELS} largest clusters are labelled."
    title = "Map of cells by cluster"
    yield FigureSpec("umap_clusters", title, caption, partial(_draw_clusters, run))
    caption = (
        "The same map, coloured by the mean of one marker at each spot. Each marker has its own "
        "scale, from its 1st to its 99.9th percentile, so compare places and not panels."
    )
    title, markers = "Map of cells by marker", markers_of(cells)
    drawer = partial(_draw_markers, run)
    yield from paged("umap_markers", title, caption, drawer, markers, _MARKERS_PER_PAGE)


def plan_topics(run: RunData) -> Iterator[FigureSpec]:
    if run.has("embedding") and len(run.legend.topics) > 1:
        caption = (
            f"First panel: {_ATTRIBUTION[0].lower()}{_ATTRIBUTION[1:]} In the other panels, the "
            "deeper the colour, the more of a cell's cluster belongs to that topic."
        )
        title = "Map of cells by topic"
        yield FigureSpec("umap_topics", title, caption, partial(_draw_topics, run))


def plan_patients(run: RunData) -> Iterator[FigureSpec]:
    if not (run.has("embedding") and run.has("sample_topics")):
        return
    caption = (
        f"A draw of this patient's cells, over the whole cohort's in pale grey. {_ATTRIBUTION} The "
        "bar under each map is θ, from all of the patient's cells."
    )
    for patient in run.patients:
        title = f"Cells of patient {patient}" + " over visits" * (len(run.legend.visits) > 1)
        drawer = partial(_draw_patient, run, patient)
        yield FigureSpec(f"umap_patient_{slug(patient)}", title, caption, drawer, patient)


def _places(run: RunData) -> np.ndarray:
    """The cells within the unit square, (cells, 2)."""
    places = run["embedding"][["x", "y"]].to_numpy(float)
    low, high = places.min(axis=0), places.max(axis=0)
    return 0.5 + 0.94 * (places - (low + high) / 2) / ((high - low).max() or 1)


def _dot_size(box: Box, cells: int) -> float:
    return float(np.clip(50 * box.width / np.sqrt(max(cells, 1)), 0.7, 3.0))


def _dots(
    sheet: Sheet, points: np.ndarray, groups: pd.Categorical, colour: Naming, size: float
) -> None:
    """The commonest colour goes underneath."""
    present = pd.unique(groups.codes)
    shades, distinct = pd.factorize(
        np.array([colour(x) for x in groups.categories[present]], object)
    )
    by_group = np.zeros(len(groups.categories), int)
    by_group[present] = shades
    codes = by_group[groups.codes]
    for code in np.argsort(-np.bincount(codes), kind="stable"):
        x, y = points[codes == code].T
        sheet.dots(x, y, size, distinct[code], raster=True)


def _frame(sheet: Sheet, boxes: list[Box]) -> None:
    """Frame the maps, and name the axes of the one at the bottom left."""
    sheet.frames(boxes)
    box = min(boxes, key=lambda box: (box.left, -box.top))
    sheet.text(box.left, box.bottom + 0.08, "UMAP 1", SMALL, colour=GREY)
    sheet.text(box.left - 0.07, box.bottom, "UMAP 2", SMALL, colour=GREY, upright=True)


def _labelled_map(
    run: RunData, sheet: Sheet, groups: pd.Series, tag: Naming, colour: Naming
) -> list[str]:
    """One large map of the cells' `groups`. Returns those that are labelled."""
    (box,) = sheet.grid(1, 1, None, left=1.0, right=1.0, below=0.2)
    points = box.place(*run.once(_places).T)
    coded = pd.Categorical(groups)
    _dots(sheet, points, coded, colour, _dot_size(box, len(points)))
    _frame(sheet, [box])
    largest = list(groups.value_counts().index[:MOST_LABELS])
    _label(sheet, box, {x: points[coded == x] for x in largest}, tag, colour)
    return largest


def _draw_lineages(run: RunData, types: FoundTypes, lineages: pd.Series, sheet: Sheet) -> None:
    shown = _labelled_map(run, sheet, lineages, str, types.colour)
    sheet.key([(x, types.colour(x)) for x in types.lineages if x in shown], marker="o")


def _draw_clusters(run: RunData, sheet: Sheet) -> None:
    legend, clusters = run.legend, run["embedding"]["cluster"]
    largest = _labelled_map(run, sheet, clusters, legend.cluster_tag, legend.cluster_colour)
    listed = [cluster for cluster in legend.clusters if cluster in largest]
    sheet.key([(legend.cluster_name(c), legend.cluster_colour(c)) for c in listed], marker="o")


def _label(
    sheet: Sheet, box: Box, members: dict[str, np.ndarray], tag: Naming, colour_of: Naming
) -> None:
    """Put each label as near to its cells as it can be. One that has to move is tied to them.

    Earlier labels get the better places. None covers a small island, which it would hide.
    """
    hearts = {group: _heart(points) for group, points in members.items()}
    islands = (x[(np.abs(x - hearts[group]) < 0.4).all(axis=1)] for group, x in members.items())
    small = [each for each in islands if len(each) < 20 or each.std(axis=0).max() < 0.07]
    taken, ties = np.reshape([[*_heart(each), 0.12, 0.12] for each in small], (-1, 4)), []
    middle = np.array([box.centre, box.top + box.height / 2])
    for group, heart in hearts.items():
        name, colour = fit(tag(group), 0.8, SMALL), colour_of(group)
        size = np.array([width_of(name, SMALL), line_height(SMALL)]) + _LABEL_PADDING
        for tries in np.split(_SPIRAL, [40, 400]):  # most find a place among the first
            places = heart + np.column_stack([tries.real, tries.imag])
            inside = (np.abs(places - middle) + size / 2 <= np.array(box[2:]) / 2).all(axis=1)
            apart = np.abs(places[:, None] - taken[:, :2]) >= (size + taken[:, 2:]) / 2
            if (free := inside & apart.any(axis=2).all(axis=1)).any():
                break
        place = places[free.argmax()] if free.any() else heart
        taken = np.vstack([taken, [*place, *size]])
        ties.append([heart, place])
        sheet.shapes([place + _rounded(width_of(name, SMALL))], ("white", 0.85), colour, 0.7, z=3)
        sheet.text(place[0], place[1], name, SMALL, ha="center")
    sheet.lines(ties, INK, 0.5, z=2.5)


def _rounded(width: float) -> np.ndarray:
    """The frame of a label, around its middle."""
    turns = (np.arange(4)[:, None] + np.linspace(0, 1, 5)) * np.pi / 2
    corners = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)]) * (width / 2, SMALL / 144)
    arcs = 0.2 * SMALL / 72 * np.stack([np.cos(turns), np.sin(turns)], axis=2)
    return (corners[:, None] + arcs).reshape(-1, 2)


def _heart(points: np.ndarray) -> np.ndarray:
    """The cell nearest the median, which for a cluster in two islands may fall between them."""
    return points[np.abs(points - np.median(points, axis=0)).sum(axis=1).argmin()]


def _draw_markers(run: RunData, markers: Sequence[str], sheet: Sheet) -> None:
    cells = run["embedding"]
    columns = even_columns(len(markers), 4 if len(markers) <= 16 else 5)
    boxes = sheet.grid(len(markers), columns, None, indent=0.12, notes=0)
    bins = int(np.clip(1.5 * np.sqrt(len(cells)), 40, 160))
    across, up = (run.once(_places) * bins).astype(int).T
    spots = (bins - 1 - up) * bins + across
    counts = np.bincount(spots, minlength=bins**2).astype(float)
    counts[counts == 0] = np.nan
    for box, marker in zip(boxes, markers, strict=True):
        values = cells[marker].to_numpy(float)
        low, high = np.quantile(values, [0.01, 0.999])
        means = np.bincount(spots, values, bins**2) / counts
        sheet.image(box, ((means - low) / (high - low or 1)).reshape(bins, bins))
        sheet.heading(box, marker)
    _frame(sheet, boxes)
    sheet.y += 0.15
    sheet.colour_bar(SEQUENTIAL, 0, 100, "Intensity (% of the marker's range)")


def _attribution(run: RunData) -> pd.DataFrame:
    """Clusters by topics; 0 for a cluster outside the model."""
    table = run["topic_clusters"].pivot(index="cluster", columns="topic", values="attribution")
    return table.reindex(run.legend.clusters).fillna(0)


def _topic_colours(run: RunData) -> Naming:
    """Of each cluster."""
    attribution = _attribution(run)
    colours = attribution.idxmax(axis=1).map(run.legend.topic_colour)
    return colours.where(attribution.max(axis=1) > ATTRIBUTED_FROM, _SHARED).to_dict().__getitem__


def _draw_topics(run: RunData, sheet: Sheet) -> None:
    legend, places = run.legend, run.once(_places)
    clusters = pd.Categorical(run["embedding"]["cluster"])
    panels = 1 + len(legend.topics)
    columns = even_columns(panels, 3 if panels <= 6 else 4)
    boxes = sheet.grid(panels, columns, None, indent=0.12, notes=0)
    size = _dot_size(boxes[0], len(places))
    _dots(sheet, boxes[0].place(*places.T), clusters, _topic_colours(run), size)
    sheet.heading(boxes[0], "All topics")
    attribution = _attribution(run).round(1)
    for box, topic in zip(boxes[1:], legend.topics, strict=True):
        shades = attribution[topic].map(partial(blend, FAINT, legend.topic_colour(topic)))
        _dots(sheet, box.place(*places.T), clusters, shades.__getitem__, size)
        sheet.heading(box, spelled(topic))
    _frame(sheet, boxes)
    sheet.y += 0.17
    sheet.key([*run.topic_key(described=True), ("No single topic", _SHARED)], marker="o")


def _draw_patient(run: RunData, patient: str, sheet: Sheet) -> None:
    visits, places, cells = run.legend.occasions, run.once(_places), run["embedding"]
    own = run.samples[run.samples["patient"] == patient]
    columns = max(3, even_columns(len(visits), 4))
    boxes = sheet.grid(len(visits), columns, None, indent=0.12, notes=1, below=0.3)
    background = places[:: -(-len(places) // _BACKGROUND_CELLS)]
    for box, visit in zip(boxes, visits, strict=True):
        x, y = box.place(*background.T).T
        sheet.dots(x, y, 3, "#ececec", raster=True)
        if (patient, visit) not in run.theta.index:
            sheet.heading(box, visit, ["no sample"])
            continue
        tubes = own[own["included"] & (own["occasion"] == visit)]
        drawn = cells["sample"].isin(tubes.index).to_numpy()
        clusters, size = (
            pd.Categorical(cells["cluster"][drawn]),
            min(2.2, _dot_size(box, drawn.sum())),
        )
        _dots(sheet, box.place(*places[drawn].T), clusters, _topic_colours(run), size)
        note = f"{drawn.sum():,} of {counted(int(tubes['cells'].sum()), 'cell')}"
        sheet.heading(box, visit or patient, [note])
        bar = Box(box.left, box.bottom + 0.17, box.width, 0.1)
        sheet.text(bar.left - 0.08, bar.top + 0.05, "θ", SMALL, ha="left", colour=GREY)
        theta = run.theta.loc[[(patient, visit)]].to_numpy()
        stack(sheet, [colour for _, colour in run.topic_key()], [bar], theta, upright=False)
    _frame(sheet, boxes)
    sheet.key([*run.topic_key(), ("No single topic", _SHARED)], marker="o")
