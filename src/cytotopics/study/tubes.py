"""Several tubes of one patient at one visit: conditions to compare, or repeats to pool."""

import json
import re
from collections import Counter
from collections.abc import Collection

import pandas as pd

from cytotopics.errors import InputError, Problems, listing
from cytotopics.notices import Notice
from cytotopics.study.levels import in_level_order, with_reference_first
from cytotopics.study.sample_table import SampleTable, blank_cells
from cytotopics.study.settings import Study
from cytotopics.study.spellings import squash, usual_spellings
from cytotopics.study.visits import in_given_order
from cytotopics.tables.table import Table
from cytotopics.tables.values import MISSING, fold

_REMARKS = re.compile(".*(note|comment|remark)s?")


def read_conditions(
    study: Study,
    samples: SampleTable,
    visits: pd.Series,
    problems: Problems,
    warnings: list[Notice],
) -> tuple[str | None, pd.Series, tuple[str, ...]]:
    """The column of conditions if there is one, each row's condition, and their order.

    `visits` numbers each row's patient and visit.
    """
    table, given = samples.kept, study.samples.condition_order
    column = _condition_column(study, samples, visits)
    if column is None:
        if given:
            raise InputError("[samples] condition_order is set. Name the column with `condition`.")
        return None, pd.Series("", table.frame.index), ("",)
    others = [samples.columns.get("time"), samples.columns.get("patient")]
    if column in (*others, *map(table.find, study.samples.replicate)):
        raise InputError(
            f"[samples] condition: column '{column}' already names the visits, the patients or the "
            "repeats. A condition is a second factor beside those."
        )
    conditions = _levels(table, column)
    problems.add(*blank_cells(table, column, conditions == "", "condition"))
    levels = in_level_order(set(conditions) - {""})
    warnings += map(table.remark, _misspelt(column, conditions, levels, samples.patients))
    if given is None:
        return column, conditions, with_reference_first(levels, within=True)
    return column, conditions, in_given_order(table, column, levels, given, "condition")


def _misspelt(
    column: str, conditions: pd.Series, levels: list[str], patients: pd.Series
) -> list[str]:
    """A slip of the pen would take its tubes out of their condition."""
    seen = patients.groupby(conditions).nunique()
    letters = {x: re.sub(r"[\s_]|-(?=\w)|\.$", "", fold(x)) or x for x in levels}
    alike = Counter(letters.values())
    odd = [x for x in levels if alike[letters[x]] > 1 or (seen[x] == 1 and seen.max() > 2)]
    text = (
        f"in column '{column}', these conditions have one patient or are spelt almost alike: "
        f"{listing(odd)}. Each counts as a condition of its own, so mend any slip."
    )
    return [text] if odd else []


def _condition_column(study: Study, samples: SampleTable, visits: pd.Series) -> str | None:
    """The one named, or else one called so, or an outcome such as dose, if it splits visits."""
    table, settings = samples.kept, study.samples
    if settings.condition is not None:
        return table.require(settings.condition)
    taken = {None, *samples.columns.values(), *map(table.find, settings.replicate)}
    named = table.find("condition")
    if named and named not in taken and _differing(_levels(table, named), visits):
        return named
    tested = [table.find(outcome.column) for outcome in study.outcomes if outcome.column]
    varying = (c for c in tested if c and c not in taken and _differing(_levels(table, c), visits))
    return next((column for column in varying if splits(table, column, visits)), None)


def require_repeats(
    study: Study,
    samples: SampleTable,
    specimens: pd.Series,
    condition: str | None,
    measured: Collection[str],
    warnings: list[Notice],
) -> None:
    """Refuse to pool tubes that a column tells apart, and warn where that is in doubt.

    `specimens` numbers each row's patient, visit and condition. `measured` are columns of counts.
    """
    table, settings = samples.kept, study.samples
    repeats = [table.require(name) for name in settings.replicate]
    used = ["compensation", "replicate", *filter(None, [settings.concentration])]
    for outcome in study.outcomes:
        used += outcome.columns()
    known = {*samples.columns.values(), *measured, *repeats, *map(table.find, used)}
    # A covariate may stand on one row alone, so only its values tell tubes apart.
    adjusted = filter(None, map(table.find, study.stats.covariates))
    known |= {column for column in adjusted if not _differing(_levels(table, column), specimens)}
    spare = [column for column in table.frame if column not in known]
    columns, doubtful = unexplained(table, spare, specimens, repeats, samples.columns.get("batch"))
    if not columns:
        text = "tubes of one patient at one visit are pooled as repeats, though they differ in"
        cure = "If they are not repeats, set `condition` or `where`; if they are, `replicate`."
        if doubtful:
            warnings.append(table.remark(f"{text} {listing(doubtful)}. {cure}"))
        return
    column = columns[0]
    levels = listing(in_level_order(set(_levels(table, column))))
    cures = [f"condition = {json.dumps(column, ensure_ascii=False)} to compare them"]
    if condition:
        cures = [f"`condition` to a column that joins it with '{condition}', to compare them"]
    if "time" not in samples.columns:
        cures.append("`time` if they are visits")
    pooled = json.dumps(
        [*repeats, *columns] if repeats or columns[1:] else column, ensure_ascii=False
    )
    raise InputError(
        f"{table.source}: column '{column}' ({levels}) tells apart tubes of one patient at one "
        f"visit, which would be averaged. Under [samples], set {', or '.join(cures)}, or "
        f"replicate = {pooled} if they are repeats. `where` keeps only some of them."
    )


def unexplained(
    table: Table, columns: list[str], specimens: pd.Series, repeats: list[str], batch: str | None
) -> tuple[list[str], list[str]]:
    """The columns that tell a specimen's tubes apart, words first, and those that may.

    Lanes, wells and dates go with repeats and batches, so beside those only words are decisive.
    """
    if specimens.is_unique:
        return [], []
    declared = [table.frame[c] for c in (*repeats, table.find("replicate"), batch) if c]
    tubes = specimens.groupby([specimens, *declared]).ngroup()
    sure, doubtful = {}, []
    for column in columns:
        if not column or _REMARKS.fullmatch(squash(column)):
            continue
        levels = _levels(table, column)
        has_words = not levels[levels != ""].str.contains(r"\d").all()
        if splits(table, column, specimens if has_words else tubes):
            sure[column] = has_words
        elif splits(table, column, specimens) or (
            has_words and 2 * levels.nunique() <= len(levels) and _differing(levels, specimens)
        ):
            doubtful.append(column)
    return sorted(sure, key=lambda column: not sure[column]), doubtful


def splits(table: Table, column: str, visits: pd.Series) -> bool:
    """Whether the column's recurring levels tell apart the tubes of two or more visits.

    Numbers may be measurements, which differ by chance. So they must differ in most visits of
    several tubes, and most of those must share one of them. The same goes for a blank beside a lone
    value, which may be a resting tube. Beside several, it is a fact written on another row.
    """
    levels, several = _levels(table, column), visits[visits.duplicated(keep=False)]
    has_lone_value = len(set(levels) - {""}) == 1
    if has_lone_value:
        levels = levels.replace("", "(blank)")
    shared = visits.groupby(levels).transform("nunique")
    split = _differing(levels[shared > 1], visits)
    if split > 1 and (has_lone_value or table.is_numeric(column)):
        commonest = several.groupby(levels[levels != ""]).nunique().max()
        return 2 * min(split, commonest) > several.nunique()
    return split > 1


def _differing(levels: pd.Series, visits: pd.Series) -> int:
    """In how many visits the tubes have different levels."""
    return int((levels[levels != ""].groupby(visits).nunique() > 1).sum())


def _levels(table: Table, column: str) -> pd.Series:
    """Each row's level under one spelling, and "" where it is missing."""
    texts = table.frame[column]
    return texts.map(usual_spellings(texts)).mask(texts.map(fold).isin(MISSING), "")
