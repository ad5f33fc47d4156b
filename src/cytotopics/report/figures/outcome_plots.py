"""Topics, ratios and the leading findings on populations, against visits and outcomes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from cytotopics.features import POPULATION_KINDS
from cytotopics.report.figures.boxes import FEWEST_FOR_A_BOX, paired_boxes
from cytotopics.report.figures.panel import Panel
from cytotopics.report.figures.sheet import ROOM, X_AXIS, Y_AXIS, ColumnLabels, Sheet, even_columns
from cytotopics.report.figures.spec import FigureSpec, paged, slug
from cytotopics.report.figures.text import fit, number, q_text
from cytotopics.report.population_words import axis_name, is_median
from cytotopics.report.run_data import RunData, Shown
from cytotopics.study.settings import interaction_name
from cytotopics.wording.words import series

Feature = tuple[str, str]  # its kind and name

MOST_LEVELS = 8
_PICKED = " These are the largest findings, picked from among many."
_ROWS_PER_PAGE = 3
_SCATTERS_PER_PAGE = 12
# Each question's label on a panel, and what it asks.
_QUESTIONS = {
    "time": ("visits", "the visits differ"),
    "condition": ("conditions", "the conditions differ"),
    "condition_change": ("both", "the condition's effect changes over the visits"),
    "level": ("level", "the average goes with the outcome"),
    "change": ("change", "the course over the visits depends on it"),
    "by_condition": ("condition", "the condition's effect depends on it"),
}
_SHAPES = {"trend": "a trend over the levels", "measure": "a trend over the outcome's ranks"}
_BOXES = (
    " A box spans the middle half of the patients, with a bar at the median and whiskers to the "
    f"furthest within 1.5 box lengths. Fewer than {FEWEST_FOR_A_BOX} patients get no box."
)


@dataclass(frozen=True)
class _Split:
    """The patients in each level of an outcome. Without an outcome there is one level, "".

    The `levels` of the outcome `across` may take the place of the occasions: those of one that
    varies, or of the other in an interaction. `tested` is the outcome in the table of tests.
    """

    tested: str
    outcome: str
    members: dict[str, list[str]]
    note: str = ""
    across: str = ""
    levels: tuple[str, ...] = ()


def plan(run: RunData) -> Iterator[FigureSpec]:
    if not run.has("patient_values"):
        return
    names, topics = run["patient_values"]["feature"].unique(), run.legend.topics
    # No ratio may have a topic's name.
    features = [("topic" if x in topics else "ratio", x) for x in names if topics != [x]]
    yield from _plan(run, "Topics", lambda outcome: features)
    yield from _plan(run, "Populations", run.leading)


def _plan(
    run: RunData, what: str, features_of: Callable[[str], list[Feature]]
) -> Iterator[FigureSpec]:
    splits = [_split(run, outcome) for outcome in run.outcomes("group")]
    visits = run.legend.occasions
    if len(visits) > 1:
        splits.insert(0, _Split("", "", {"": run.patients}))
    for split in (*splits, *_crossed(run)):
        if split.members and (features := features_of(split.tested)):
            yield from _plan_boxes(run, what, split, features)
    per_page = max(1, _SCATTERS_PER_PAGE // len(visits))
    for outcome in run.outcomes("measure"):
        name, title = f"{what.lower()}_by_{slug(outcome)}", f"{what} against {outcome}"
        features = features_of(outcome)
        caption = f"Each dot is a patient.{_about_q(run, outcome, features)}"
        if visits[1:] and not run.primaries(outcome).empty:
            caption += " The tests span all of a feature's panels, and stand over its first."
        drawer = partial(_draw_scatter, run, outcome)
        yield from paged(name, title, caption, drawer, features, per_page, partial(_shown, outcome))


def _shown(outcome: str, feature: Feature) -> Shown:
    return (*feature, outcome)


def _split(run: RunData, outcome: str) -> _Split:
    levels = run.outcome(outcome)["level"].dropna()
    levels = levels[levels.index.isin(run.patients)]
    sizes = levels.value_counts()
    largest = sizes.sort_index().nlargest(MOST_LEVELS).index
    shown = tuple(level for level in run.legend.levels[outcome] if level in largest)
    note = f" The {MOST_LEVELS} largest of {len(sizes)} levels are shown." * (
        len(sizes) > MOST_LEVELS
    )
    if run.varies(outcome):
        return _Split(outcome, "", {"": run.patients} if shown else {}, note, outcome, shown)
    levels = levels.reindex(run.patients).dropna()
    return _Split(outcome, outcome, {x: list(levels.index[levels == x]) for x in shown}, note)


def _crossed(run: RunData) -> Iterator[_Split]:
    """The interactions of two groupings, of which one at least holds for the whole patient."""
    for pair in run.settings["stats"].get("interactions", []):
        if set(pair) <= set(run.outcomes("group")) and not all(map(run.varies, pair)):
            inner, outer = (
                _split(run, name) for name in sorted(pair, key=run.varies, reverse=True)
            )
            if inner.members:
                yield replace(
                    outer,
                    tested=interaction_name(pair),
                    note=inner.note + outer.note,
                    across=inner.tested,
                    levels=inner.levels or tuple(inner.members),
                )


def _plan_boxes(
    run: RunData, what: str, split: _Split, features: list[Feature]
) -> Iterator[FigureSpec]:
    legend, outcome = run.legend, split.tested
    columns = split.levels or legend.occasions
    name, by = (f"by_{slug(outcome)}", f" by {outcome}") if outcome else ("over_visits", "")
    caption = "Each line joins one patient's samples." if columns[1:] else "Each dot is a patient."
    if split.levels:
        caption = "Each dot is a patient" + "'s mean" * (len(legend.occasions) > 1)
        caption += (
            " at one level, and a line joins their levels." if run.varies(split.across) else "."
        )
    caption += f"{_about_q(run, outcome, features)}{_BOXES}{split.note}"
    axes = {"visits": legend.visits, "conditions": legend.conditions}
    over = series(axis for axis, levels in axes.items() if levels[1:] and not split.levels)
    title = f"{what}{over and f' over {over}'}{by}"
    per_page = _ROWS_PER_PAGE * _most_columns(split, columns)
    drawer = partial(_draw_levels, run, split)
    shown = partial(_shown, outcome)
    yield from paged(f"{what.lower()}_{name}", title, caption, drawer, features, per_page, shown)
    if columns[1:] and not split.levels and what == "Topics":
        title = f"Fold change from {_start(run)}{by}"
        caption = (
            f"Each dot is one patient's value over their own at {_start(run)}. "
            "The dashed line is no change. A small starting value can give a large fold change. "
            f"A patient who lacks either value, or has a zero, is left out.{_BOXES}{split.note}"
        )
        per_page = _ROWS_PER_PAGE * _most_columns(split, columns[1:])
        drawer = partial(_draw_changes, run, split)
        yield from paged(f"fold_changes_{name}", title, caption, drawer, features, per_page)


def _start(run: RunData) -> str:
    """The first occasion at the baseline."""
    legend = run.legend
    named = (legend.occasion(legend.baseline, condition) for condition in legend.conditions)
    return next(occasion for occasion in named if occasion in legend.occasions)


def _about_q(run: RunData, outcome: str, features: list[Feature]) -> str:
    """What the printed tests did that the dots do not show."""
    rows = run.primaries(outcome, {kind for kind, _ in features})
    if rows.empty:
        return ""
    text = " Each q is that of a primary test, as in the findings."
    text += _PICKED * bool((rows["population"] != "").any())
    if len(questions := rows["question"].unique()) > 1:
        text += f" Here {series('“{}” asks if {}'.format(*_QUESTIONS[x]) for x in questions)}."
    made = [effect.facts for effect in rows["effect"].dropna()]
    if "interaction" in questions:
        text += " It asks if the gap between boxes of one colour differs between the colours."
    else:
        shapes = {each["shape"] for facts in made for each in facts["contrasts"]}
        text += "".join(f" It tests {what}." for x, what in _SHAPES.items() if x in shapes)
    if (rows["comparisons"] > 1).any():
        text += " Of several comparisons, it is for the strongest, and allows for their number."
    if run.varies(outcome) and any(facts["within"] for facts in made):
        text += " The test compares patients with themselves, so it rests on those who change."
    if names := dict.fromkeys(name for facts in made for name in facts["adjusted"]):
        text += f" The tests allow for {series(names)}; the dots do not."
    return text


def _values(run: RunData, feature: Feature) -> pd.DataFrame:
    """Patients by occasions; shares are in percent."""
    return run.values(*feature).reindex(run.patients) * (
        100 if run.once(_axis, feature)[1] == "share" else 1
    )


def _axis(run: RunData, feature: Feature) -> tuple[str, str]:
    """Its name, and whether it shows a "share", a "level" or a "log"."""
    kind, name = feature
    if kind in ("topic", "ratio"):
        return ("θ (% of cells)", "share") if kind == "topic" else ("Ratio", "log")
    row = run.tests[(run.tests["kind"] == kind) & (run.tests["feature"] == name)].iloc[0]
    return axis_name(run, row), "log" if kind == "absolute" else "level" if is_median(
        row
    ) else "share"


def _value_axis(run: RunData, axes: Panel, feature: Feature, table: pd.DataFrame) -> None:
    """A share runs from 0. The lowest step of a logarithmic axis runs straight down to 0."""
    values, (label, shape) = table.to_numpy(), run.once(_axis, feature)
    positive, y = values[values > 0] if (values > 0).any() else np.ones(1), axes.y
    y.name = fit(label, 1.4)
    if shape == "level":
        low, high = np.nanmin(values), np.nanmax(values)
        y.limits = low - 0.06 * (high - low or 1), high + 0.06 * (high - low or 1)
        return
    if shape == "share":
        y.limits = -0.03 * positive.max(), 1.05 * positive.max()
        return
    low, high = np.floor(np.log10(positive.min())), np.ceil(np.log10(positive.max()))
    step, has_zero = np.ceil((high - low + 1) / 6), bool((values == 0).any())
    decades = list(10 ** np.arange(low, high + 1))
    y.scale, y.bend, y.ticks = "symlog", (10**low, 0.6 * step), [0] * has_zero + decades
    y.labels = ["0"] * has_zero + ["" if at % step else number(x) for at, x in enumerate(decades)]
    y.limits = 10**low * (-0.2 if has_zero else 0.8), 1.2 * 10**high


def _most_columns(split: _Split, visits: Sequence[str]) -> int:
    needed = 0.17 * len(split.members) * (len(visits) + 0.5) + Y_AXIS
    return int(np.clip(ROOM / needed, 1, 4))


def _panels(
    run: RunData,
    split: _Split,
    tables: dict[Feature, pd.DataFrame],
    notes: dict[Feature, list[str]],
    sheet: Sheet,
) -> Iterator[tuple[Feature, Panel]]:
    """Draw each feature's table of patients by visits, and yield its panel for finishing."""
    legend, visits = run.legend, list(next(iter(tables.values())).columns)
    columns = even_columns(len(tables), _most_columns(split, visits))
    names = visits * len(split.members) if len(legend.occasions) > 1 else list(split.members)
    if split.levels:
        names = [f"{split.across}: {level}" for level in split.levels] * len(split.members)
    slots = len(split.members) * (len(visits) + 0.5) + 0.4
    labels = ColumnLabels(names, (ROOM / columns - Y_AXIS - 0.05) / slots)
    wraps = any(kind in POPULATION_KINDS for kind, _ in tables)
    lines = wraps + max(map(len, notes.values()), default=0)
    boxes = sheet.grid(
        len(tables), columns, 1.45, left=Y_AXIS, right=0.05, notes=lines, below=labels.height + 0.05
    )
    of_level = dict(run.level_key(split.outcome)) if split.outcome else {}
    for box, (feature, table) in zip(boxes, tables.items(), strict=True):
        axes = sheet.axes(box)
        colours = [of_level.get(x, legend.feature_colour(*feature)) for x in split.members]
        groups = [table.loc[members].to_numpy() for members in split.members.values()]
        places = paired_boxes(axes, groups, colours).ravel()
        labels.write(sheet, box, np.interp(places, axes.x.limits, (box.left, box.right)))
        sheet.heading(box, legend.feature_name(*feature), notes.get(feature, []), wraps)
        yield feature, axes
    if split.outcome:
        drawn = pd.concat(tables.values(), axis=1).notna().any(axis=1)
        sizes = {level: drawn[members].sum() for level, members in split.members.items()}
        key = [(f"{fit(level, 2.0)} (n = {n})", of_level[level]) for level, n in sizes.items()]
        sheet.key(key, split.outcome)


def _evidence(run: RunData, feature: Feature, outcome: str) -> list[str]:
    rows = run.primary(*feature, outcome)
    return [
        (f"{_QUESTIONS[question][0]}: " if len(rows) > 1 else "") + q_text(row["q_primary"])
        for question, row in rows.iterrows()
    ]


def _draw_levels(run: RunData, split: _Split, features: Sequence[Feature], sheet: Sheet) -> None:
    tables = {feature: _values(run, feature) for feature in features}
    if split.levels:
        at = run.by_occasion(split.across, "level")
        for feature, table in tables.items():
            means = {
                x: table.where(at.eq(x).fillna(False).astype(bool)).mean(axis=1)
                for x in split.levels
            }
            tables[feature] = pd.DataFrame(means)
    notes = {feature: _evidence(run, feature, split.tested) for feature in features}
    for feature, axes in _panels(run, split, tables, notes, sheet):
        _value_axis(run, axes, feature, tables[feature])


def _draw_changes(run: RunData, split: _Split, features: Sequence[Feature], sheet: Sheet) -> None:
    tables = {}
    for feature in features:
        values = _values(run, feature)
        logs = np.log2(values.where(values > 0))
        tables[feature] = logs.drop(columns=_start(run)).sub(logs[_start(run)], axis=0)
    for feature, axes in _panels(run, split, tables, {}, sheet):
        changes = np.nan_to_num(tables[feature].to_numpy())
        low, high = min(changes.min(), -1), max(changes.max(), 1)
        axes.y.span([low, high], 0.06)
        axes.level(0, z=0)
        step = max(1, round((high - low) / 5))
        doublings = step * np.arange(np.ceil(low / step), np.floor(high / step) + 1)
        axes.y.ticks, axes.y.labels = list(doublings), list(map(_fold, doublings))
        axes.y.name = "Fold change"


def _fold(doublings: float) -> str:
    times = 2 ** abs(doublings)
    shown = f"{times:.0f}" if times < 1000 else f"{times:.0e}".replace("e+0", "e")
    return shown if doublings == 0 else f"×{shown}" if doublings > 0 else f"÷{shown}"


def _draw_scatter(run: RunData, outcome: str, features: Sequence[Feature], sheet: Sheet) -> None:
    """The tests span all the occasions, so a feature's first panel carries them."""
    legend, measure = run.legend, run.by_occasion(outcome, "value").astype(float)
    occasions, evidence = legend.occasions, {x: _evidence(run, x, outcome) for x in features}
    panels = [(feature, occasion) for feature in features for occasion in occasions]
    columns = even_columns(len(panels), 3 if len(occasions) % 3 == 0 else 4)
    timed = len(occasions) > 1
    wraps = any(kind in POPULATION_KINDS for kind, _ in features)
    lines = wraps + timed + max(map(len, evidence.values()))
    boxes = sheet.grid(len(panels), columns, 1.2, left=Y_AXIS, notes=lines, below=X_AXIS)
    for box, (feature, occasion) in zip(boxes, panels, strict=True):
        axes, values = sheet.axes(box, outcome), _values(run, feature)
        colour = legend.feature_colour(*feature)
        axes.dots(measure[occasion], values[occasion], 3, colour)
        axes.x.span(measure[occasion][values[occasion].notna()])
        _value_axis(run, axes, feature, values)
        notes = [note * (occasion == occasions[0]) for note in evidence[feature]]
        sheet.heading(box, legend.feature_name(*feature), [occasion] * timed + notes, wraps)
