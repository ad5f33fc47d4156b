"""What a draft will say, and its wording in TOML."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from cytotopics.errors import InputError, listing
from cytotopics.study.outcomes import MOST_NUMERIC_LEVELS
from cytotopics.study.spellings import likely_columns, natural_key, squash, usual_spellings
from cytotopics.study.tubes import splits, unexplained
from cytotopics.study.visits import read_visits
from cytotopics.tables.read import read_table
from cytotopics.tables.table import Table
from cytotopics.tables.values import MISSING, flag, fold, number_readings

MAX_TRIED_BYTES = 2_000_000
MOST_TABLES_TRIED = 30
MOST_OUTCOMES_OFFERED = 12

_SAYS_NOTHING = re.compile(r"(fcs|raw|data|files?|counts?|[\W_])*", re.I)  # as a study's name

EVENT_TABLES = (
    "For tables of events, list them in a column 'file' of samples.csv, and give init its folder."
)

_TYPED_IN = re.compile(r"(?i)\.([ct]sv|txt|xlsx?)")
_PREPROCESS = """\
# compensation = "auto"    # each file's own matrix; or "none", or a matrix file
# transform = "auto"       # or "biexponential", "logicle", "arcsinh", "none"
# gating = "template.csv"  # an openCyto template or a FlowJo workspace; without it, a cleanup
# population = "T"         # the cell type, or the gate, whose cells go on
# panel = "panel.csv"      # channel, then marker, if the files' labels are missing or differ

# [cluster]
# markers = ["CD4", "CD8"] # without it, every stained channel but scatter, time and viability
"""


@dataclass(frozen=True)
class StainDraft:
    """The table of single stains. Unless it is `ready`, the study file only offers it."""

    table: Table
    is_new: bool
    ready: bool
    note: str


@dataclass
class Draft:
    """`columns` gives the header for each key of [samples]; `selection` and `counts` more keys."""

    table: Table
    is_new: bool
    columns: dict[str, str]
    selection: dict[str, Any] = field(default_factory=dict)
    counts: dict[str, object] | None = None
    notes: list[str] = field(default_factory=list)
    stains: StainDraft | None = None


def tables_in(folder: Path) -> Iterator[Table]:
    """The small, readable tables of a folder, those named like sample sheets first."""
    paths = [path for path in folder.glob("[!.~]*") if _TYPED_IN.fullmatch(path.suffix)]
    paths.sort(key=lambda p: (p.stem != "samples", not re.search("(?i)sample|meta", p.stem), p))
    for path in paths[:MOST_TABLES_TRIED]:
        try:
            if path.is_file() and path.stat().st_size <= MAX_TRIED_BYTES:
                yield read_table(path)
        except InputError:
            if path.stem == "samples":
                raise


def new_table(
    folder: Path, frame: pd.DataFrame, delimiter: str = ",", stem: str = "samples"
) -> Table:
    """A CSV file, unless a spreadsheet would run one of its cells as a formula."""
    cells = (*frame.columns, *frame.to_numpy().ravel())
    has_formula = any(re.match(r"[=+@-].*\w", cell) and not number_readings(cell) for cell in cells)
    suffix = ".xlsx" if has_formula else ".csv"
    paths = (folder / f"{stem}{f'_{n}' if n > 1 else ''}{suffix}" for n in count(1))
    path = next(path for path in paths if not os.path.lexists(path))
    return Table(path, frame, delimiter, header=(1, list(frame)))


def recognise(draft: Draft) -> None:
    """Find the table's columns for sample, patient, visit and batch by their headers."""
    frame = draft.table.frame
    for role in ("id", "patient", "time", "batch"):
        for column in likely_columns(role, frame):
            is_unique = not frame.duplicated([column, draft.columns.get("panel", column)]).any()
            if (frame[column] != "").any() and (role != "id" or is_unique):
                draft.columns.setdefault(role, column)
    words = {"id": "sample ID", "time": "visit"}
    used = (f"'{name}' as the {words.get(key, key)}" for key, name in draft.columns.items())
    draft.notes.append(f"The study takes {', '.join(used)}. Check that this is right.")
    if "patient" not in draft.columns:
        draft.notes.append(
            "No patient column was recognised, so each sample counts as a separate patient. If "
            "anyone gave several samples, name the column with `patient`."
        )


def toml_value(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {toml_value(each)}" for key, each in value.items()) + " }"
    if isinstance(value, list) and len(str(value)) > 80:
        return "[\n" + "".join(f"    {toml_value(each)},\n" for each in value) + "]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _settings(values: dict) -> str:
    return "".join(f"{key} = {toml_value(value)}\n" for key, value in values.items())


def _commented(text: str) -> str:
    return "".join(f"# {line}\n" for line in text.removesuffix("\n").split("\n"))


def study_text(draft: Draft, name: str) -> str:
    """The study file. Whatever is only a guess is commented out, and added to the notes."""
    samples = {"table": draft.table.name, **draft.columns, **draft.selection}
    return "\n".join(
        [
            "# Drafted by `cytotopics init`. Paths are relative to this file.\n"
            "# To use a setting, remove the # before it and before its [section].\n",
            "# " * bool(_SAYS_NOTHING.fullmatch(name))
            + f"name = {toml_value(name)}  # the report's title\n",
            "[samples]\n" + _settings(samples) + _visit_lines(draft) + _tube_lines(draft),
            _preprocess(draft) if draft.counts is None else "[counts]\n" + _settings(draft.counts),
            '# [topics]\n# k = "auto"  # or the number of topics\n',
            *map(_commented, _outcome_blocks(draft)),
        ]
    )


def _preprocess(draft: Draft) -> str:
    if draft.stains is None:
        return _commented("[preprocess]") + _PREPROCESS
    stains = "[preprocess]\n" + _settings({"single_stains": draft.stains.table.name})
    return (stains if draft.stains.ready else _commented(stains)) + _PREPROCESS


def _described(draft: Draft) -> Iterator[tuple[str, pd.Series, bool]]:
    """Each spare column's values, and whether they belong to the patient."""
    frame = draft.table.frame
    patients = frame[draft.columns["patient"]] if "patient" in draft.columns else frame.index
    taken = {"", "compensation", *draft.columns.values(), *draft.table.repeated}
    for column in frame:
        if column not in taken:
            values = frame[column].map(usual_spellings(frame[column]))
            values = values.mask(values.map(fold).isin(MISSING))
            yield column, values.dropna(), bool((values.groupby(patients).nunique() < 2).all())


def _visit_lines(draft: Draft) -> str:
    if (column := draft.columns.get("time")) is None:
        return ""
    table = draft.table.only(draft.table.frame[column] != "")
    try:
        _, visits = read_visits(table, column, None)
    except InputError:
        names = sorted(set(usual_spellings(table.frame[column]).values()), key=natural_key)
        draft.notes.append(f"The values of '{column}' do not tell their order: set `time_order`.")
        return _commented(
            "List the visits from first to last:\n" + _settings({"time_order": names})
        )
    if len(visits) > 1:
        draft.notes.append(f"The visits are ordered {listing(visits)}.")
    return ""


def _tube_lines(draft: Draft) -> str:
    """The choices for a column that tells apart a patient's tubes of one visit."""
    frame, keys = draft.table.frame, [draft.columns.get(role) for role in ("patient", "time")]
    if keys[0] is None:
        return ""
    if "panel" in draft.columns and "id" in draft.columns:
        draft = replace(draft, table=draft.table.only(~frame[draft.columns["id"]].duplicated()))
        frame = draft.table.frame
    spare = [column for column, _, _ in _described(draft)]
    named = {fold(column): column for column in spare}
    for role in ("condition", "replicate"):
        specimens = frame.groupby([key for key in keys if key]).ngroup()
        if role in named and splits(draft.table, named[role], specimens):
            draft.notes.append(f"Column '{named[role]}' is taken as the {role} of each tube.")
            spare.remove(named[role])
            keys += [named[role]] * (role == "condition")
    columns, _ = unexplained(draft.table, spare, specimens, [], draft.columns.get("batch"))
    roles = {"time": "visits"} if keys[1] is None else {}
    roles |= {} if keys[2:] else {"condition": "stimuli or tissues, to compare"}
    roles |= {"replicate": "repeats, to pool"}
    draft.notes += [
        f"Column '{column}' tells a patient's tubes apart. Say what it is in study.toml, with "
        f"{' or '.join(f'`{role}`' for role in roles)}."
        for column in columns
    ]
    lines = [f"{x} = {toml_value(c)}  # {y}\n" for c in columns for x, y in roles.items()]
    return "".join(map(_commented, lines))


def _outcome_blocks(draft: Draft) -> list[str]:
    where = draft.selection.get("where", ())
    fixed = {c: values for c, values, is_fixed in _described(draft) if is_fixed and c not in where}
    offers: dict[str, str] = {}
    for name, duration, event in list(_survival_pairs(draft.table, fixed)):
        offers[name] = _settings({"name": name, "duration": duration, "event": event})
        fixed = {c: values for c, values in fixed.items() if c not in (duration, event)}
    for column, values in fixed.items():
        levels = sorted(set(values), key=natural_key)
        is_group = 1 < len(levels) <= MOST_NUMERIC_LEVELS and len(levels) < len(values)
        is_measure = len(levels) > MOST_NUMERIC_LEVELS and draft.table.is_numeric(column)
        if is_group or (is_measure and not re.search("(?i)id$", column)):
            about = toml_value(", ".join(levels)[:60])[1:-1] if is_group else "a measure"
            offers[column] = _settings({"name": column, "column": column})[:-1] + f"  # {about}"
    names = list(offers)[:MOST_OUTCOMES_OFFERED]
    draft.notes.append(
        f"No outcome is tested yet. study.toml offers {listing(names, len(names))} as comments."
        if names
        else f"No outcome is tested yet. Add a column to {draft.table.name}, and name it under "
        "[[outcomes]]."
    )
    example = _settings({"name": "response", "column": "response"})
    return ["[[outcomes]]\n" + text for text in [offers[name] for name in names] or [example]]


def _survival_pairs(table: Table, columns: dict[str, pd.Series]) -> Iterator[tuple[str, str, str]]:
    """Columns such as OS_months and OS_event."""
    for event, values in columns.items():
        named = re.fullmatch(r"(?i)(.+?)[ _.]?(event|status)", event)
        if named and all(flag(text) is not None for text in values):
            pattern = re.escape(squash(named[1])) + "(time|mos?|months?|days?|weeks?|years?)?"
            for duration in columns:
                if re.fullmatch(pattern, squash(duration)) and table.is_numeric(duration):
                    yield named[1], duration, event
