"""A run's results as Python objects, for scripts and notebooks."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from cytotopics.errors import InputError, listing
from cytotopics.store.folder import open_results, read_record
from cytotopics.store.layout import EARLY_PAGE, RECORD, REPORT
from cytotopics.store.stored import Stored

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Results:
    """The tables, cells and figures of one results folder.

    Each file in `tables/` is an attribute of the same name, such as `results.sample_topics`: a
    DataFrame with the file's columns, in which IDs are text. `run` is the content of `run.json`.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._stored = open_results(folder)
        self.run = read_record(folder / RECORD)
        present = (n for n in self.run["columns"] if (folder / "tables" / f"{n}.csv").exists())
        self.tables = {name: self._stored.table(name) for name in present}

    @property
    def warnings(self) -> list[str]:
        return list(self.run["warnings"])

    @property
    def report(self) -> Path | None:
        """Where the report is; None if the run stopped before it."""
        return self.folder / REPORT if REPORT in self._stored.files else None

    @property
    def preprocess_page(self) -> Path | None:
        """Where the page of gates and quality control is, if the run stopped after "preprocess"."""
        return self.folder / EARLY_PAGE if EARLY_PAGE in self._stored.files else None

    def cells(self, sample: str, panel: str | None = None) -> pd.DataFrame:
        """`event` (0-based row in the source file) and the labels of one sample's cells."""
        return self._of(panel).cells(sample)

    def events(self, sample: str, panel: str | None = None) -> pd.DataFrame:
        """One sample's kept cells: a column for each marker, then `event` and the labels.

        Values are compensated, transformed and batch-corrected, as clustering saw them. They are
        read from the sample's file, which must be unchanged and where it was.
        """
        from cytotopics.cells.kept_cells import read_kept_cells

        return read_kept_cells(self._of(panel), sample)

    def _of(self, panel: str | None) -> Stored:
        if (panel or "") not in (self._stored.panels or [""]):
            known = listing(self._stored.panels) or "none"
            raise InputError(
                f"Say which panel is meant, if there are any. These results have {known}."
            )
        return self._stored.of_panel(panel) if panel else self._stored

    @property
    def figures(self) -> list[str]:
        """The names that `figure` accepts."""
        from cytotopics.report import figure_names

        return figure_names(self._stored)

    def figure(self, name: str) -> "Figure":
        """One figure of the report, drawn afresh as a matplotlib object."""
        from cytotopics.report import draw_figure

        return draw_figure(self._stored, name)

    def __getattr__(self, name: str) -> pd.DataFrame:
        tables: dict[str, pd.DataFrame] = vars(self).get("tables", {})
        if name not in tables and name in vars(self).get("run", {}).get("columns", ()):
            return self._stored.table(name)  # which says that its file is missing
        if name not in tables:
            raise AttributeError(f"These results have no '{name}'. Tables: {', '.join(tables)}.")
        return tables[name]

    def __fspath__(self) -> str:
        return str(self.folder)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.tables]

    def __repr__(self) -> str:
        return f"<cytotopics results in {self.folder}: {', '.join(self.tables)}>"


def load(folder: str | os.PathLike[str]) -> Results:
    """Open the results folder of a finished run."""
    return Results(Path(folder).absolute())
