"""Each sample's file again, with every event's cluster and topic as two more channels."""

from pathlib import Path

import numpy as np

from cytotopics.cells.kept_cells import labelled_samples
from cytotopics.export.cluster_key import cluster_key
from cytotopics.fcs.writer import write_with_labels
from cytotopics.store.layout import file_stem
from cytotopics.store.stored import Stored
from cytotopics.tables.formulas import csv_text


def write_fcs_files(results: Stored, folder: Path) -> None:
    """Events that were not clustered, and cells of no single topic, get 0."""
    samples, key = labelled_samples(results), cluster_key(results)
    numbers = {
        "cluster": np.array([_number(cluster) for cluster in key.index], dtype=np.uint16),
        "topic": np.array([_number(topic) for topic in key["topic"]], dtype=np.uint16),
    }
    folder.mkdir()
    for sample in samples:
        cells, file = results.cells(sample), samples[sample].file
        cluster = cells["cluster"].cat
        rows = key.index.get_indexer(cluster.categories)[cluster.codes]
        labels = {name: np.zeros(file.n_events, dtype=np.uint16) for name in numbers}
        for name, values in labels.items():
            values[cells["event"]] = numbers[name][rows]
        tops = {name: int(values.max()) for name, values in numbers.items()}
        write_with_labels(folder / f"{file_stem(sample)}.fcs", file, labels, tops)
    listed = key.assign(cluster_channel=numbers["cluster"], topic_channel=numbers["topic"])
    # It is opened in spreadsheets, which need the byte-order mark.
    (folder / "key.csv").write_bytes(csv_text(listed.reset_index()).encode("utf-8-sig"))


def _number(name: str) -> int:
    """3 for `cluster_3` or `topic_3`; 0 for no name."""
    return int(name.rpartition("_")[2] or 0)
