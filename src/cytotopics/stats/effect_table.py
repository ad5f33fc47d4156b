"""The table of tests: one row a feature and test, corrected within families and cross-checked."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from cytotopics.effects import LEVEL, NUMBERS, Effect, q_values
from cytotopics.features import ABOUT
from cytotopics.notices import Notice, notice
from cytotopics.stats.leading import flag_staining, rank_findings

# The kinds that only serve to check the topics, and get no rows of their own.
NEIGHBOURS = ("fewer", "more")
COLUMNS = [
    *("feature", "test", "outcome", "term", "time", "n", "estimate", "low", "high", "statistic"),
    *("df", "p", "q", "family", "note", "kind", "question", "effect", "direction", "visit"),
    *("since", "df2", "events", "exact", "ph_p", "q_outcome", "yield_differs", "mirror_of"),
    *("found_by_clusters", "clusters_found", "holds_with_fewer", "holds_with_more", "p_fewer"),
    *("p_more", "primary", "q_primary", "condition", "comparison", "comparisons", "prior_df"),
    *("share_estimate", "median_reference", "median_other", "population", "parent", "marker"),
    *("scale", "unit", "told_under", "size", "used"),
]
UNPUBLISHED = COLUMNS[-5:]  # `used` has a bit for each specimen of a primary test, in hexadecimal
_BLANK = dict.fromkeys(["comparison", "visit", "since", "condition", "used"], "") | dict.fromkeys(
    ["comparisons", "share_estimate", "median_reference", "median_other"], np.nan
)
_CODED: dict[str, TypeAdapter] = {
    "effect": TypeAdapter(Notice | None),
    "note": TypeAdapter(list[Notice]),
}

# Some rows of the table, before any correction.
Columns = dict[str, np.ndarray]


def effect_table(
    parts: Sequence[Columns], kinds: Sequence[str], marked_by: Mapping[str, Sequence[str]]
) -> pd.DataFrame:
    """The columns that docs/statistics.md describes, for `kinds` in that order.

    They hold no sentences: `note` is a list of notices, and `effect` the estimand, or None.
    """
    if not parts:
        return pd.DataFrame(columns=COLUMNS)
    tests = pd.DataFrame({key: np.concatenate([part[key] for part in parts]) for key in parts[0]})
    _correct(tests)
    _check_against_clusters(tests, marked_by)
    _check_against_neighbours(tests)
    tests = tests[tests["kind"].isin(kinds)]
    tests = tests.sort_values("kind", key=lambda kind: kind.map(kinds.index), kind="stable")
    _flag_yield(tests)
    flag_staining(tests)
    rank_findings(tests)
    for row in tests[tests["mirror_of"] != ""].itertuples():
        row.note.append(notice("mirror" if row.kind == "topic" else "rest", topic=row.mirror_of))
    _remark(tests, tests["kind"] == "patient_group", notice("exploratory"))
    return tests[COLUMNS].astype({"events": "Int64", "comparisons": "Int64"}).reset_index(drop=True)


def packed_codes(tests: pd.DataFrame) -> pd.DataFrame:
    """What tests.csv has only in words, row for row, with the notices as JSON."""
    as_json = {name: tests[name].map(kind.dump_json) for name, kind in _CODED.items()}
    return tests[UNPUBLISHED].assign(**as_json)


def with_codes(tests: pd.DataFrame, packed: pd.DataFrame) -> pd.DataFrame:
    """tests.csv as `effect_table` made it, with codes in place of words."""
    notices = {name: packed[name].map(cache(kind.validate_json)) for name, kind in _CODED.items()}
    lacking = {name: "" for name in ("population", "parent", "marker") if name not in tests}
    return tests.assign(**packed.reindex(columns=UNPUBLISHED), **lacking, **notices)


def as_columns(table: pd.DataFrame) -> Columns:
    return {name: column.to_numpy() for name, column in table.items()}


def effect_columns(labels: Columns, effect: Effect, **given: Any) -> Columns:
    """A row for each feature of `labels`. What is `given` is one value for all, or one for each."""
    size, given = len(labels["feature"]), _BLANK | given
    given["time"] = f"{given['since']} to {given['visit']}" if given["since"] else given["visit"]
    given |= {name: blank for name, blank in ABOUT.items() if name not in labels}
    columns = dict(labels)
    for name, value in given.items():
        columns[name] = np.full(size, value, dtype=object if isinstance(value, str) else float)
    for name in (*NUMBERS, "events"):
        columns[name] = np.full(size, getattr(effect, name), dtype=float)
    estimate = columns["estimate"]
    sides = [estimate > effect.neutral, estimate < effect.neutral]
    return columns | {
        "n": np.full(size, effect.n, dtype=int),
        "exact": effect.exact & ~np.isnan(columns["p"]),
        "direction": np.select(sides, ["higher", "lower"], "").astype(object),
        "effect": np.array([effect.estimand, None])[np.isnan(estimate).astype(int)],
        "note": np.fromiter(effect.notes(size), object),
    }


def subject_of(tests: pd.DataFrame) -> pd.Series:
    """The outcome that a row is about. A model's time term is about no outcome."""
    return tests["outcome"].where(tests["question"] != "time", "")


def _correct(tests: pd.DataFrame) -> None:
    """A primary row's visits are those of its strongest comparison, and no part of its place."""
    primary = tests["primary"] = tests["term"] == "primary"
    supporting = ~primary & (tests["term"] != "comparison")
    versus_rest = (tests["kind"] == "patient_group") & (tests["term"] != "overall")
    places = tests.assign(
        term=tests["term"].mask(versus_rest, "against the rest"),
        asked=tests["question"].mask(supporting, ""),
        when=tests["time"].where(supporting, tests["comparison"].mask(primary, "")),
        tube=tests["condition"].where(supporting, ""),
        since=tests["since"].mask(primary, ""),  # two pairs of visits may read alike
    )
    named = ["kind", "test", "outcome", "asked", "term", "when", "tube"]
    tests["family"] = [" | ".join(filter(None, name)) for name in places[named].to_numpy()]
    tests["place"] = places.groupby([*named[1:], "since"]).ngroup()
    tests["q"] = _adjusted(tests["p"], [tests["kind"], tests["place"]])
    tests["q_outcome"] = _adjusted(tests["p"].where(supporting), [tests["kind"], subject_of(tests)])
    # A mirror is the same test again, so it adds nothing to the count, and takes the other's q.
    own = tests["p"].where(primary & (tests["mirror_of"] == ""))
    q = pd.Series(_adjusted(own, [tests["kind"], tests["outcome"]]))
    same = tests["mirror_of"].where(tests["mirror_of"] != "", tests["feature"])
    shared = q.groupby([tests["kind"], tests["place"], same]).transform("min")
    tests["q_primary"] = q.where(tests["mirror_of"] == "", shared)


def _adjusted(p: pd.Series, families: list[pd.Series]) -> np.ndarray:
    """Benjamini and Hochberg (1995), over each family's tests that have a p-value."""
    values, q = p.to_numpy(), np.full(len(p), np.nan)
    for members in p.groupby(families).indices.values():
        tested = members[~np.isnan(values[members])]
        q[tested] = q_values(values[tested])
    return q


def _agree(first: tuple[str, str], second: tuple[str, str]) -> bool:
    """Of two comparisons with their directions, whether neither says the other's opposite."""
    return first[0] != second[0] or {first[1], second[1]} != {"higher", "lower"}


def _ways(tests: pd.DataFrame) -> list[tuple[str, str]]:
    return list(zip(tests["comparison"], tests["direction"], strict=True))


def _check_against_clusters(tests: pd.DataFrame, top: Mapping[str, Sequence[str]]) -> None:
    """Would a topic's own clusters, tested singly and corrected as clusters, have shown it?"""
    hits = tests[(tests["kind"] == "cluster") & (tests["q"] < LEVEL)]
    ways = dict(zip(zip(hits["feature"], hits["place"], strict=True), _ways(hits), strict=True))
    topics = tests[(tests["kind"] == "topic") & tests["p"].notna() & tests["feature"].isin(top)]
    found = [
        "; ".join(x for x in top[topic] if (x, place) in ways and _agree(way, ways[x, place]))
        for topic, place, way in zip(topics["feature"], topics["place"], _ways(topics), strict=True)
    ]
    tests["clusters_found"] = pd.Series(found, topics.index, object).reindex_like(tests).fillna("")
    tests["found_by_clusters"] = pd.Series(map(bool, found), topics.index, dtype="boolean")


def _check_against_neighbours(tests: pd.DataFrame) -> None:
    """Does the matching topic, in a fit with one topic fewer or more, show the same?"""
    key, topics = ["feature", "place"], tests[tests["kind"] == "topic"]
    for side in NEIGHBOURS:
        other = topics[key].join(tests[tests["kind"] == side].set_index(key), on=key)
        same_way = np.array(list(map(_agree, _ways(topics), _ways(other))), dtype=bool)
        holds = ((other["p"] < LEVEL) & same_way).astype("boolean")
        tests[f"p_{side}"] = other["p"]
        tests[f"holds_with_{side}"] = holds.where((topics["p"] < LEVEL) & other["p"].notna())


def _flag_yield(tests: pd.DataFrame) -> None:
    subject, is_yield = subject_of(tests), tests["kind"] == "yield"
    differs = is_yield & (tests[["q_outcome", "q_primary"]].min(axis=1) < LEVEL)
    affected = ~is_yield & subject.isin(subject[differs])
    tests["yield_differs"] = differs | affected
    _remark(tests, differs, notice("yield_differs"))
    _remark(tests, affected & tests["p"].notna(), notice("yield_differs_too"))


def _remark(tests: pd.DataFrame, where: pd.Series, remark: Notice) -> None:
    for notes in tests["note"][where]:
        notes.append(remark)
