"""From the paths in a sample table to the files on this machine."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from functools import cache
from pathlib import Path, PureWindowsPath

import pandas as pd

from cytotopics.errors import InputError, Problems, listing
from cytotopics.notices import Notice, remark
from cytotopics.tables.table import Table
from cytotopics.tables.values import fold

FCS_SUFFIXES = (".fcs", ".lmd")
MOST_FILES_NAMED = 20


def is_fcs_name(name: str) -> bool:
    """macOS leaves a hidden "._" twin beside each file that it copies to a shared drive."""
    return name.lower().endswith(FCS_SUFFIXES) and not name.startswith(".")


def file_stem(written: str) -> str:
    return PureWindowsPath(written).stem


def _is_absolute(written: str) -> bool:
    return bool(re.match(r"[A-Za-z]:|~?[/\\]", written))


class FileFinder:
    """Finds files whatever their separators and letter case, or the machine they were listed on."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._listings: dict[Path, dict[str, list[str]]] = {}
        self.find = cache(self._find)

    def entries(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            self._listings[folder] = defaultdict(list)
            with suppress(OSError, ValueError):
                for path in folder.iterdir():
                    self._listings[folder][fold(path.name)].append(path.name)
        return self._listings[folder]

    def _find(self, written: str) -> Path | None:
        parts = [part for part in re.split(r"[/\\]", written) if part not in ("", ".")]
        if not _is_absolute(written):
            return self._walk(parts)
        here = os.path.expanduser(written.replace("\\", "/"))  # noqa: PTH111 (Path's can raise)
        if os.path.isfile(here):  # noqa: PTH113 (likewise)
            return Path(here).absolute()
        tails = (self._walk(parts[start:]) for start in range(1, len(parts)))
        return next(filter(None, tails), None)

    def _walk(self, parts: list[str]) -> Path | None:
        path = self.folder
        for part in parts:
            names = [part] if part == ".." else self.entries(path).get(fold(part), [])
            if part not in names and len(names) != 1:
                return None
            path /= part if part in names else names[0]
        return path if path.is_file() else None


def finder_for(table: Table, column: str, study_folder: Path) -> FileFinder:
    """A column's paths all start from the study file's folder, or all from the table's.

    The one that leads to every file that the other does is taken. If neither does, it is refused.
    """
    if not isinstance(table.source, Path) or table.source.parent == study_folder:
        return FileFinder(study_folder)
    written = list(table.frame[column])
    finders = [FileFinder(study_folder), FileFinder(table.source.parent)]
    by_study, by_table = (
        {(text, path.resolve()) for text in written if (path := finder.find(text))}
        for finder in finders
    )
    if by_study >= by_table or by_study <= by_table:
        return finders[by_study < by_table]
    (one, here), (other, there) = min(by_study - by_table), min(by_table - by_study)
    raise InputError(
        f"{table.source}, column '{column}': the paths could start from the study file ('{one}' is "
        f"{here}) or from the table ('{other}' is {there}). Write the paths in full, or keep the "
        "table beside the study file."
    )


def locate(table: Table, column: str, finder: FileFinder, problems: Problems) -> pd.Series:
    """The file of each row, or None where it is missing, which is a problem."""
    written = table.frame[column]
    found = pd.Series([finder.find(text) for text in written], written.index, dtype=object)
    lost = written[found.isna()]
    for row, text in lost.head(MOST_FILES_NAMED).items():
        problems.add(f"{table.place(row, column=column)}: {_not_found(text, finder)}")
    if len(lost) > MOST_FILES_NAMED:
        problems.add(
            f"{table.source}: {len(lost) - MOST_FILES_NAMED} more files in column '{column}' are "
            f"missing too: {listing(lost.iloc[MOST_FILES_NAMED:])}."
        )
    for path, texts in written.groupby(found.map(str, na_action="ignore")):
        moved = {fold(text.replace("\\", "/")) for text in texts if _was_moved(text, Path(path))}
        if len(moved) > 1:
            problems.add(
                f"{table.source}, column '{column}': {listing(texts.unique())} are not on this "
                f"machine, and all lead to {path}. Write the paths relative to the study file."
            )
    return found


def _was_moved(written: str, found: Path) -> bool:
    return _is_absolute(written) and not written.startswith("~") and Path(written) != found


def _not_found(written: str, finder: FileFinder) -> str:
    if not written:
        return "no file is named. Name one, or leave the sample out with `exclude`."
    path = PureWindowsPath(written)
    folder = finder.folder if _is_absolute(written) else finder.folder.joinpath(*path.parts[:-1])
    entries = finder.entries(folder)
    near = get_close_matches(fold(path.name), entries, n=1)
    hint = f" The nearest name there is '{entries[near[0]][0]}'." if near else ""
    return (
        f"the file '{written:.200}' was not found in {finder.folder}.{hint} "
        "Mend the path, or leave the sample out with `exclude`."
    )


def file_warnings(
    table: Table, column: str, found: pd.Series, finder: FileFinder
) -> Iterator[Notice]:
    """Tell of files found elsewhere than written, listed twice, or not listed in any row."""
    name, written = table.name, table.frame[column]
    if moved := [path.name for row, path in found.items() if _was_moved(written[row], path)]:
        yield table.remark(
            f"{len(moved)} paths are not on this machine, so the files of the same names under "
            f"{finder.folder} were read: {listing(moved, 3)}."
        )
    resolve = cache(Path.resolve)
    real = found.map(resolve)
    if twice := sorted({path.name for path in real[real.duplicated()]}):
        yield remark(
            f"{name} lists the same file for more than one sample: {listing(twice)}. "
            "Its cells count once for each."
        )
    listed = {resolve(path) for path in map(finder.find, written) if path}
    unlisted = sorted(
        entry
        for folder in {path.parent for path in found}
        for entries in finder.entries(folder).values()
        for entry in entries
        if is_fcs_name(entry) and not _is_among(folder / entry, listed)
    )
    if unlisted:
        yield remark(
            f"{name} does not list these FCS files, which lie beside listed ones and were not "
            f"read: {listing(unlisted)}."
        )


def _is_among(path: Path, real: set[Path]) -> bool:
    return path in real or Path(os.path.realpath(path)) in real
