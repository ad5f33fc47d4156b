"""A finished run's cells, read again from their files, as the results hold no copy of them."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from cytotopics.cells.clustering.step import Cluster
from cytotopics.cells.event_files import open_events
from cytotopics.cells.panel.matching import Panel
from cytotopics.cells.panel.step import MatchChannels
from cytotopics.cells.sample import Sample, Samples
from cytotopics.cells.stages import resumed
from cytotopics.errors import InputError, Problems, suggestion
from cytotopics.store.layout import file_digest, marker_column
from cytotopics.store.stored import Stored

_NO_CELLS = "These results hold no labelled cells. They need a study of files, run to `cluster`."


def labelled_samples(results: Stored) -> Samples:
    """Each sample that has labelled cells, with just those cells."""
    if not (results.has("reading") and results.has("counts")):
        raise InputError(_NO_CELLS)
    return _reopened(results, results.table("counts")["sample"])


def panel_of(results: Stored) -> Panel:
    step = results.model("channels", MatchChannels)
    if step is None or not results.has("kept"):
        raise InputError(_NO_CELLS)
    return step.panel


def readable(results: Stored, sample: Sample) -> set[str]:
    """The panel's channels that have a value in each of the sample's cells."""
    gapped = results.record["summary"]["preprocess"].get("not_finite_unused", ())
    # A projected file is matched on the model's channels alone.
    own = sample.renamed or {channel: channel for channel in panel_of(results).channels}
    return {channel for channel, name in own.items() if name not in gapped}


def read_kept_cells(results: Stored, name: str) -> pd.DataFrame:
    """One sample's cells: each marker as the steps left it, `event`, and any labels."""
    panel, cluster = panel_of(results), results.model("clusters", Cluster)
    reasons = results.table("samples").set_index("sample")["reason"]
    if name not in reasons:
        nearest = suggestion(str(name), reasons.index)
        raise InputError(f"These results have no sample '{name}'. {nearest}")
    if name not in set(results.detail("typed" if results.has("typed") else "kept")["sample"]):
        raise InputError(f"Sample '{name}' has no cells in these results: {reasons[name]}.")
    sample = _reopened(results, [name])[name]
    wanted = {*panel.with_role("marker"), *(cluster.channels if cluster else ())}
    wanted &= readable(results, sample)
    cells = sample.on(channel for channel in panel.channels if channel in wanted).read()
    labels = results.cells(name) if results.has("counts") else {"event": sample.events()}
    cells = cells.rename(columns=lambda channel: marker_column(panel.label(channel)))
    return pd.concat([cells, pd.DataFrame(labels)], axis=1)


def _reopened(results: Stored, names: Iterable[str]) -> Samples:
    problems, samples = Problems(), {}
    for name in names:
        path = Path(results.record["sample_files"][name])
        if not path.is_file() or file_digest(path) != results.record["inputs"][str(path)]:
            problems.add(f"{path} was moved or changed since the run. Run the study again first.")
        else:
            samples[name] = Sample(name, open_events(path))
    problems.raise_any()
    return resumed(samples, results, ())
