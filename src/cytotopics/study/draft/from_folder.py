"""The draft for a folder of FCS files."""

import os
from pathlib import Path

import pandas as pd

from cytotopics.errors import InputError, listing
from cytotopics.study.draft.content import (
    EVENT_TABLES,
    Draft,
    StainDraft,
    new_table,
    recognise,
    tables_in,
)
from cytotopics.study.draft.file_names import controls, describe
from cytotopics.study.draft.from_panels import name_tubes, panel_column, panels_of
from cytotopics.study.draft.from_stains import draft_stains
from cytotopics.study.sample_files import FCS_SUFFIXES, FileFinder, file_stem, is_fcs_name
from cytotopics.study.spellings import likely_columns, natural_key
from cytotopics.study.stain_table import UNSTAINED, stain_columns
from cytotopics.tables.read import TABLE_SUFFIXES
from cytotopics.tables.table import Table
from cytotopics.tables.values import fold

MAX_FOLDER_ENTRIES = 200_000

_LEFT_OUT = "Left out as controls, by their names: {}. If any is a sample, {}."
_PANELS = (
    "The files have {} different sets of antibodies. If those are panels, give the tubes of one "
    "specimen one ID in {}, and name the column of panels with `panel`."
)


def draft_from_folder(folder: Path) -> Draft:
    finder, paths = FileFinder(folder), _fcs_files(folder)
    tables = [(table, c) for table in tables_in(folder) if (c := _file_column(table, finder))]
    stains = draft_stains(folder, paths)
    if given := next((table for table, _ in tables if _lists_stains(table)), None):
        note = f"{given.name} lists single stains, so compensation comes from them."
        stains = StainDraft(given, is_new=False, ready=True, note=note)
    columns = stains and stain_columns(stains.table)
    listed = {*map(finder.find, stains.table.frame[columns[0]])} if stains and columns else set()
    if sheet := next(((table, c) for table, c in tables if not _lists_stains(table)), None):
        draft = _from_table(*sheet, listed - {None}, finder)
    else:
        draft = _from_names(folder, [path for path in paths if folder / path not in listed])
    if stains:
        draft.stains = stains
        draft.notes.append(stains.note)
    return draft


def _file_column(table: Table, finder: FileFinder) -> str | None:
    for column in table.frame:
        suffixes = FCS_SUFFIXES + TABLE_SUFFIXES * bool(likely_columns("file", [column]))
        names = [text for text in table.frame[column] if text.lower().endswith(suffixes)]
        if any(map(finder.find, names)):
            return column
    return None


def _lists_stains(table: Table) -> bool:
    """A sample sheet may name a dye too, but not another one in every row."""
    columns = stain_columns(table)
    dyes = [dye for dye in table.frame[columns[1]] if not UNSTAINED.search(dye)] if columns else []
    return len(set(dyes)) == len(dyes) > 0


def _fcs_files(folder: Path) -> list[str]:
    """Paths from `folder`, less those in hidden folders and in the results of earlier runs."""
    paths, seen = [], 0
    for parent, folders, names in os.walk(folder):
        seen += len(folders) + len(names)
        if seen > MAX_FOLDER_ENTRIES:
            raise InputError(
                f"{folder} holds over {MAX_FOLDER_ENTRIES:,} files. Give the folder of one study."
            )
        folders[:] = [
            name
            for name in folders
            if not name.startswith((".", "__")) and not os.path.lexists(f"{parent}/{name}/run.json")
        ]
        inside = Path(parent).relative_to(folder)
        paths += [(inside / name).as_posix() for name in names if is_fcs_name(name)]
    return sorted(paths, key=natural_key)


def _from_table(table: Table, column: str, stains: set[Path | None], finder: FileFinder) -> Draft:
    draft = Draft(table, is_new=False, columns={"file": column})
    draft.notes.append(f"{table.name} lists the files, so it serves as the sample table.")
    written = table.frame[column].map(lambda text: text.replace("\\", "/"))
    is_control = written.isin(controls(list(written))) | written.map(finder.find).isin(stains)
    draft.table = table.only(~is_control)
    panels = panels_of([finder.find(text) for text in draft.table.frame[column]])
    if _are_several(panels):
        if named := panel_column(draft.table.frame, panels):
            draft.columns["panel"] = named
        else:
            draft.notes.append(_PANELS.format(max(panels) + 1, table.name))
    recognise(draft)
    if is_control.any():
        ids = table.frame[draft.columns["id"]] if "id" in draft.columns else written.map(file_stem)
        left_out = sorted(set(ids[is_control]), key=natural_key)
        draft.selection["exclude"] = left_out
        draft.notes.append(_LEFT_OUT.format(listing(left_out, 20), "take it out of `exclude`"))
    return draft


def _from_names(folder: Path, paths: list[str]) -> Draft:
    if not paths:
        raise InputError(
            f"{folder} has no .fcs or .lmd files. Give their folder, or the file of a count table. "
            + EVENT_TABLES
        )
    frame = pd.DataFrame({"sample": _sample_ids(paths), "file": paths}, dtype=object)
    is_control = frame["file"].isin(controls(paths))
    kept = frame[~is_control]
    panels = panels_of([folder / path for path in kept["file"]])
    several = _are_several(panels) and -1 not in panels
    tubes = name_tubes(list(kept["file"]), panels) if several else None
    stems, is_paired = [file_stem(path) for path in kept["file"]], False
    if tubes is not None:
        frame["panel"] = pd.Series(list(tubes["panel"]), kept.index).reindex(frame.index).fillna("")
        if is_paired := all(tubes["sample"]):
            frame.loc[kept.index, "sample"] = stems = list(tubes["sample"])
            kept = frame[~is_control]
    distinct = list(dict.fromkeys(stems)) if is_paired else stems
    told = describe(distinct)
    if is_paired:
        told = {key: [values[distinct.index(x)] for x in stems] for key, values in told.items()}
    for column, values in ({"patient": list(kept["sample"]), "time": ""} | told).items():
        frame[column] = ""
        frame.loc[kept.index, column] = values
    columns = {"id": "sample", "file": "file", "patient": "patient"}
    if "time" in told:
        columns["time"] = "time"
    if tubes is not None:
        columns["panel"] = "panel"
    draft = Draft(new_table(folder, frame), is_new=True, columns=columns)
    name = draft.table.name
    draft.notes.append(f"Found {len(distinct)} sample{'s' * (len(distinct) != 1)}.")
    if tubes is not None and is_paired:
        draft.notes.append(
            f"Their tubes are of the panels {listing(tubes['panel'].unique())}, and were paired by "
            f"their names. Check {name}."
        )
    elif _are_several(panels):
        draft.notes.append(_PANELS.format(max(panels) + 1, name))
    draft.notes.append(
        f"File names gave each sample's {' and '.join(told)}. Check {name}."
        if told
        else "The file names do not tell patient and visit, so each sample counts as a separate "
        f"patient at one visit. If anyone gave several samples, fill in patient and time in {name}."
    )
    if is_control.any():
        frame["kind"] = is_control.map({True: "control", False: "sample"})
        draft.selection["where"] = {"kind": ["sample"]}
        left_out = listing(frame["file"][is_control], 20)
        draft.notes.append(_LEFT_OUT.format(left_out, f"change its kind in {name}"))
    return draft


def _are_several(panels: list[int]) -> bool:
    return len(set(panels) - {-1}) > 1


def _sample_ids(paths: list[str]) -> list[str]:
    """File names if they all differ, and otherwise with their folders, then their extensions."""
    stems = [file_stem(path) for path in paths]
    whole = [path.replace("/", "_") for path in paths]
    for ids in (stems, [name.rpartition(".")[0] for name in whole], whole):
        if len(set(map(fold, ids))) == len(ids):
            return ids
    return [f"{name}_{number}" for number, name in enumerate(stems, start=1)]
