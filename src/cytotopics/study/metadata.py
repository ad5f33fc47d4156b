"""What the study's tables say of each sample, to stand beside its results."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace

import pandas as pd

from cytotopics.errors import InputError
from cytotopics.study.cohort import Cohort
from cytotopics.study.design import Survival
from cytotopics.study.settings import Study
from cytotopics.tables.table import Table
from cytotopics.tables.values import cell_text, fold, number_readings

_PATH = re.compile(r"(/[^/\s]+/|[A-Za-z]:[\\/]|\\\\|[~.]+[\\/])|.*[\\/].*\.[A-Za-z]\w{1,6}$")
_CODE = re.compile(r"0\d|\d{16}|\d+[eE]\d")  # as a number it would lose digits, or its meaning


def sample_metadata(study: Study, cohort: Cohort, omitted: Collection[str]) -> pd.DataFrame:
    """By sample: the columns of the sample table and the clinical table, then the outcomes.

    Columns of paths are left out, and so are the `omitted` ones of the sample table. A clinical
    table may hold names and dates of birth, so it gives only what the study tests or adjusts for.
    """
    samples, headers = cohort.samples, cohort.headers
    unwanted = {headers.get("id"), headers.get("file"), *omitted}
    own = cohort.metadata[[x for x in cohort.metadata if x not in unwanted]]
    own = _typed(cohort.table, own[[x for x in own if fold(x) != "compensation"]])
    roles = (role for role in ("patient", "time", "condition", "batch") if role in headers)
    for role in roles:  # as text, under one spelling
        own[headers[role]] = samples[role]
    parts = {"sample table": own}
    if cohort.clinical:
        table, patients = cohort.clinical
        named = [*study.stats.covariates, *(x for each in study.outcomes for x in each.columns())]
        used = table.frame.columns.intersection([x for x in map(table.find, named) if x])
        rows = _typed(table, table.frame.loc[patients.index, used]).set_axis(patients)
        parts["clinical table"] = rows.reindex(samples["patient"]).set_axis(samples.index)
    outcomes = {}
    for each in cohort.design.outcomes:
        if isinstance(each, Survival):
            outcomes[f"{each.name} (duration)"] = samples["patient"].map(each.duration)
            outcomes[f"{each.name} (event)"] = samples["patient"].map(each.event).astype("Int64")
        else:
            outcomes[each.name] = cohort.design.by_sample(each)
    return side_by_side(parts | {"outcome": pd.DataFrame(outcomes, samples.index)})


def side_by_side(parts: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """On the rows of the first. A header that is taken gets its part's name, unless it repeats."""
    rows, columns = next(iter(parts.values())).index, dict[str, pd.Series]()
    for part, frame in parts.items():
        for header, values in frame.reindex(rows).items():
            name = str(header) or f"({part})"
            if name in columns and _meaning(columns[name]) == _meaning(values):
                continue
            while name in columns:
                name += f" ({part})"
            columns[name] = values
    return pd.DataFrame(columns, rows)


def _meaning(values: pd.Series) -> list[object]:
    """The level "0.0" says no more than the number 0."""
    return [number_readings(text).get(".", text) for text in map(cell_text, values)]


def _typed(table: Table, texts: pd.DataFrame) -> pd.DataFrame:
    """Some of the table's cells, with numbers as numbers where that loses nothing."""
    columns = {}
    for header, values in texts.items():
        if any(map(_PATH.match, values)):
            continue
        columns[header] = values
        own = replace(table, frame=values.to_frame())
        if own.is_numeric(header) and not any(map(_CODE.match, values)):
            with suppress(InputError):  # such as 1,234, which has two meanings
                numbers = own.numbers(header)
                if numbers.nunique() == values[numbers.notna()].nunique():  # unlike 1.1 and 1.10
                    columns[header] = numbers.convert_dtypes()
    return pd.DataFrame(columns, texts.index)
