"""Cells counted in each sample and cluster, for a study that starts from counts."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from cytotopics.errors import InputError, Problems, listing
from cytotopics.notices import Notice, remark
from cytotopics.study import cluster_columns
from cytotopics.study.sample_table import SampleTable, id_faults, without_summary_rows
from cytotopics.study.settings import Study
from cytotopics.study.spellings import loose_id
from cytotopics.tables.cell_labels import count_cells
from cytotopics.tables.read import read_table
from cytotopics.tables.table import Table
from cytotopics.tables.values import MISSING, fold

MAX_COUNT = 10**12
MOST_COLUMNS_NAMED = 5
ROUNDED_PERCENT_TOTALS = (80, 115)  # errors add up over clusters, and rare ones round to 0


def read_counts(
    study: Study, samples: SampleTable, warnings: list[Notice], of_panel: bool = False
) -> pd.DataFrame:
    """Integer counts, one row for each kept sample. A table `of_panel` may lack some."""
    settings = study.counts
    assert settings is not None
    path = settings.table or study.samples.table
    if isinstance(path, Path) and path.suffix.lower() == ".h5ad":
        counts = count_cells(path, settings.sample_column, settings.cluster_column, warnings)
        ids = pd.Series(counts.index, counts.index)
        clusters = cluster_columns.matching(list(counts), settings.columns or ["*"], path)
        rows = _rows_of(samples, ids, path, of_panel, warnings)
        return counts.loc[rows, clusters].set_axis(rows.index)

    problems = Problems()
    one, other = (t.resolve() if isinstance(t, Path) else t for t in (path, study.samples.table))
    if one == other:
        table, id_column, names = samples.kept, samples.columns.get("id", ""), samples.ids
    else:
        table = read_table(path, expect=[study.samples.id])
        warnings += table.warnings
        id_column = table.find(study.samples.id) or table.frame.columns[0]
        ids = _sample_ids(table, id_column, samples, problems, warnings)
        table = table.only(ids.index)
        with problems.catch():
            rows = _rows_of(samples, ids, path, of_panel, warnings)
            table, names = table.only(list(rows)), rows.index
    with problems.catch():
        clusters = cluster_columns.choose(table, id_column, study, warnings)
        stained = ~table.frame[clusters].map(fold).isin(MISSING).all(axis=1) | (not of_panel)
        counts = _whole_numbers(table.only(stained), clusters)
    problems.raise_any()
    counts = cluster_columns.without_total(counts, table, warnings)
    if len(counts) > 2 and counts.sum(axis=1).between(*ROUNDED_PERCENT_TOTALS).all():
        raise InputError(
            f"{path}: every sample adds up to about 100, so these look like rounded percentages. "
            "Give the numbers of cells instead."
        )
    return counts.set_axis(pd.Index(names)[stained])


def _sample_ids(
    table: Table, column: str, samples: SampleTable, problems: Problems, warnings: list[Notice]
) -> pd.Series:
    ids = without_summary_rows(table, table.frame[column], warnings)
    if not ids.isin(samples.ids).any() and samples.ids.isin(table.frame.columns).any():
        raise InputError(
            f"{table.source} has the samples in columns. Transpose it, to one row for each sample."
        )
    problems.add(*id_faults(table, column, ids, "sample ID", "Keep one row for each sample"))
    return ids[ids != ""]


def _rows_of(
    samples: SampleTable, ids: pd.Series, place: object, may_lack: bool, warnings: list[Notice]
) -> pd.Series:
    """The row of `ids` by kept sample, in the order of the sample table."""
    row_of = {fold(sample): row for row, sample in ids.items()}
    row_of |= {sample: row for row, sample in ids.items()}
    listed = {fold(sample) for sample in (*samples.ids, *samples.left_out)}
    extra = sorted(sample for sample in ids if fold(sample) not in listed)
    name = samples.kept.name
    absent = sorted(sample for sample in samples.ids if fold(sample) not in row_of)
    alike = set(map(loose_id, absent)) & set(map(loose_id, extra))
    if absent and (not may_lack or alike or len(absent) == len(samples.ids)):
        others = f" It has counts for {listing(extra)}, which {name} lacks." if extra else ""
        zeros = " Leading zeros and punctuation count." if alike else ""
        raise InputError(
            f"{place} has no counts for these samples of {name}: {listing(absent)}.{others} Spell "
            f"the IDs alike in both, or leave the samples out with `exclude`.{zeros}"
        )
    if extra:
        text = f"These samples have counts but no row in {name}, so they were not used"
        warnings.append(remark(f"{text}: {listing(extra, 20)}."))
    found = (sample for sample in samples.ids if fold(sample) in row_of)
    return pd.Series({sample: row_of.get(sample, row_of[fold(sample)]) for sample in found})


def _whole_numbers(table: Table, clusters: list[str]) -> pd.DataFrame:
    cells = _without_separators(table.frame[clusters], table.delimiter)
    counts, problems = {}, Problems()
    for cluster in clusters:
        if all(text.isascii() and text.isdigit() and len(text) < 13 for text in cells[cluster]):
            counts[cluster] = cells[cluster].astype(np.int64)
        else:
            with problems.catch():
                counts[cluster] = _checked_counts(table, cluster)
    if more := len(problems.found[MOST_COLUMNS_NAMED:]):
        raise InputError(
            *problems.found[:MOST_COLUMNS_NAMED],
            f"{table.source}: {more} more columns do not hold counts. If they are not clusters: "
            f"{cluster_columns.NAME_THE_CLUSTERS}",
        )
    problems.raise_any()
    return pd.DataFrame(counts)


def _without_separators(cells: pd.DataFrame, delimiter: str) -> pd.DataFrame:
    """Beside 567, and with no plain number over 999, the count 1,234 is not a fraction."""
    texts = pd.unique(cells.to_numpy().ravel())
    for mark in "," if delimiter in ("", ",") else ",.":
        pattern = re.compile(rf"0|[1-9][0-9]{{0,2}}([{mark}][0-9]{{3}})*")
        if all(map(pattern.fullmatch, texts)) and any(len(t) == 3 and t != "100" for t in texts):
            return cells.replace(f"[{mark}]", "", regex=True)
    return cells


def _checked_counts(table: Table, column: str) -> pd.Series:
    values = table.numbers(column)
    for wrong, fault in (
        (values.isna(), "is a missing count. Type 0 if no cell was counted."),
        (values < 0, "is a negative count. Give numbers of cells."),
        (values > MAX_COUNT, f"is over the limit of {MAX_COUNT:,} cells. Give numbers of cells."),
        (
            values % 1 != 0,
            "is not a whole number. Are these percentages or fractions? Give numbers of cells, "
            "as the model weighs each sample by them.",
        ),
    ):
        table.refuse(column, list(table.frame[column][wrong]), fault)
    return values.astype(np.int64)
