"""Which markers change in which type: a heat map of the tests of marker levels."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from cytotopics.effects import LEVEL
from cytotopics.populations import PANEL_MARK
from cytotopics.report.explorers.spec import Explorer
from cytotopics.report.run_data import Row, RunData, rows_of
from cytotopics.report.sentences import between_sides, side_name
from cytotopics.wording.explanations import step_of
from cytotopics.wording.warnings import asked
from cytotopics.wording.words import capitalised, stated

MOST_SQUARES = 60_000  # with more, single comparisons are left out
_STRONGEST = "The strongest of each square"
_READ = [
    *("feature", "population", "parent", "marker", "outcome", "question", "comparison", "test"),
    *("comparisons", "primary", "estimate", "effect", "p", "q_primary"),
]

Json = dict[str, Any]


def plan(run: RunData) -> Iterator[Explorer]:
    tests = run.tests[run.tests["kind"] == "marker_level"] if run.has("tests") else pd.DataFrame()
    if tests.empty or tests["p"].isna().all():
        return
    tests = (tests if len(tests) <= MOST_SQUARES else tests[tests["primary"]])[_READ]
    tests = tests.assign(shade=_shades(tests))
    parts = tests["population"].str.partition(PANEL_MARK)
    tests = tests.assign(panel=parts[0] if run.results.panels else "", share=tests["parent"] != "")
    panels = {each.panel: each for each in run.by_panel}
    views = [
        view
        for (*_, panel, _), rows in tests.groupby(
            ["outcome", "question", "panel", "share"], sort=False
        )
        for view in _views(panels[panel], rows)
    ]
    caption = (
        "Each square is one marker in one population; choose it to see the patients behind it. "
        "Where a question has several comparisons, its primary test is of the strongest, and q "
        "allows for that. A marker is not tested where too few samples have the cells, where the "
        "population was picked by it, or, as a median, where most cells lack it. Lineage markers, "
        "and rows and columns without any test, are left out. A small square does not show that "
        "nothing changed."
    )
    data = {"views": views, "level": LEVEL}
    yield Explorer("changes", "changes", "explore", "Which markers change where", caption, data)


def _views(run: RunData, rows: pd.DataFrame) -> Iterator[Json]:
    """One for each comparison, so that its squares mean one thing, and all on one scale."""
    primary = rows[rows["primary"]].set_index("feature")
    tested = primary[primary["p"].notna()]
    if tested.empty:
        return
    first, passing = tested.iloc[0], tested[tested["q_primary"] < LEVEL]
    is_ratio = bool(first["share"] or first["test"] == "cox_per_sd")
    sizes = passing["shade"].abs().max() if len(passing) else tested["shade"].abs().quantile(0.95)
    limit = max(float(sizes), 1 if is_ratio else 1e-9)
    order = [*(run.types.found if run.types else ()), *run.legend.clusters]
    own = {x: x.removeprefix(run.panel + PANEL_MARK) for x in tested["population"]}
    populations = sorted(own, key=lambda x: order.index(own[x]))
    has_tests = set(tested["marker"])
    markers = [x for x in dict.fromkeys(run["panel"]["marker"]) if x in has_tests]
    shared = {
        "panel": run.panel,
        "tests": first[["outcome", "question"]].to_dict(),
        "question": capitalised(asked(first["outcome"], first["question"])),
        "measure": "Share positive" if first["share"] else "Median level",
        "rows": [_row(run, own[x], own.values()) for x in populations],
        "markers": markers,
        "ticks": _ticks(limit, is_ratio),
    }
    rows = rows[rows["population"].isin(populations) & rows["marker"].isin(markers)]
    rows = rows.sort_values("primary", kind="stable").drop_duplicates(
        ["feature", "comparison"], keep="last"
    )
    listed = tested["comparisons"].le(1) | tested.index.isin(rows["feature"][~rows["primary"]])
    if not listed.all():
        rows = rows[rows["primary"]]
        rows = rows.assign(view=_STRONGEST) if tested["comparison"].nunique() > 1 else rows
    by_feature = dict(zip(primary.index, rows_of(primary), strict=True))
    for name, some in rows.groupby(rows.get("view", rows["comparison"]), sort=False):
        if not (own_rows := [x for x in rows_of(some) if pd.notna(x["p"])]):
            continue
        shades, best = (
            np.array([x["shade"] for x in own_rows]),
            [by_feature[x["feature"]] for x in own_rows],
        )
        q_values = [x["q_primary"] for x in best]
        squares = {
            "feature": [x["feature"] for x in own_rows],
            "row": [populations.index(x["population"]) for x in own_rows],
            "column": [markers.index(x["marker"]) for x in own_rows],
            "shade": (0.5 + shades / limit / 2).clip(0, 1).round(2).tolist(),
            "estimate": list(map(_rounded, 2**shades if is_ratio else shades)),
            "comparison": [x["comparison"] for x in own_rows],
            "q_value": list(map(_rounded, q_values)),
            "q": ["" if pd.isna(q) else stated("q", q) for q in q_values],
            "passes": [bool(q < LEVEL) for q in q_values],
            "strongest": [x["comparison"] for x in best],
        }
        words = _words(run, own_rows[0], markers, name == _STRONGEST)
        yield shared | words | {"comparison": name, "squares": squares}


def _rounded(value: float) -> float | None:
    return float(f"{value:.4g}") if np.isfinite(value) else None


def _shades(rows: pd.DataFrame) -> pd.Series:
    """Ratios as log2, which odds ratios are already."""
    timed = rows["test"] == "cox_per_sd"
    return rows["estimate"].mask(timed, np.log2(rows["estimate"].where(timed)))


def _ticks(limit: float, is_ratio: bool) -> list[tuple[float, str]]:
    values = MaxNLocator(5, steps=[1, 2, 5, 10], integer=is_ratio).tick_values(-limit, limit)
    return [
        (0.5 + x / limit / 2, f"{'1/' * int(x < 0)}{2 ** abs(x):,.0f}" if is_ratio else _signed(x))
        for x in values
        if abs(x) <= limit
    ]


def _signed(value: float) -> str:
    return f"{value:+,.6g}".replace("-", "−") if abs(value) > 1e-12 else "0"


def _row(run: RunData, population: str, shown: Collection[str]) -> tuple[str, int]:
    """Its name, and how many of its ancestors stand above it."""
    if run.types and population in run.types.found:
        return population, sum(each in shown for each in run.types.path(population)[:-1])
    return run.legend.cluster_name(population), 0


def _words(run: RunData, row: Row, markers: list[str], mixed: bool) -> Json:
    """What red means, and what the scale is of."""
    contrasts, scales = row["effect"].facts["contrasts"], {run.scale_of(x) for x in markers}
    what = "the share of positive cells" if row["share"] else "the median"
    if row["test"] == "cox_per_sd":
        scale = "ratio of hazard ratios" if contrasts else "hazard ratio per standard deviation"
        red = f"the hazard rises with {what}"
        red = f"the hazard ratio is higher {between_sides(contrasts[0])}" if contrasts else red
    else:
        *inner, outer = contrasts
        red = f"{what} is higher {between_sides(outer)}"
        scale = "ratio of " * len(inner) + "odds ratio" + "s" * len(inner)
        if not row["share"]:
            on = scales.pop() if len(scales) == 1 else "each marker's"
            on = "files' own" if on == "none" else on
            scale = f"difference in {'change of ' * len(inner)}the median ({on} scale)"
        for each in inner:
            span = f"from {side_name(each, 'reference')} to {side_name(each, 'other')}"
            red = f"{span}, {what} rises more or falls less {between_sides(outer)}"
    steps = [step_of(each) for each in contrasts if each["shape"] != "pair"]
    note = f"Red: {red}. Blue: the reverse."
    if mixed:
        note = (
            "Each square shows its own strongest comparison, so colours may be of different "
            "comparisons. Point at a square to see which."
        )
    return {"note": note, "scale": capitalised(", ".join([scale, *steps]))}
