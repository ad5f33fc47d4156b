"""Read an openCyto gating template."""

import re
from difflib import get_close_matches

from cytotopics.cells.gating.opencyto.hierarchy import Hierarchy
from cytotopics.cells.gating.opencyto.rows import expand_row
from cytotopics.cells.gating.opencyto.template import Template, left_out
from cytotopics.errors import InputError, Problems
from cytotopics.tables.given import TableSource
from cytotopics.tables.read import read_table
from cytotopics.tables.table import Table
from cytotopics.tables.values import MISSING, fold

MAX_TEMPLATE_GATES = 500

REQUIRED = ("alias", "pop", "parent", "dims", "gating_method")
OPTIONAL = (
    *("gating_args", "collapseDataForGating", "groupBy"),
    *("preprocessing_method", "preprocessing_args", "controls"),
)


def read_template(path: TableSource, population: str | None = None) -> Template:
    """Read a template, refusing each unknown method, argument or parent, and each cycle.

    If `population` names a gate that needs none of the faulty rows, those are only left out.
    """
    table = read_table(path, expect=REQUIRED + OPTIONAL)
    hierarchy, warnings, rows = Hierarchy(), list(table.warnings), dict(_rows(table))
    for row, cells in rows.items():
        try:
            hierarchy.waiting += expand_row(row, cells, notes := list[str]())
            warnings += [table.remark(f"row {row}: {text}") for text in notes]
        except InputError as error:
            hierarchy.refuse(row, [cells["alias"], *cells["dims"].split(",")], error)
        if len(hierarchy.waiting) > MAX_TEMPLATE_GATES:
            raise InputError(f"{path} makes over {MAX_TEMPLATE_GATES} gates. Remove some.")
    hierarchy.arrange()
    faults = sorted(hierarchy.faults)
    rest = {row for row, _ in hierarchy.faults} | {draft.row for draft in hierarchy.waiting}
    lost = [(rows[row]["parent"], _called(rows[row])) for row in sorted(rest)]
    if faults and not (population and hierarchy.surely_has(population, lost)):
        raise InputError(*(f"{table.place(row)}: {text}" for row, text in faults))
    warnings += left_out((alias for _, alias in lost), [f"row {n}: {text}" for n, text in faults])
    return Template(rules=hierarchy.rules(), warnings=tuple(warnings))


def _called(cells: dict[str, str]) -> str:
    return (cells["dims"] if cells["alias"] in ("", "*") else cells["alias"])[:100]


def _rows(table: Table) -> list[tuple[int, dict[str, str]]]:
    headers = _headers(table)
    if not 0 < len(table.frame) <= MAX_TEMPLATE_GATES:
        raise InputError(
            f"{table.source} has {len(table.frame):,} rows. Give 1 to {MAX_TEMPLATE_GATES} gates."
        )
    rows = []
    for row, record in zip(table.frame.index, table.frame.to_dict("records"), strict=True):
        cells = {name: record[header] for name, header in headers.items()}
        # R writes NA into the cells that it leaves empty.
        blank = {name: "" for name in OPTIONAL if fold(cells.get(name, "")) in MISSING}
        rows.append((row, cells | blank))
    return rows


def _headers(table: Table) -> dict[str, str]:
    """Other columns may hold notes, but one that was meant as a setting must not be lost."""
    spelt = {_letters(column): column for column in table.frame.columns}
    problems, headers = Problems(), {}
    for name in REQUIRED + OPTIONAL:
        column = spelt.pop(_letters(name), None)
        with problems.catch():
            if column or name in REQUIRED:
                headers[name] = table.require(column or name)
    for name in sorted(set(OPTIONAL) - set(headers)):
        for near in get_close_matches(_letters(name), spelt, n=1, cutoff=0.85):
            problems.add(f"{table.source} has a column '{spelt[near]}'. Call it '{name}'.")
    problems.raise_any()
    return headers


def _letters(header: str) -> str:
    return re.sub(r"[\s_.-]", "", header).casefold()
