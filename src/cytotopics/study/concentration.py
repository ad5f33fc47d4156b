"""The cells per µL of each sample, from a column of the sample table."""

import pandas as pd

from cytotopics.errors import InputError, listing
from cytotopics.notices import Notice
from cytotopics.study.sample_table import SampleTable

FAR = 100  # times the median, or less by as much: the mark of another unit


def read_concentration(
    samples: SampleTable, name: str, specimens: pd.Series, warnings: list[Notice]
) -> pd.Series:
    """By sample, without those that have none. A blank takes the mean of the tube's repeats."""
    table = samples.kept
    values = table.numbers(column := table.require(name))
    fault = "is not above zero. Leave the cell empty if the cells were not counted."
    table.refuse(column, list(table.frame[column][values <= 0]), fault)
    if values.isna().all():
        raise InputError(
            f"column '{column}' of {table.source} has no number. Fill in cells per µL."
        )
    values = values.fillna(values.groupby(specimens).transform("mean")).set_axis(samples.ids)
    values = values.sort_index()
    if missing := list(values.index[values.isna()]):
        text = (
            f"column '{column}' is empty for {listing(missing)}, which absolute counts leave out."
        )
        warnings.append(table.remark(text))
    usual = values.quantile(0.5, interpolation="lower")
    if odd := list(values.index[(values > usual * FAR) | (values < usual / FAR)]):
        text = f"in column '{column}', {listing(odd)} differ over {FAR}-fold from the median."
        warnings.append(table.remark(f"{text} Check that all are in cells per µL."))
    return values.dropna()
