"""One row of an openCyto template, expanded into the gates that it stands for."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product

from cytotopics.cells.gating.opencyto.arguments import (
    COMBINATIONS,
    DRAWN_IN_R,
    FORMULA,
    REFERENCE,
    build_method,
    method_name,
)
from cytotopics.cells.gating.opencyto.gate_methods import Fitted, Quantile, Tail
from cytotopics.cells.gating.opencyto.template import Controls
from cytotopics.errors import InputError
from cytotopics.tables.values import flag, number_readings

MAX_CELL_CHARACTERS = 500
MAX_ARGUMENT_CHARACTERS = 30_000
MAX_COMBINED = 8

_SIGNS = r"\+/-|-/\+|\+|-"
# Older templates put names before the signs, as in cd4+/-cd8+/-.
_POP = re.compile(rf"[^+/-]*({_SIGNS})(?:[^+/-]*({_SIGNS}))?")


@dataclass(frozen=True)
class RowGate:
    """A gate whose parent and references are still as the row spells them.

    It has a `method` of its own, or reuses gates: `references` from anywhere, or `siblings` by
    their aliases. With `joins`, the references make a formula.
    """

    row: int
    alias: str
    parent: str
    dims: tuple[str, ...]
    signs: str
    method: Fitted | None = None
    references: tuple[str, ...] = ()
    siblings: tuple[str, ...] = ()
    wanted: str = "+-"
    helper: bool = False
    pooled: bool = False
    group_by: tuple[str, ...] = ()
    joins: tuple[str, ...] = ()
    controls: Controls | None = None
    drawn_in_r: bool = False


def expand_row(row: int, cells: Mapping[str, str], notes: list[str]) -> list[RowGate]:
    """The gates of one row, under each of its parents. Remarks on it are added to `notes`."""
    name = method_name(cells["gating_method"][:MAX_CELL_CHARACTERS])
    for column, text in cells.items():
        most = MAX_ARGUMENT_CHARACTERS if column == "gating_args" else MAX_CELL_CHARACTERS
        if len(text) > most:
            raise InputError(f"{column} runs past {most:,} characters. Shorten it.")
    parents = _split(cells["parent"], ",")
    if not parents:
        raise InputError("parent is empty. Give root or another gate's alias.")
    base = RowGate(row, cells["alias"], "", (), "+", drawn_in_r=name in DRAWN_IN_R)
    if name == FORMULA:
        drafts = [_formula(base, cells["gating_args"])]
    elif name == COMBINATIONS:
        drafts = _combinations(base, _split(cells["gating_args"], ":"))
    else:
        drafts = _on_channels(replace(base, dims=_split(cells["dims"], ",")), name, cells, notes)
    if cells["controls"] and not isinstance(drafts[0].method, Tail | Quantile):
        raise InputError(f"{name} takes no controls. Use tailgate or quantileGate with them.")
    return [replace(draft, parent=parent) for parent in parents for draft in drafts]


def _on_channels(
    base: RowGate, name: str, cells: Mapping[str, str], notes: list[str]
) -> list[RowGate]:
    if len(base.dims) not in (1, 2):
        raise InputError(
            f"{name} needs one channel in dims, or two with a comma; found '{cells['dims']}'."
        )
    # Older templates repeat the alias where they mean +.
    repeats = cells["pop"] == base.alias and base.alias.isalnum()
    choices = _choices("+" if repeats else cells["pop"], len(base.dims))
    gates = _name_populations(base, choices)
    if name == REFERENCE:
        return [replace(gate, references=_references(cells, choices)) for gate in gates]
    method, positive = build_method(cells, base.dims[:1] if choices[1:] else base.dims, notes)
    base = replace(base, method=method, **_sharing(cells, method))
    return _fitted(base, gates, choices, positive)


def _formula(base: RowGate, text: str) -> RowGate:
    """As in openCyto, `pop` and `dims` are not read."""
    parts = re.split(r"(&\s*!|\|\s*!|&|\|)", "&" + text.replace("&&", "&").replace("||", "|"))
    joins, names = (tuple(map(str.strip, parts[start::2])) for start in (1, 2))
    if not all(names) or any(name.count("(") != name.count(")") for name in names):
        raise InputError(
            f"{FORMULA} needs gates joined by & or |, as in IL2|IFNg&!TNFa, with no brackets; "
            f"found '{text:.100}'."
        )
    if base.alias in ("", "*"):
        raise InputError(f"{FORMULA} needs an alias.")
    return replace(base, references=names, joins=tuple("".join(join.split()) for join in joins))


def _combinations(base: RowGate, names: tuple[str, ...]) -> list[RowGate]:
    """A gate for each way to be in or out of the gates named."""
    if not 2 <= len(names) <= MAX_COMBINED:
        raise InputError(f"{COMBINATIONS} needs 2 to {MAX_COMBINED} gates, joined by ':'.")
    formulas = map("&".join, product(*((name, f"!{name}") for name in names)))
    return [_formula(replace(base, alias=text.replace("/", ":")), text) for text in formulas]


def _split(text: str, mark: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(mark))))


def _choices(pop: str, dims: int) -> list[str]:
    """For each term of `pop`, the signs that it asks for."""
    # A leading apostrophe is how spreadsheets keep a sign from being taken for a formula.
    match = _POP.fullmatch(re.sub(r"[\s']", "", pop).replace("−", "-").replace("–", "-"))
    if not match:
        raise InputError(f"pop is '{pop}'. Use +, - or +/-, or two of them for quadrants.")
    choices = ["+-" if "/" in term else term for term in match.groups() if term]
    if len(choices) > dims:
        raise InputError(f"pop is '{pop}', which needs two channels in dims.")
    return choices


def _name_populations(base: RowGate, choices: list[str]) -> list[RowGate]:
    """The populations that the row keeps. Several are named after their dims, as in openCyto."""
    wanted = ["".join(signs) for signs in product(*choices)]
    unnamed = base.alias in ("", "*")
    if len(wanted) == 1 and not unnamed:
        return [replace(base, signs=wanted[0])]
    stems = base.dims
    if len(choices) < len(base.dims):
        if unnamed:
            raise InputError("a gate on two channels cannot be named after them. Give an alias.")
        stems = (base.alias,)
    return [
        replace(base, signs=signs, alias="".join(map("".join, zip(stems, signs, strict=True))))
        for signs in wanted
    ]


def _references(cells: Mapping[str, str], choices: list[str]) -> tuple[str, ...]:
    references = _split(cells["gating_args"], ":")
    if len(references) != len(choices):
        raise InputError(
            f"{REFERENCE} needs one gate in gating_args for each sign in pop, joined by ':'; "
            f"found '{cells['gating_args']}'."
        )
    return references


def _fitted(
    base: RowGate, gates: list[RowGate], choices: list[str], positive: bool
) -> list[RowGate]:
    if len(choices) == 2:
        cuts = [
            replace(base, alias=f"{dim}+", dims=(dim,), helper=True, wanted=wanted)
            for dim, wanted in zip(base.dims, choices, strict=True)
        ]
        aliases = tuple(cut.alias for cut in cuts)
        return [*cuts, *(replace(gate, siblings=aliases) for gate in gates)]
    if len(gates) == 2:
        first = replace(base, alias=gates[0].alias)
        return [first, replace(gates[1], siblings=(first.alias,))]
    sign = "+" if (gates[0].signs == "+") == positive else "-"
    return [replace(base, alias=gates[0].alias, signs=sign, wanted=sign)]


def _sharing(cells: Mapping[str, str], method: Fitted) -> dict:
    """groupBy counts only if something is shared, and a number there means the whole cohort."""
    collapse = flag(cells["collapseDataForGating"])
    if collapse is None:
        raise InputError(
            f"collapseDataForGating is '{cells['collapseDataForGating']}'. Use TRUE or FALSE."
        )
    controls = _controls(cells["controls"])
    pooled = collapse == 1 or controls is not None
    shares = pooled or (isinstance(method, Tail) and method.standardize)
    numeric = cells["groupBy"].isdecimal() or number_readings(cells["groupBy"])
    columns = _split(cells["groupBy"], ":") if shares and not numeric else ()
    if columns and controls and controls.files:
        raise InputError(
            "control files belong to no group. Empty groupBy, or name the controls by a column "
            "of the sample table, as in stimulus = none."
        )
    return {"pooled": pooled, "group_by": columns, "controls": controls}


def _controls(text: str) -> Controls | None:
    column, named, values = text.partition("=")
    if not named:
        return Controls(files=_split(text, ",")) if _split(text, ",") else None
    if not (column.strip() and (wanted := _split(values.lstrip("="), ","))):
        raise InputError(f"controls is '{text}'. Give files, or a column and its values.")
    return Controls(column=column.strip(), values=tuple(each.strip("\"'") for each in wanted))
