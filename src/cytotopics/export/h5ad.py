"""AnnData: cells by markers for a study of files, samples by clusters for a study of counts."""

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.types import union_categoricals

from cytotopics.cells.arrays import Flags
from cytotopics.cells.clustering.step import Cluster
from cytotopics.cells.kept_cells import labelled_samples, panel_of, readable
from cytotopics.cells.sample import Sample
from cytotopics.errors import InputError
from cytotopics.export.cluster_key import cluster_key
from cytotopics.export.event_labels import Gates
from cytotopics.store.layout import marker_column
from cytotopics.store.stored import Stored
from cytotopics.study.metadata import side_by_side

if TYPE_CHECKING:
    from anndata import AnnData


def write_h5ad(results: Stored, path: Path) -> None:
    try:
        import h5py
        from anndata import AnnData
        from anndata.io import write_elem
    except ImportError as error:
        raise InputError(
            'h5ad needs AnnData. Install cytotopics with that extra: pip install ".[anndata]"'
        ) from error
    clusters = results.model("clusters", Cluster)
    # HDF5's own file driver cannot recover from a full disk. Python's raises OSError.
    with path.open("w+b") as raw, h5py.File(raw, "w") as file:
        if clusters is None and results.has("counts"):
            write_elem(file, "/", _sample_level(results))
        else:
            samples = list(labelled_samples(results).values())
            assert clusters is not None
            obs = _cells(results, samples)
            markers = _markers(results, samples, clusters)
            about = {"obsm": _map(results, samples), "uns": _topic_tables(results)}
            write_elem(file, "/", AnnData(obs=obs, var=_plain(markers), **about))
            file.pop("X", None)  # it goes in file by file, so the cohort is never in memory
            values = file.create_dataset("X", (len(obs), len(markers)), np.float32)
            values.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
            filled = 0
            for chunk in (c for each in samples for c in each.on(markers["channel"]).chunks()):
                values[filled : filled + len(chunk)] = chunk
                filled += len(chunk)
        file.pop("raw", None)  # it is empty, in a form that older readers refuse


def _markers(results: Stored, samples: list[Sample], clusters: Cluster) -> pd.DataFrame:
    """Those that were clustered, the state markers, and then the rest that every sample has."""
    panel = panel_of(results)
    shared = set(panel.channels).intersection(*(readable(results, each) for each in samples))
    others = filter(shared.__contains__, [*panel.states, *panel.with_role("marker")])
    channels = list(dict.fromkeys([*clusters.channels, *others]))
    columns = {
        "channel": channels,
        "clustered": np.isin(channels, clusters.channels),
        "marker_class": list(map(panel.marker_class, channels)),
    }
    return pd.DataFrame(columns, [marker_column(panel.label(channel)) for channel in channels])


def _cells(results: Stored, samples: list[Sample]) -> pd.DataFrame:
    key = cluster_key(results)
    events, clusters, types = [], [], dict[str, list[pd.Series]]()
    for sample in samples:
        cells = results.cells(sample.name)
        events.append(cells["event"].to_numpy(np.uint32))
        clusters.append(pd.Categorical(cells["cluster"], categories=key.index).codes)
        for name in cells.columns.intersection(["lineage", "cell_type"]):
            types.setdefault(name, []).append(cells[name])
    sample_rows = np.repeat(np.arange(len(samples), dtype=np.int32), list(map(len, events)))
    cluster_rows = np.concatenate(clusters)
    about = key.rename(columns={"name": "cluster_name"}).reset_index()
    labels = {name: _spread(values, cluster_rows) for name, values in about.items()}
    for name, parts in types.items():
        joined = union_categoricals(parts)
        labels[name] = pd.Categorical.from_codes(joined.codes, joined.categories.astype(object))
    labels["event"] = np.concatenate(events)
    gates = Gates(results)
    for gate in gates.parents:
        name = _key(f"gate: {gate}", labels)
        labels[name] = _in_gate([gates.events(each, gate) for each in samples], events)
    known = _about_samples(results, [each.name for each in samples], labels)
    columns = {
        name: _spread(values, sample_rows) for name, values in known.items() if any(values != "")
    }
    obs = pd.DataFrame(columns | labels, copy=False)
    return obs.set_axis(obs.index.astype(str).astype(object))


def _in_gate(by_sample: list[Flags | None], events: list[np.ndarray]) -> ArrayLike:
    """Missing in a sample that has no such gate."""
    pairs = zip(by_sample, events, strict=True)
    inside = np.concatenate([np.zeros(len(at), bool) if x is None else x[at] for x, at in pairs])
    lacking = np.repeat([each is None for each in by_sample], list(map(len, events)))
    return pd.arrays.BooleanArray(inside, lacking) if lacking.any() else inside


def _spread(values: pd.Series, rows: np.ndarray) -> ArrayLike:
    """Each cell's value, given its row of `values`. Blank text becomes missing."""
    if pd.api.types.is_numeric_dtype(values):
        return values.to_numpy()[rows]
    categories = pd.Index(values[values != ""].unique(), dtype=object)
    return pd.Categorical(values.where(values != ""), categories).take(rows)


def _map(results: Stored, samples: list[Sample]) -> dict[str, np.ndarray]:
    """NaN for the cells that are not on it. Before format 4 it did not say which they were."""
    if not results.has("embedding") or "event" not in (drawn := results.detail("embedding")):
        return {}
    by_sample, parts = dict(list(drawn.groupby("sample"))), []
    for sample in samples:
        own = by_sample.get(sample.name, drawn[:0]).set_index("event")
        parts.append(own[["x", "y"]].reindex(sample.events()).to_numpy(np.float32))
    return {"X_umap": np.concatenate(parts)}


def _sample_level(results: Stored) -> "AnnData":
    from anndata import AnnData

    counts = results.table("counts").set_index("sample")
    samples = _about_samples(results, list(counts.index), ()).drop(columns="sample")
    key = cluster_key(results).loc[counts.columns]
    table = AnnData(counts.to_numpy(), obs=_plain(samples), var=_plain(key))
    if tables := _topic_tables(results):
        table.obsm["topics"] = _plain(tables["sample_topics"].reindex(counts.index))
        table.varm["topics"] = _plain(tables["topic_clusters"].reindex(counts.columns))
    return table


def _topic_tables(results: Stored) -> dict[str, pd.DataFrame]:
    """θ by sample and β by cluster, if the run came as far as topics."""
    if not results.has("sample_topics"):
        return {}
    theta = results.table("sample_topics").set_index("sample")
    beta = results.table("topic_clusters").pivot(index="cluster", columns="topic", values="weight")
    return {"sample_topics": _plain(theta), "topic_clusters": _plain(beta[theta.columns])}


def _plain(frame: pd.DataFrame) -> pd.DataFrame:
    """Text as Python strings, which every version of AnnData writes and reads."""
    text = {name: object for name, values in frame.items() if pd.api.types.is_string_dtype(values)}
    return frame.astype(text).set_axis(pd.Index(frame.index, dtype=object).rename(None))


def _about_samples(results: Stored, names: list[str], taken: Collection[str]) -> pd.DataFrame:
    """The design and, from format 4, the other columns of the study's tables."""
    conditions = results.record["summary"]["cohort"].get("conditions", [""])
    design = ["sample", "patient", "time", "batch", *["condition"] * any(conditions)]
    known = results.table("samples").set_index("sample", drop=False).loc[names, design]
    if results.has("metadata"):
        own = results.detail("metadata").set_index("sample")
        known = side_by_side({"": known, "metadata": own})
    columns: dict[str, pd.Series] = {}
    for name, values in known.items():
        is_number = pd.api.types.is_numeric_dtype(values)
        columns[_key(name, [*taken, *columns])] = (
            values.astype(float) if is_number else values.fillna("")
        )
    return pd.DataFrame(columns)


def _key(name: str, taken: Collection[str]) -> str:
    """To HDF5, a slash parts the names of groups, and a dot is the group itself."""
    name = name.replace("/", "|")
    while name in taken or name in (".", "_index"):
        name += " (2)"
    return name
