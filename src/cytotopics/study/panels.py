"""A sample table with a row for each antibody panel that a specimen was stained with."""

from dataclasses import replace

import pandas as pd

from cytotopics.errors import InputError, Problems, listing
from cytotopics.populations import PANEL_MARK
from cytotopics.study.settings import Study
from cytotopics.study.spellings import usual_spellings
from cytotopics.tables.table import Table
from cytotopics.tables.values import MISSING, fold


def panel_of_rows(table: Table, study: Study, columns: dict[str, str]) -> pd.Series:
    """Each row's panel, under one spelling."""
    column = table.require(study.samples.panel or "")
    if "id" not in columns:
        raise InputError(
            f"{table.source} has no column '{study.samples.id}'. Give the tubes of one specimen "
            "one ID there, or name that column with `id`."
        )
    written = table.frame[column]
    table.refuse(
        column, [x for x in written if PANEL_MARK in x], f"has a '{PANEL_MARK}'. Rename it."
    )
    return written.map(usual_spellings(written))


def one_row_each(
    table: Table,
    ids: pd.Series,
    panels: pd.Series,
    study: Study,
    columns: dict[str, str],
    problems: Problems,
) -> Table:
    """With each specimen's first row saying what its tubes, which have these `ids`, agree on.

    Tubes that were run in different batches make a batch of that combination.
    """
    frame, settings = table.frame.copy(), study.samples
    named = [settings.condition or "condition", settings.batch_control, *study.stats.covariates]
    named += [column for outcome in study.outcomes for column in outcome.columns()]
    shared = {columns.get("patient"), columns.get("time"), *map(table.find, filter(None, named))}
    first = ids.index.to_series().groupby(ids).transform("first")
    for column, texts in table.frame.loc[ids.index].items():
        given = texts[~texts.map(fold).isin(MISSING)]
        said = given.map(usual_spellings(given)).groupby(first).unique()
        torn = said[said.map(len) > 1]
        frame.loc[said.index, column] = given.groupby(first).first()
        frame.loc[torn.index, column] = ""
        if column == columns.get("batch"):
            runs = (panels[given.index] + " " + given.map(usual_spellings(given))).sort_values()
            frame.loc[torn.index, column] = runs.groupby(first).agg(", ".join)
        if column in shared and len(torn):
            row = torn.index[0]
            frame.loc[torn.index, column] = torn.str[0]
            problems.add(
                f"{table.place(*first.index[first == row], column=column)}: the tubes of "
                f"'{ids[row]}' differ ({listing(torn[row])}), though they are of one specimen. "
                "Correct that, or give each specimen its own ID."
            )
    return replace(table, frame=frame)
