"""Each sample's file again, with the run's matrix and labels, and its populations as channels."""

from pathlib import Path

import numpy as np
import pandas as pd

from cytotopics.cells.compensation.spillover import SPILLOVER_KEYWORDS, gains_of
from cytotopics.cells.kept_cells import labelled_samples, panel_of
from cytotopics.cells.panel.channels import channel_key
from cytotopics.cells.panel.matching import Panel
from cytotopics.cells.panel.roles import STAINED
from cytotopics.cells.sample import Sample
from cytotopics.export.cluster_key import cluster_key
from cytotopics.export.event_labels import Gates, Types
from cytotopics.fcs.writer import LabelChannel, spillover_keyword, write_with_labels
from cytotopics.store.layout import file_stem
from cytotopics.store.stored import Stored
from cytotopics.tables.formulas import csv_text
from cytotopics.tables.values import MISSING, fold


def write_fcs_files(results: Stored, folder: Path) -> None:
    """Events that were not clustered, and cells of no single topic, get 0."""
    samples, key, panel = labelled_samples(results), cluster_key(results), panel_of(results)
    gates, types = Gates(results), Types(results)
    gate_channels = {f"gate_{number}": gate for number, gate in enumerate(gates.parents, 1)}
    numbers = {
        "cluster": np.array([_number(cluster) for cluster in key.index], dtype=np.uint16),
        "topic": np.array([_number(topic) for topic in key["topic"]], dtype=np.uint16),
    }
    lacking: dict[str, list[str]] = {gate: [] for gate in gates.parents}
    folder.mkdir()
    for name, sample in samples.items():
        cells, none = results.cells(name), np.zeros(sample.file.n_events, dtype=np.uint16)
        cluster = cells["cluster"].cat
        rows = key.index.get_indexer(cluster.categories)[cluster.codes]
        added = {x: LabelChannel(none.copy(), int(each.max())) for x, each in numbers.items()}
        for channel, each in added.items():
            each.values[cells["event"]] = numbers[channel][rows]
        if len(types.key):
            added["cell_type"] = LabelChannel(types.events(sample), len(types.key))
        for channel, gate in gate_channels.items():
            inside = gates.events(sample, gate)
            label = f"gate: {gate}" + " (missing)" * (inside is None)
            added[channel] = LabelChannel(none if inside is None else inside, 1, label)
            lacking[gate] += [name] * (inside is None)
        keywords = _matrix(sample) | _markers(sample, panel, projected=results.projected)
        write_with_labels(folder / f"{file_stem(name)}.fcs", sample.file, added, keywords)
    listed = key.assign(cluster_channel=numbers["cluster"], topic_channel=numbers["topic"])
    _write_key(folder / "key.csv", listed.reset_index())
    ranges = [("cell_type", *row, "") for row in types.key.itertuples(index=False)]
    ranges += [
        (channel, gate, gates.parents[gate], 1, 1, "; ".join(lacking[gate]))
        for channel, gate in gate_channels.items()
    ]
    if ranges:
        columns = ["channel", *types.key, "missing_in"]
        _write_key(folder / "key_types_gates.csv", pd.DataFrame(ranges, columns=columns))


def _write_key(path: Path, key: pd.DataFrame) -> None:
    """It is opened in spreadsheets, which need the byte-order mark."""
    path.write_bytes(csv_text(key).encode("utf-8-sig"))


def _matrix(sample: Sample) -> dict[str, str]:
    """The matrix that was applied, or none, under every keyword where a reader may look."""
    file, used, text = sample.file, sample.spillover, ""
    if used:  # it is of values divided by $PnG, and a file's is of the stored values
        stored = used.divided(1 / gains_of(used.channels, file))
        text = spillover_keyword(stored.channels, stored.matrix)
    return {key: text for key in SPILLOVER_KEYWORDS if key in file.keywords} | {"$SPILLOVER": text}


def _markers(sample: Sample, panel: Panel, *, projected: bool) -> dict[str, str]:
    """A model says nothing of a channel that it did not read, or that was unstained then."""
    numbers = {channel_key(name): number for number, name in enumerate(sample.file.channels, 1)}
    keywords = {}
    for channel, marker, role in zip(panel.channels, panel.markers, panel.roles, strict=True):
        number = numbers.get(channel_key(sample.renamed.get(channel, channel)))
        label = (
            "" if fold(marker) in MISSING else panel.label(channel) if role in STAINED else marker
        )
        if number and (not projected or (label and channel in sample.renamed)):
            keywords[f"$P{number}S"] = label
    return keywords


def _number(name: str) -> int:
    """3 for `cluster_3` or `topic_3`; 0 for no name."""
    return int(name.rpartition("_")[2] or 0)
