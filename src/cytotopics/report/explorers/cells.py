"""The map beside any two markers, for one draw of cells."""

from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cytotopics.cells.cell_map import markers_of
from cytotopics.cells.types.phenotype import SIDE_SCATTER
from cytotopics.populations import in_panel
from cytotopics.report.axis_ticks import channel_ticks
from cytotopics.report.explorers.spec import Explorer
from cytotopics.report.legend import NEUTRAL, in_order, spelled
from cytotopics.report.population_words import cells_of
from cytotopics.report.run_data import RunData
from cytotopics.seeds import rng_for
from cytotopics.store.layout import marker_column
from cytotopics.topics.summaries import ATTRIBUTED_FROM

MOST_BYTES = 2_000_000  # over all panels, at one for each value
OFF_SCALE = 0.0005  # of the cells, at either end of an axis
_BESIDE_MARKERS = 6  # bytes for a cell's place, sample, cluster and type
_NO_TOPIC = "#808080"

Json = dict[str, Any]


def plan(run: RunData) -> Iterator[Explorer]:
    if panels := [each for each in run.by_panel if each.has("embedding")]:
        caption = (
            "Each dot is a cell, and both plots hold the same ones. Dots are laid down in random "
            "order, so no colour covers another by rule. Cells with like markers lie together on "
            "the map; the distance between islands means little. Markers are as they were "
            "analysed, after any compensation and batch correction, and cells off the scale lie "
            "on its edge. A draw holds few rare cells; the tables and tests count them all."
        )
        data = [_panel(run, each, MOST_BYTES // len(panels)) for each in panels]
        yield Explorer("cells", "cells", "explore", "Cells", caption, data)


def _panel(study: RunData, run: RunData, room: int) -> Json:
    markers, cells = markers_of(run["embedding"]), run["embedding"]
    if run.has("embedding_types"):
        cells = cells.assign(cell_type=run["embedding_types"].iloc[:, -1])
    cells = cells.iloc[rng_for(run.settings["seed"], "page").permutation(len(cells))]
    share = room // (len(markers) + _BESIDE_MARKERS) // cells["sample"].nunique()
    cells = cells.groupby("sample").head(max(share, 1))
    samples = run.samples.loc[run.samples.index.intersection(cells["sample"], sort=False)]
    sizes, places = cells["sample"].value_counts(), cells[["x", "y"]]
    places = 0.5 + 0.96 * (places - (places.min() + places.max()) / 2) / (
        np.ptp(places, 0).max() or 1
    )
    by = {"sample": list(samples.index), "cluster": run.legend.clusters}
    by |= {"cell_type": run.types.found} if run.types and "cell_type" in cells else {}
    draw = f"an equal draw of {sizes.max():,} from each sample"
    draw += ", or all that it has" * (sizes.nunique() > 1)
    only = run.summary["cluster"].get("types", {}).get("population")
    return {
        "name": run.panel,
        "noun": cells_of(run, "cell_type", only) if only else "cells",
        "draw": draw if len(cells) < run["clusters"]["cells"].sum() else "all that were counted",
        "map": [_bytes(places[axis]) for axis in places],
        "markers": [_marker(run, cells[name]) for name in markers],
        "codes": {x: pd.Index(ids).get_indexer(cells[x]).tolist() for x, ids in by.items()},
        "patients": list(samples["patient"]),
        "patient_order": in_order(samples["patient"]),
        "colourings": [*_by_population(run, "cell_type" in by), *_by_sample(study, samples)],
        "populations": list(_populations(run, cells, markers)),
    }


def _bytes(shares: pd.Series) -> str:
    """Places from 0 to 1, in 256 steps."""
    return b64encode(np.clip(256 * shares.to_numpy(), 0, 255).astype(np.uint8).tobytes()).decode()


def _marker(run: RunData, values: pd.Series) -> Json:
    name = next(x for x in run["panel"]["marker"] if marker_column(x) == values.name)
    low, high = values.astype(float).quantile([OFF_SCALE, 1 - OFF_SCALE])
    margin = 0.03 * (high - low) or 1
    low, high = low - margin, high + margin
    ticks = channel_ticks(run, name, low, high)
    scale = run.scale_of(name)
    return {
        "name": name,
        "unit": "as in the files" if scale == "none" else f"intensity, {scale} scale",
        "values": _bytes((values - low) / (high - low)),
        "ticks": [(round((x.place - low) / (high - low), 4), x.label) for x in ticks],
    }


def _colouring(
    name: str, by: str, values: Sequence[str], levels: Sequence[tuple[str, str, str]], **more: Any
) -> Json:
    """`values` has a level's ID for each code of `by`, and `levels` each ID, name and colour."""
    levels = [*levels, ("", "Not known", NEUTRAL)]
    places = {each[0]: place for place, each in enumerate(levels)}
    of = [places.get(each, places[""]) for each in values]
    return {"name": name, "by": by, "of": of, "key": [each[1:] for each in levels], **more}


def _by_population(run: RunData, typed: bool) -> Iterator[Json]:
    legend, types = run.legend, run.types
    if types and typed:
        levels = [(x, x, types.dot_colour(x)) for x in types.found]
        yield _colouring("Cell type", "cell_type", types.found, levels, tags=types.found)
        lineages = [types[x].lineage for x in types.found]
        if lineages != types.found:
            levels = [(x, x, types.colour(x)) for x in types.lineages]
            yield _colouring("Lineage", "cell_type", lineages, levels, tags=list(types.lineages))
    levels = [(x, legend.cluster_name(x), legend.cluster_colour(x)) for x in legend.clusters]
    tags = list(map(legend.cluster_tag, legend.clusters))
    yield _colouring("Cluster", "cluster", legend.clusters, levels, tags=tags)
    if len(legend.topics) > 1:
        rows = run["topic_clusters"]
        main = rows[rows["attribution"] > ATTRIBUTED_FROM].set_index("cluster")["topic"].to_dict()
        levels = [(x, spelled(x), legend.topic_colour(x)) for x in legend.topics]
        levels.append(("none", "No single topic", _NO_TOPIC))
        note = (
            f"A cell takes a topic's colour if over {ATTRIBUTED_FROM:.0%} of its cluster belongs "
            "to that topic."
        )
        topics = [main.get(each, "none") for each in legend.clusters]
        yield _colouring("Topic", "cluster", topics, levels, note=note)


def _by_sample(study: RunData, samples: pd.DataFrame) -> Iterator[Json]:
    legend, patients = study.legend, samples["patient"]
    groupings: list[tuple[str, pd.Series, list[str], Callable[[str], str]]] = [
        ("Visit", samples["time"], legend.visits, legend.visit_colour),
        ("Condition", samples["condition"], legend.conditions, legend.condition_colour),
        ("Batch", samples["batch"], legend.batches, legend.batch_colour),
    ]
    for outcome in study.outcomes("group"):
        rows, whose = study.outcome(outcome), patients
        if study.varies(outcome):
            rows, whose = rows.set_index("sample"), samples.index.to_series()
        colours = dict(study.level_key(outcome))
        groupings.append(
            (outcome, whose.map(rows["level"].to_dict()), [*colours], colours.__getitem__)
        )
    for name, values, levels, colour in groupings:
        if values.nunique() > 1:
            yield _colouring(name, "sample", list(values), [(x, x, colour(x)) for x in levels])
    if len(legend.groups) > 1:
        groups = patients.map(study["patient_groups"].set_index("patient")["group"].to_dict())
        key = [(x, spelled(x), legend.group_colour(x)) for x in legend.groups]
        yield _colouring("Patient group", "sample", list(groups), key)


def _populations(run: RunData, cells: pd.DataFrame, markers: list[str]) -> Iterator[Json]:
    """Each with the codes that count towards it, and the two markers that show it best."""
    types, values = run.types, cells[markers].astype(float)
    scores = (values - values.mean()) / values.std().replace(0, np.nan)
    clusters = scores.groupby(cells["cluster"])
    by_cluster, sizes = clusters.mean().reindex(run.legend.clusters).fillna(0), clusters.size()

    def axes(wanted: Sequence[str]) -> list[int]:
        known = dict.fromkeys(x for x in [*wanted, *markers] if x in markers)
        return [markers.index(each) for each in [*known, *known][:2]]

    if types and "cell_type" in cells:
        scatter = run["panel"].set_index("channel")["marker"].get(types.side_scatter)
        finest = scores.groupby(cells["cell_type"])
        sums, known, counts = finest.sum(), finest.count(), finest.size()
        for name in types.found:
            inside = [name in types.path(each) for each in types.found]
            members = counts.index.isin(np.array(types.found)[inside])
            apart = (sums[members].sum() / known[members].sum()).abs().fillna(0)
            signs = [
                sorted(
                    (scatter if x == SIDE_SCATTER else x for x in types[each].signs),
                    key=lambda x: -apart.get(x, 0),
                )
                for each in reversed(types.path(name))
            ]
            yield {
                "id": in_panel(run.panel, name),
                "name": name,
                "depth": types.depth(name),
                "by": "cell_type",
                "cells": int(counts[members].sum()),
                "codes": np.flatnonzero(inside).tolist(),
                "axes": axes([*(x for each in signs for x in each), *apart.nlargest(2).index]),
            }
    clearest = np.argsort(-by_cluster.abs().to_numpy(), axis=1, kind="stable")
    for code, name in enumerate(run.legend.clusters):
        yield {
            "id": in_panel(run.panel, name),
            "name": run.legend.cluster_name(name),
            "depth": 0,
            "by": "cluster",
            "cells": int(sizes.get(name, 0)),
            "codes": [code],
            "axes": axes([markers[at] for at in clearest[code, :2]]),
        }
