"""AnnData: cells by markers for a study of files, samples by clusters for a study of counts."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from cytotopics.cells.clustering.step import Cluster
from cytotopics.cells.kept_cells import labelled_samples, panel_of, readable
from cytotopics.cells.sample import Sample
from cytotopics.errors import InputError
from cytotopics.export.cluster_key import cluster_key
from cytotopics.store.layout import marker_column
from cytotopics.store.stored import Stored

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
            obs = _cells(results)
            markers = _markers(results, samples, clusters)
            write_elem(file, "/", AnnData(obs=obs, var=_plain(markers), uns=_topic_tables(results)))
            file.pop("X", None)  # it goes in file by file, so the cohort is never in memory
            values = file.create_dataset("X", (len(obs), len(markers)), np.float32)
            values.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
            filled = 0
            for chunk in (c for each in samples for c in each.on(markers["channel"]).chunks()):
                values[filled : filled + len(chunk)] = chunk
                filled += len(chunk)
        file.pop("raw", None)  # it is empty, in a form that older readers refuse


def _markers(results: Stored, samples: list[Sample], clusters: Cluster) -> pd.DataFrame:
    """Those that were clustered, then the state markers."""
    panel = panel_of(results)
    states = set(panel.states).intersection(*(readable(results, each) for each in samples))
    channels = list(dict.fromkeys([*clusters.channels, *filter(states.__contains__, panel.states)]))
    columns = {"channel": channels, "clustered": np.isin(channels, clusters.channels)}
    return pd.DataFrame(columns, [marker_column(panel.label(channel)) for channel in channels])


def _cells(results: Stored) -> pd.DataFrame:
    key = cluster_key(results)
    samples = results.table("samples").set_index("sample", drop=False)
    samples = samples.loc[results.table("counts")["sample"], ["sample", *_about_samples(results)]]
    events, clusters, types = [], [], dict[str, list[pd.Series]]()
    for sample in samples.index:
        cells = results.cells(sample)
        events.append(cells["event"].to_numpy(np.uint32))
        clusters.append(pd.Categorical(cells["cluster"], categories=key.index).codes)
        for name in cells.columns.intersection(["lineage", "cell_type"]):
            types.setdefault(name, []).append(cells[name])
    sample_rows = np.repeat(np.arange(len(samples), dtype=np.int32), list(map(len, events)))
    cluster_rows = np.concatenate(clusters)
    about = key.rename(columns={"name": "cluster_name"}).reset_index()
    columns = {
        name: _spread(values, sample_rows) for name, values in samples.items() if any(values)
    }
    columns |= {name: _spread(values, cluster_rows) for name, values in about.items()}
    for name, parts in types.items():
        joined = union_categoricals(parts)
        columns[name] = pd.Categorical.from_codes(joined.codes, joined.categories.astype(object))
    obs = pd.DataFrame(columns | {"event": np.concatenate(events)})
    return obs.set_axis(obs.index.astype(str).astype(object))


def _spread(values: pd.Series, rows: np.ndarray) -> pd.Categorical:
    """Each cell's value, given its row of `values`. Blank text becomes missing."""
    categories = pd.Index(values[values != ""].unique(), dtype=object)
    return pd.Categorical(values.where(values != ""), categories).take(rows)


def _sample_level(results: Stored) -> "AnnData":
    from anndata import AnnData

    counts = results.table("counts").set_index("sample")
    samples = (
        results.table("samples").set_index("sample").loc[counts.index, _about_samples(results)]
    )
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


def _about_samples(results: Stored) -> list[str]:
    conditions = results.record["summary"]["cohort"].get("conditions", [""])
    return ["patient", "time", "batch", *["condition"] * any(conditions)]
