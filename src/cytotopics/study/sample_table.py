"""The sample table: its columns, its IDs, and the rows that the study keeps."""

import re
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import pandas as pd

from cytotopics.errors import InputError, Problems, listing, located, suggestion
from cytotopics.notices import Notice, remark
from cytotopics.populations import in_panel
from cytotopics.study.controls import CONTROL_REASON, beyond_where, control_rows
from cytotopics.study.panels import one_row_each, panel_of_rows
from cytotopics.study.sample_files import file_stem
from cytotopics.study.settings import SampleSettings, Study
from cytotopics.study.spellings import HEADERS, likely_columns, natural_key, same_level
from cytotopics.tables.given import GivenTable
from cytotopics.tables.read import read_table
from cytotopics.tables.table import Table
from cytotopics.tables.values import fold


@dataclass(frozen=True)
class SampleTable:
    """The sample table. `kept`, `ids` and `patients` hold the kept rows only, `whole` every row.

    `columns` gives the header of each of id, file, patient, time and batch that the table has.
    `controls` has the batch controls' IDs by row, those left out too. None is among the kept rows.
    With `panels`, each of which has its own tubes' rows, there is one row for each specimen.
    """

    whole: Table
    kept: Table
    columns: dict[str, str]
    ids: pd.Series
    patients: pd.Series
    left_out: dict[str, str]
    controls: pd.Series
    panels: dict[str, "SampleTable"] = field(default_factory=dict)
    all_panels: tuple[str, ...] = ()  # even those that `where` leaves out


def read_sample_table(study: Study, problems: Problems, warnings: list[Notice]) -> SampleTable:
    settings = study.samples
    whole = read_table(settings.table, expect=[getattr(settings, role) for role in HEADERS])
    warnings += whole.warnings
    columns = _find_columns(whole, study, problems)
    if "id" in columns:
        ids = whole.frame[columns["id"]]
    elif "file" in columns:
        ids = whole.frame[columns["file"]].map(file_stem)
    else:
        raise InputError(*problems.found)
    ids = without_summary_rows(whole, ids, warnings)
    if ids.empty:
        raise InputError(f"{whole.source} has a header but no samples. Add one row for each.")
    controls = ids.index[:0]
    with problems.catch("[samples] batch_control"):
        controls = control_rows(whole.only(ids.index), study, columns)
    panels = pd.Series("", ids.index)
    if settings.panel:
        with located("[samples] panel"):
            panels = panel_of_rows(whole.only(ids.index), study, columns)
    reasons = _reasons_to_leave_out(
        whole.only(ids.index), ids, panels, controls, settings, problems
    )
    if study.counts:  # there are no cells to correct
        reasons = dict.fromkeys(controls, CONTROL_REASON) | reasons
    kept = ids.drop(list(reasons))
    if kept.index.isin(controls).all():
        raise InputError(
            *problems.found,
            f"{whole.source}: `where` and `exclude` leave no sample. Loosen them under [samples].",
        )
    rows = _Rows(ids, reasons, controls)
    if not settings.panel:
        return _keep(whole, columns, rows, study, problems, warnings)
    problems.add(
        *blank_cells(whole, whole.require(settings.panel), panels[kept.index] == "", "panel")
    )
    known = {name.casefold() for name in panels}
    for name in (name for name in study.panels if name.casefold() not in known):
        problems.add(f"[panels.{name}]: no row has that panel. {suggestion(name, panels.unique())}")
    names = sorted(set(panels[kept.index.difference(controls)]) - {""}, key=natural_key)
    tubes = {
        name: _keep(whole, columns, rows.only(panels == name), study, problems, [])
        for name in names
    }
    if names[1:] and kept.is_unique:
        problems.add(
            f"{whole.source}: no sample ID is in two panels, so nothing ties them together. Give "
            "the tubes of one specimen one ID."
        )
    rows = rows.only(~ids.index.isin(kept.index[kept.duplicated()]))
    specimens = one_row_each(whole, kept, panels, study, columns, problems)
    found = _keep(specimens, columns, rows, study, problems, warnings)
    return replace(found, panels=tubes, all_panels=tuple(panels.unique()))


class _Rows(NamedTuple):
    """By row: the ID, why it is left out if it is, and whether it is a batch control."""

    ids: pd.Series
    reasons: dict[int, str]
    controls: pd.Index

    def only(self, chosen: pd.Series) -> "_Rows":
        ids = self.ids[chosen]
        reasons = {row: why for row, why in self.reasons.items() if row in ids.index}
        return _Rows(ids, reasons, self.controls.intersection(ids.index))


def _keep(
    whole: Table,
    columns: dict[str, str],
    rows: _Rows,
    study: Study,
    problems: Problems,
    warnings: list[Notice],
) -> SampleTable:
    (ids, reasons, controls), settings = rows, study.samples
    kept, source = ids.drop(list(reasons)), columns.get("id", columns.get("file", ""))
    cure = "Give each sample its own ID" + ("" if "id" in columns else ", in a column 'sample'")
    if not settings.panel and (likely := likely_columns("panel", whole.frame.columns)):
        cure += (
            f', or set panel = "{likely[0]}" under [samples] if the rows are its antibody panels'
        )
    problems.add(*id_faults(whole, source, kept, "sample ID", cure))
    kept = kept[(kept != "") | ("id" not in columns)]
    kept = kept[~kept.duplicated()]
    used = set(kept)
    left_out = {ids[row]: why for row, why in reasons.items() if ids[row] and ids[row] not in used}
    kept = kept.drop(controls, errors="ignore")
    table = whole.only(kept.index)
    # Tests would count one patient's samples as several patients, so a warning is not enough.
    if study.outcomes or settings.condition or "time" in columns:
        problems.add(*_unused_column(table, columns, "patient"))
    else:
        warnings += map(remark, _unused_column(table, columns, "patient"))
    warnings += map(remark, _unused_column(table, columns, "time"))
    patients = _patients(table, columns.get("patient"), kept, problems)
    left_out = dict(sorted(left_out.items()))
    marked = ids[controls].drop([row for row in reasons if ids[row] in used], errors="ignore")
    marked = marked[~marked.isin(["", *kept]) & ~marked.duplicated()]
    return SampleTable(whole, table, columns, kept, patients, left_out, marked)


def _patients(table: Table, column: str | None, ids: pd.Series, problems: Problems) -> pd.Series:
    if column is None:
        return ids
    patients = table.frame[column]
    spellings = patients[(patients == "") | ~patients.duplicated()]
    cure = "Spell one patient in one way, and two patients in clearly different ways"
    problems.add(*id_faults(table, column, spellings, "patient", cure))
    return patients.where(patients != "", ids)


def _find_columns(table: Table, study: Study, problems: Problems) -> dict[str, str]:
    """A column that the study names must exist; of the defaults, only `file`."""
    columns = {}
    for role in HEADERS:
        name = getattr(study.samples, role)
        with problems.catch(f"[samples] {role}"):
            column = table.find(name)
            if column is not None:
                columns[role] = column
            elif role in study.samples.model_fields_set or (role == "file" and not study.counts):
                likely = likely_columns(role, table.frame.columns)
                hint = f'Set {role} = "{likely[0]}".' if likely else suggestion(name, table.frame)
                if role == "file" and not likely and not study.counts:
                    hint += " To start from counts instead of files, add a [counts] section."
                raise InputError(f"{table.source} has no column '{name}'. {hint}")
    if study.counts and "id" not in columns and not (study.counts.table and "file" in columns):
        columns["id"] = first = table.frame.columns[0]
        # Its IDs may be an index that looks like row numbers. A cluster must not stand in for them.
        has_no_index = isinstance(table.source, GivenTable) and not table.source.has_index
        if (
            has_no_index
            and study.counts.table in (None, table.source)
            and not study.counts.tables
            and table.is_numeric(first)
        ):
            problems.add(
                f"{table.source} has no column '{study.samples.id}', and '{first}' could hold IDs "
                "or counts. Give the index a name, or name the column of IDs with `id`."
            )
    return columns


def without_summary_rows(table: Table, ids: pd.Series, warnings: list[Notice]) -> pd.Series:
    """Drop the Total, or FlowJo's Mean and SD, from the foot of a table."""
    first = table.frame.iloc[:, 0]
    last = [fold(ids[row] or first[row]).rstrip(":") for row in ids.index[-3:]]
    for size in range(len(last), 0, -1):
        total = "((grand )?totals?|sum|mean|average|median)"
        if re.fullmatch(f"{total}(,({total}|sd|std|stdev))*", ",".join(last[-size:])):
            text = "at the foot of the table was taken for a summary, not a sample."
            warnings.append(table.remark(f"{listing(last[-size:])} {text}"))
            return ids.iloc[:-size]
    return ids


def _reasons_to_leave_out(
    table: Table,
    ids: pd.Series,
    panels: pd.Series,
    controls: pd.Index,
    settings: SampleSettings,
    problems: Problems,
) -> dict[int, str]:
    reasons: dict[int, str] = {}
    for name, wanted in settings.where.items():
        with problems.catch("[samples] where"):
            column = table.require(name)
            values = table.frame[column]
            if settings.panel:  # it may stand on one of a specimen's rows
                values = values.mask(
                    values == "", values.mask(values == "").groupby(ids).transform("first")
                ).fillna("")
            found = {value: same_level(value, values.unique()) for value in wanted}
            if unknown := [value for value in wanted if not found[value]]:
                raise InputError(
                    f"no row of {table.source} has {listing(unknown)} in column '{column}'. "
                    f"{suggestion(unknown[0], values.unique())}"
                )
            keep = [text for texts in found.values() for text in texts]
            values = values.drop(beyond_where(values, controls))
            for row, value in values[~values.isin(keep)].items():
                reasons.setdefault(row, f"left out by `where`: {column} is '{value}'")
    folded = ids.map(fold)
    for sample in settings.exclude:
        rows = ids.index[ids == sample if sample in ids.values else folded == fold(sample)]
        if rows.empty and settings.panel:  # one tube of a specimen
            rows = ids.index[[fold(x) == fold(sample) for x in map(in_panel, panels, ids)]]
        if rows.empty:
            problems.add(
                f"[samples] exclude: {table.source} has no sample '{sample}'. "
                f"{suggestion(sample, ids)}"
            )
        reasons |= dict.fromkeys(rows, "listed in `exclude`")
    return reasons


def blank_cells(table: Table, column: str, blank: pd.Series, what: str) -> list[str]:
    place = table.place(*blank.index[blank], column=column)
    fault = f"{place}: the {what} is missing. Fill it in, or leave the row out."
    return [fault] if blank.any() else []


def id_faults(table: Table, column: str, ids: pd.Series, what: str, cure: str) -> list[str]:
    """IDs that are blank, repeat, or differ only by case and so would share a file on Windows."""
    folded = ids[ids != ""].map(fold)
    clashes = list(ids.groupby(folded[folded.duplicated(keep=False)]))
    faults = blank_cells(table, column, table.frame.loc[ids.index, column] == "", what)
    for _, same in clashes[:10]:
        fault = f"is repeated as {listing(same.unique())}, which differ only in case or spacing"
        if same.nunique() == 1:
            fault = f"'{same.iloc[0]}' is repeated"
        faults.append(f"{table.place(*same.index, column=column)}: the {what} {fault}. {cure}.")
    if len(clashes) > 10:
        faults.append(f"{table.source}: {len(clashes) - 10} more {what}s are repeated.")
    return faults


def _unused_column(table: Table, columns: dict[str, str], role: str) -> list[str]:
    """Tell of a patient or visit column under another name than the study looks for."""
    likely = [] if role in columns else likely_columns(role, table.frame.columns)
    if not likely or not 1 < table.frame[likely[0]].nunique() < len(table.frame):
        return []
    effect, otherwise = {
        "patient": (
            "each sample would count as a separate patient",
            "; or, if that is right, name the column of sample IDs there",
        ),
        "time": ("all samples count as one visit", " if that is wrong"),
    }[role]
    return [
        f"{table.name} has a column '{likely[0]}' that the study does not use, so {effect}. "
        f'Set {role} = "{likely[0]}" under [samples]{otherwise}.'
    ]
