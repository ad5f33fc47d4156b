"""A first study file and sample table, put beside the data without overwriting anything."""

import io
import os
from dataclasses import dataclass
from pathlib import Path

from xlsxwriter import Workbook

from cytotopics.errors import InputError
from cytotopics.study.draft.content import study_text
from cytotopics.study.draft.from_counts import draft_from_counts
from cytotopics.study.draft.from_folder import draft_from_folder
from cytotopics.study.sample_files import is_fcs_name
from cytotopics.tables.formulas import csv_text
from cytotopics.tables.table import Table


@dataclass(frozen=True)
class WrittenDraft:
    """The study file, the files that were written, and what the user should look at."""

    study: Path
    written: tuple[Path, ...]
    notes: tuple[str, ...]


def draft_study(path: Path) -> WrittenDraft:
    """Draft study.toml, and samples.csv unless a sample table is there already.

    `path` is a folder of FCS or LMD files, which may lie in subfolders, or a table of counts.
    Single-stain controls among the files get a table of their own, single_stains.csv.
    """
    path = Path(path).absolute()
    is_folder = os.path.isdir(path)  # noqa: PTH112 (Path's can raise)
    if is_fcs_name(path.name) and not is_folder:
        raise InputError(f"{path} is one file of events. Give the folder that holds them all.")
    draft = draft_from_folder(path) if is_folder else draft_from_counts(path)
    study = (path if is_folder else path.parent) / "study.toml"
    if os.path.lexists(study):
        note = f"{study} exists, so nothing was written. Rename it to get a new draft."
        return WrittenDraft(study, (), (note,))
    contents = {}
    try:
        if draft.is_new:
            contents[study.with_name(draft.table.name)] = _table_bytes(draft.table)
        if draft.stains and draft.stains.is_new:
            contents[study.with_name(draft.stains.table.name)] = _table_bytes(draft.stains.table)
        contents[study] = study_text(draft, path.name if is_folder else path.stem).encode()
    except UnicodeEncodeError as error:
        raise InputError(
            f"{study.parent} has a file whose name is not valid text. Rename it."
        ) from error
    _create(contents)
    return WrittenDraft(study, tuple(contents), (*draft.notes, f'Next: cytotopics check "{study}"'))


def _table_bytes(table: Table) -> bytes:
    if table.source.suffix == ".xlsx":
        packed = io.BytesIO()
        with Workbook(packed, {"in_memory": True}) as book:
            sheet = book.add_worksheet("samples")
            for number, row in enumerate([list(table.frame), *table.frame.to_numpy()]):
                for column, cell in enumerate(row):
                    sheet.write_string(number, column, cell)
        return packed.getvalue()
    text = csv_text(table.frame, table.delimiter)
    # Without the byte-order mark, Excel garbles accents and then saves them garbled.
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def _create(contents: dict[Path, bytes]) -> None:
    """Write all of the files or none."""
    created: list[Path] = []
    try:
        for path, content in contents.items():
            with path.open("xb") as file:
                created.append(path)
                file.write(content)
    except OSError as error:
        for file_path in created:
            file_path.unlink()
        raise InputError(
            f"{path} cannot be written: {error.strerror}. Copy the data to a folder that you can "
            "write to."
        ) from error
