"""The user's names for clusters, and the clusters to drop."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import pandas as pd

from cytotopics.errors import InputError, listing
from cytotopics.notices import Notice
from cytotopics.populations import PANEL_MARK, in_panel
from cytotopics.tables.given import TableSource
from cytotopics.tables.read import read_table
from cytotopics.tables.table import Table
from cytotopics.tables.values import flag, fold

_MARKS = {"x": 1.0, "drop": 1.0, "keep": 0.0}


@dataclass(frozen=True)
class Annotations:
    """What an annotations table says.

    Names that differ only in case or spacing share the first spelling, so those clusters merge.
    """

    names: dict[str, str]  # of each cluster that was given one
    clusters: tuple[str, ...]  # all listed, named or not; "3" and "Cluster 3" are `cluster_3`
    clustering: str | None  # which clustering the table was made for, if it says
    warnings: tuple[Notice, ...]
    dropped: tuple[str, ...] = ()


def read_annotations(
    path: TableSource, panel: str = "", others: Collection[str] = (), shared: bool = False
) -> Annotations:
    """Read the columns `cluster`, `name` or `drop` or both, and perhaps `clustering`.

    With a `panel`, the rows of the `others` are passed over. In a table that is `shared` with them,
    each cluster must name its panel.
    """
    table = read_table(path, expect=["cluster", "name", "drop", "clustering"], ours_if="clustering")
    cluster_column, drop_column = table.require("cluster"), table.find("drop")
    name_column = table.find("name") if drop_column else table.require("name")
    written = table.frame[cluster_column]
    table.refuse(cluster_column, list(written[written == ""]), "names no cluster. Fill it in.")
    if panel:
        parts = [text.rpartition(PANEL_MARK) for text in written]
        whose = pd.Series([fold(each[0] or panel * (not shared)) for each in parts], written.index)
        fault = f"names no panel of this study. Write it as in '{in_panel(panel, 'cluster_1')}'."
        known = whose.isin([fold(each) for each in (panel, *others)])
        table.refuse(cluster_column, list(written[~known]), fault)
        own = table.frame.assign(**{cluster_column: [each[2].strip() for each in parts]})
        table = replace(table, frame=own[whose == fold(panel)])
        written = table.frame[cluster_column].astype(str)
    clusters = written.str.replace(
        r"(?i)^(?:cluster)?[ _]?0*([0-9]+)(?:\.0)?$", r"cluster_\1", regex=True
    )
    repeated = list(written[clusters.map(fold).duplicated(keep=False)])
    table.refuse(cluster_column, repeated, "is repeated. Keep one row for each cluster.")

    spellings: dict[str, str] = {}
    names = {
        cluster: spellings.setdefault(fold(name), name)
        for cluster, name in zip(
            clusters, table.frame[name_column] if name_column else (), strict=False
        )
        if name
    }
    column = table.find("clustering")
    prints = sorted({text.lower() for text in table.frame[column] if text}) if column else []
    if len(prints) > 1:
        raise InputError(
            f"{path}, column '{column}' mixes rows made for different clusterings "
            f"({listing(prints)}). Start again from the annotations table of the latest run."
        )
    dropped = tuple(clusters[_to_drop(table, drop_column)]) if drop_column else ()
    clustering = prints[0] if prints else None
    return Annotations(names, tuple(clusters), clustering, table.warnings, dropped)


def _to_drop(table: Table, column: str) -> list[bool]:
    said = {text: _MARKS.get(fold(text), flag(text)) for text in table.frame[column]}
    unknown = [text for text, meaning in said.items() if meaning is None]
    table.refuse(column, unknown, "is neither yes nor no. Write yes to drop the cluster.")
    return [said[text] == 1 for text in table.frame[column]]
