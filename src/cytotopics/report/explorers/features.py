"""The feature explorer: any feature against the visits or an outcome, with its primary tests."""

import json
import zlib
from collections.abc import Iterator

import numpy as np
import pandas as pd

from cytotopics.effects import LEVEL
from cytotopics.features import POPULATION_KINDS
from cytotopics.report import findings, opening, sentences
from cytotopics.report.explorers.feature_views import Json, median_split, subjects
from cytotopics.report.explorers.spec import Explorer
from cytotopics.report.population_words import axis_name, is_median, measure_of
from cytotopics.report.run_data import Row, RunData, rows_of
from cytotopics.wording.words import capitalised, counted, stated

MOST_BYTES = 4_350_000  # compressed; under 6 MB as base64
MANY_VALUES = 500_000  # beyond which they get four significant figures, not six

# What the kinds are called, and one of each.
KINDS = {
    "topic": ("Topics", "Topic"),
    "ratio": ("Ratios", "Ratio"),
    "cell_type": ("Cell types", "Cell type"),
    "gate": ("Gates", "Gate"),
    "absolute": ("Absolute counts", "Population"),
    "marker_level": ("Marker levels", "Population"),
    "cluster": ("Clusters", "Cluster"),
    "yield": ("Cell yield", "Panel"),
    "staining": ("Staining", "Panel"),
}
# An axis shows a "share", in percent, a "level", or a "log".
_AXES = {
    "topic": ("θ (% of cells)", "share"),
    "cluster": ("% of cells", "share"),
    "ratio": ("Ratio", "log"),
    "yield": ("Cells in the sample", "log"),
    "staining": ("Relative brightness", "log"),
}
_ASKS = {
    "time": "Change between visits",
    "condition": "Difference between conditions",
    "condition_change": "Change in the condition’s effect between visits",
    "level": "Difference by {}",
    "change": "Course over the visits, by {}",
    "by_condition": "The condition’s effect, by {}",
    "survival": "Tie to {}",
    "interaction": "Interaction {}",
}
_CALLED = {"yield": "the cell yield", "staining": "the brightness of the lineage markers"}
_COLOUR = "#225588"
_KEY = ["kind", "feature"]
_PLACE = [*_KEY, "outcome", "question"]


def plan(run: RunData) -> Iterator[Explorer]:
    if not run.has("specimen_values"):
        return
    every, tests = run["specimen_values"], _primary(run)
    told = run.once(findings.subjects)
    found = [each.shown[:2] for subject in told for each in subject.findings]
    features = _within_budget(run, every, tests, found)
    caption = (
        "Each point is a patient, at the value that was tested; point at it or tap it for who and "
        "how much. Thin lines join a patient's samples. A box spans the middle half of the "
        "patients, with a bar at the median. The plots are plain, while the tests allow for any "
        "covariates and batches, and may measure a cluster against the typical one. In the menus, "
        f"● marks a primary test that passes (q < {LEVEL})."
    )
    if left := len(every) - len(features):
        caption += (
            f" To keep the page small, {counted(left, 'feature')} are only in the tables: marker "
            "levels go first, those with the largest p before the rest, and never a finding."
        )
    claims = (each.finding.row for _, own in run.once(opening.all_claims) for each in own)
    first: Json = next((row[_PLACE].to_dict() for row in claims), {})
    data = _cohort(run) | {"subjects": run.once(subjects), "features": features, "first": first}
    data["kinds"] = [[kind, *names] for kind, names in KINDS.items()]
    yield Explorer("features", "features", "explore", "Any feature, by patient", caption, data)


def of_finding(run: RunData, row: pd.Series) -> Explorer:
    """The plot of one primary `row` of the tests, without controls."""
    every = run["specimen_values"]
    own = every[(every["kind"] == row["kind"]) & (every["feature"] == row["feature"])].iloc[0]
    (views,) = (each["views"] for each in run.once(subjects) if each["id"] == row["outcome"])
    (view,) = (each for each in views if each["question"] == row["question"])
    feature = _feature(run, own, [row], 6)
    data = _cohort(run) | {"view": view, "feature": feature}
    return Explorer("finding", "finding", "findings", feature["title"], "", data)


def _cohort(run: RunData) -> Json:
    return {"patients": run["specimens"]["patient"].tolist()}


def _primary(run: RunData) -> pd.DataFrame:
    if not run.has("tests"):
        return run.primaries("")
    return run.tests[run.tests["primary"]]


def _within_budget(
    run: RunData, every: pd.DataFrame, tests: pd.DataFrame, found: list[tuple[str, str]]
) -> list[Json]:
    """Topics, ratios and the features `found`, and as many others as fit: marker levels last.

    They stay in the order in which they were measured. The menus go by their `place`.
    """
    keys = pd.MultiIndex.from_frame(every[_KEY])
    needed = keys.isin(found) | ~every["kind"].isin([*POPULATION_KINDS, "cluster"]).to_numpy()
    least = tests.groupby(_KEY)["p"].min().reindex(keys).astype(float).fillna(2)
    digits = 4 if len(every) * len(run["specimens"]) > MANY_VALUES else 6
    places, packer, size, kept = tests.groupby(_KEY).indices, zlib.compressobj(), 0, []
    features, rows = rows_of(every), rows_of(tests)
    for place in np.lexsort((least, every["kind"] == "marker_level", ~needed)):
        if size > MOST_BYTES and not needed[place]:
            break
        own = [rows[each] for each in places.get(keys[place], [])]
        kept.append(_feature(run, features[place], own, digits) | {"place": int(place)})
        size += len(packer.compress(json.dumps(kept[-1]).encode()))
    return kept


def _feature(run: RunData, own: Row, tests: list[Row], digits: int) -> Json:
    """The `values` are one text, which the script reads only when the feature is chosen."""
    legend, kind, population = run.legend, own["kind"], own["population"]
    name = title = legend.feature_name(kind, own["feature"])
    if population:
        shape = "log" if kind == "absolute" else "level" if is_median(own) else "share"
        named = dict(own)
        if is_cluster := kind in ("absolute", "marker_level") and population in legend.clusters:
            named["parent"] = own["parent"] and legend.cluster_tag(population)
        axis, title = axis_name(run, named), capitalised(measure_of(run, own))
        name = legend.cluster_name(population) if is_cluster else population
    else:
        axis, shape = _AXES[kind]
        if kind == "topic":
            name = title = f"{name}: {legend.descriptions[own['feature']]}"
    values = (own["values"] * (100 if shape == "share" else 1)).tolist()
    marker = own["marker"] and f"{own['marker']}, {'median' if is_median(own) else '% positive'}"
    return {
        **{"kind": kind, "id": own["feature"], "population": name, "marker": marker},
        **{"title": title, "axis": axis, "shape": shape},
        "colour": legend.feature_colour(kind, own["feature"]) if kind == "topic" else _COLOUR,
        "values": ",".join([f"{x:.{digits}g}" for x in values]).replace("nan", ""),
        "tests": [_test(run, row, own["values"]) for row in tests],
    }


def _test(run: RunData, row: Row, values: np.ndarray) -> Json:
    """`used` is as in the table of tests, and empty if the test left no specimen out."""
    passes, q = bool(row["q_primary"] < LEVEL), row["q_primary"]
    remarks = sentences.remarks(run, row["note"], row["kind"], row["mirror_of"])
    verdict, words = "Not computed:", remarks.removeprefix("Not computed: ")
    if pd.notna(row["p"]):
        called = _CALLED.get(row["kind"], "")
        verdict = sentences.headline(run, row, called) if passes else "It does not pass."
        compared = f"Compared: {row['comparison']}. " * bool(not passes and row["comparisons"] > 1)
        words = f"{compared}{sentences.numbers(run, row)} {remarks}".strip()
    used = np.unpackbits(np.frombuffer(bytes.fromhex(row["used"]), np.uint8))[: len(values)]
    return {
        **{"outcome": row["outcome"], "question": row["question"], "passes": passes},
        "asks": _ASKS[row["question"]].format(row["outcome"]),
        "q": None if pd.isna(q) else float(f"{q:.3g}"),
        "brief": "not tested" if pd.isna(q) else stated("q", q),
        **{"verdict": verdict, "words": words},
        "used": row["used"] if len(used) and not used[~np.isnan(values)].all() else "",
    } | (median_split(run, row, values) if row["test"] == "cox_per_sd" else {})
