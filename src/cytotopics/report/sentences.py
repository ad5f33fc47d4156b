"""A primary test in plain words: what was found, and how large it is."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from cytotopics.notices import Notice
from cytotopics.report.population_words import cells_of, is_median, measure_of, panel_of, scale_name
from cytotopics.report.run_data import Row, RunData
from cytotopics.tables.values import fold
from cytotopics.wording.explanations import explain, step_of
from cytotopics.wording.words import counted, number, percent, quoted, sentence, series, stated

Contrast = dict[str, str]

_RELATIVE = "relative to the typical cluster"
_MOST_BESIDE = 5
_DEATHS = ("dead", "death", "deceased", "died")
_FOLDS = ("typical", "share", "fold", "odds", "number")  # the scales that are logs


def headline(run: RunData, row: Row, called: str = "") -> str:
    """`called` takes the place of the feature's name."""
    name = run.legend.feature_name(row["kind"], row["feature"])
    name = name if row["kind"] == "topic" else f"the {row['kind']} {quoted(name)}"
    name = called or (f"the {measure_of(run, row)}" if row["population"] else name)
    facts, way = row["effect"].facts, row["direction"]
    contrasts = facts["contrasts"]
    if row["test"] == "cox_per_sd":
        return sentence(_of_hazard(run, row, name, contrasts))
    name = f"the share of {name}" if facts["on"] == "share" else name
    norm = f", {_RELATIVE}" * (facts["on"] == "typical")
    if len(contrasts) == 2:
        inner, outer = contrasts
        is_level = inner["role"] == "outcome" and inner["shape"] != "measure"
        end = quoted(inner["other"]) if is_level else side_name(inner, "other")
        span = f"from {side_name(inner, 'reference')} to {end}"
        if inner["role"] != "outcome":
            return sentence(f"{span}, {name} {_relative_move(row)} {between_sides(outer)}{norm}")
        # Between an outcome's levels nothing rises or falls: they may be different patients.
        sign = "positive" if way == "higher" else "negative"
        return sentence(
            f"the tie between {name} and {inner['name']} depended on {outer['name']}: the "
            f"difference {span} was more {sign} {between_sides(outer)}{norm}"
        )
    (only,) = contrasts
    if only["role"] == "time":
        span = f"from {visit_name(only['reference'])} to {visit_name(only['other'])}"
        return sentence(f"{name} {'rose' if way == 'higher' else 'fell'} {span}{norm}")
    return sentence(f"{name} was {way} {between_sides(only)}{norm}")


def _of_hazard(run: RunData, row: Row, name: str, contrasts: list[Contrast]) -> str:
    on = row["effect"].facts["on"]
    amount = {"share": "a larger share", "fold": "a higher value"}.get(on, "more")
    what = f"a higher {name.removeprefix('the ')}" if row["population"] else f"{amount} of {name}"
    parts = [what, _at_visit(row["visit"]), _in_condition(row["condition"])]
    more = " ".join(filter(None, parts)) + f", {_RELATIVE}," * (on == "typical")
    if contrasts:
        return f"the hazard ratio for {more} was {row['direction']} {between_sides(contrasts[0])}"
    return f"{more} went with {_risk(run, row['outcome'], row['direction'])}"


def _risk(run: RunData, outcome: str, way: str) -> str:
    """An event may be a good one, so only a death is called a risk."""
    if all(fold(each) in _DEATHS for each in run.events(outcome)):
        return f"a {way} risk of death"
    time = f"a {'shorter' if way == 'higher' else 'longer'} time to"
    return f"a {way} hazard for {outcome}: {time} {run.endpoint(outcome)}"


def _relative_move(row: Row) -> str:
    """A higher change is a larger rise or a smaller fall. The two sides' medians may tell which."""
    if_rising, if_falling = ("rose more", "fell less")
    if row["direction"] == "lower":
        if_rising, if_falling = ("rose less", "fell more")
    moves = _two_medians(row)
    telling = row["effect"].facts["on"] != "typical" and not medians_disagree(row)
    if telling and ((moves > 0).all() or (moves < 0).all()):
        return if_rising if (moves > 0).all() else if_falling
    return f"{if_rising} or {if_falling}"


def _two_medians(row: Row) -> np.ndarray:
    return np.array([row["median_reference"], row["median_other"]], float)


def medians_disagree(row: Row) -> bool:
    gap = row["median_other"] - row["median_reference"]
    return bool(gap < 0 if row["direction"] == "higher" else gap > 0)


def between_sides(contrast: Contrast) -> str:
    """Such as "with response “yes” than with “no”"."""
    if contrast["shape"] != "pair":
        return f"with higher {contrast['name']}"
    if contrast["role"] == "outcome":
        return f"{_at(contrast, 'other')} than with {quoted(contrast['reference'])}"
    return f"{_at(contrast, 'other')} than {_at(contrast, 'reference')}"


def side_name(contrast: Contrast, side: str) -> str:
    if contrast["shape"] == "measure":
        return f"{'low' if side == 'reference' else 'high'} {contrast['name']}"
    if contrast["role"] == "time":
        return visit_name(contrast[side])
    return f"{contrast['name']} " * (contrast["role"] == "outcome") + quoted(contrast[side])


def _at(contrast: Contrast, side: str) -> str:
    if contrast["shape"] == "measure":
        return f"in the {'lower' if side == 'reference' else 'upper'} half of {contrast['name']}"
    opening = {"time": "at", "condition": "in", "outcome": "with"}[contrast["role"]]
    return f"{opening} {side_name(contrast, side)}"


def _at_visit(visit: str) -> str:
    return visit and f"at {visit_name(visit)}"


def _in_condition(condition: str) -> str:
    return condition and f"in {quoted(condition)}"


def numbers(run: RunData, row: Row) -> str:
    """The effect and its interval, the values behind it, and the test."""
    return " ".join(filter(None, [_effect(run, row), _share(row), _medians(row), _test(row)]))


def how_much(run: RunData, row: Row) -> str:
    """The numbers that a reader takes away."""
    evidence = f"{stated('q', row['q_primary'])}, {counted(int(row['n']), 'patient')}"
    if adjusted := row["effect"].facts["adjusted"]:
        evidence += f", adjusted for {series(adjusted)}"
    if (made := row["comparisons"]) > 1:
        evidence += f", the strongest of {made:.0f} comparisons"
    return f"{_medians(row)} {_effect(run, row).removesuffix('.')}; {evidence}.".strip()


def told_with(run: RunData, row: Row, others: Sequence[Row]) -> str:
    """The findings that are told under this one, and its population's complement."""
    kind, parts = row["kind"], []
    if (rest := run.once(_complements).get((kind, row["feature"]))) is not None:
        parts.append(f"The rest are {cells_of(run, kind, rest)}, for which the reverse holds.")
    return " ".join([*parts, *alongside(run, row, others)])


def _complements(run: RunData) -> dict[tuple[str, str], str]:
    """By kind and feature, the first population that mirrors it."""
    rows = run.tests[::-1]
    return dict(
        zip(zip(rows["kind"], rows["mirror_of"], strict=True), rows["population"], strict=True)
    )


def alongside(run: RunData, row: Row, others: Sequence[Row]) -> Iterator[str]:
    """Other findings of the same comparison, by whether they go the same way."""
    leads = {True: "The same holds for", False: "The reverse holds for"}
    for same, lead in leads.items():
        rows = (each for each in others if (each["direction"] == row["direction"]) == same)
        if named := series((briefly(run, each, row) for each in rows), _MOST_BESIDE):
            yield f"{lead} {named}."


def briefly(run: RunData, row: Row, lead: Row) -> str:
    """A population or cluster, with its effect. It names what it does not share with the `lead`."""
    name = cells_of(run, row["kind"], row["population"])
    if row["kind"] == "cluster":
        name = quoted(run.legend.cluster_name(row["feature"]))
    if row["kind"] in ("cell_type", "gate") and row["parent"] != lead["parent"]:
        name += f" among {cells_of(run, row['kind'], row['parent'])}"
    if row["marker"]:
        name = f"{row['marker']}{'' if is_median(row) else '+'} in {name}"
    ends, signed, unit = _ends(run, row)
    unit *= unit != _ends(run, lead)[2]
    panel = panel_of(run, row) if panel_of(run, row) != panel_of(run, lead) else ""
    effect = f"{_measure(row)} {number(float(ends[0]), 2, signed)}{unit}"
    return f"{name} ({panel and f'panel {panel}, '}{effect})"


def _measure(row: Row) -> str:
    """What the estimate is called."""
    facts = row["effect"].facts
    inner = facts["contrasts"][:-1]
    if row["test"] == "cox_per_sd":
        return "ratio of hazard ratios" if facts["contrasts"] else "hazard ratio"
    if facts["on"] == "odds":
        return "ratio of odds ratios" if inner else "odds ratio"
    if facts["on"] in _FOLDS:
        return "ratio of fold changes" if inner else "fold change"
    if not inner:
        return "difference"
    return "difference of differences" if inner[0]["role"] == "outcome" else "difference in change"


def _ends(run: RunData, row: Row) -> tuple[np.ndarray, bool, str]:
    """The estimate and its interval as they are shown, whether they have a sign, and the unit."""
    on, ends = (
        row["effect"].facts["on"],
        np.array([row["estimate"], row["low"], row["high"]], float),
    )
    if row["test"] == "cox_per_sd":
        return ends, False, ""
    if on in _FOLDS:
        return 2.0**ends, False, ""
    if on == "fraction":
        return 100 * ends, True, " percentage points"
    return ends, True, f" on the {scale_name(run, row['marker'])} scale" if on == "level" else ""


def _effect(run: RunData, row: Row) -> str:
    facts, label, (ends, signed, unit) = row["effect"].facts, _measure(row), _ends(run, row)
    if row["test"] == "cox_per_sd":
        label += " per standard deviation" + " on a log scale" * (facts["on"] in _FOLDS)
    steps = " and ".join(step_of(each) for each in facts["contrasts"] if each["shape"] != "pair")
    estimate, low, high = (number(each, signed=signed) for each in ends.tolist())
    return sentence(f"{label}{steps and f', {steps}'}: {estimate}{unit} (95% CI {low} to {high})")


def _share(row: Row) -> str:
    if pd.isna(share := row["share_estimate"]):
        return ""
    ratio = share if row["test"] == "cox_per_sd" else 2**share
    return f"For its share of all cells, the {_measure(row)} is {number(ratio)}."


def _medians(row: Row) -> str:
    medians = _two_medians(row)
    if np.isnan(medians).any():
        return ""
    *inner, outer = row["effect"].facts["contrasts"]
    on = row["effect"].facts["on"]
    is_share = row["kind"] in ("topic", "cluster") or on == "odds"

    def shown(value: float) -> str:
        if not is_share:
            return number(value, signed=bool(inner)) + " per µL" * (on == "number")
        return f"{number(100 * value, 2, signed=True)} points" if inner else percent(value)

    sides = zip(medians.tolist(), ("reference", "other"), row["effect"].facts["sizes"], strict=True)
    parts = " and ".join(f"{shown(x)} {_at(outer, side)} (n\xa0=\xa0{n:,})" for x, side, n in sides)
    verb = "was" if not inner else "differed by" if inner[0]["role"] == "outcome" else "moved by"
    noun = " share" if is_share else {"number": " count", "level": " level"}.get(on, "")
    return f"The median{noun} {verb} {parts}."


def _test(row: Row) -> str:
    facts = row["effect"].facts
    name = "Cox model" if row["test"] == "cox_per_sd" else "Linear model"
    name = "Moderated t-test" if row["prior_df"] > 0 else name
    how = [name + " within patients" * facts["within"]]
    axes = series("visits" if role == "time" else "conditions" for role in facts["averaged"])
    how += [f"averaged over {axes}"] * bool(axes)
    how += [f"adjusted for {series(facts['adjusted'], 100)}"] * bool(facts["adjusted"])
    how.append(counted(int(row["n"]), "patient"))
    if pd.notna(row["events"]):
        how.append(counted(int(row["events"]), "event"))
    text = f"{', '.join(how)}; {stated('p', row['p'])}, {stated('q', row['q_primary'])}."
    if (made := row["comparisons"]) > 1:
        text += (
            f" This is the strongest of {made:.0f} comparisons; p and the interval allow for that."
        )
    return text


def visit_name(visit: str) -> str:
    """A bare letter or number does not read as a visit in a sentence."""
    return f"visit {visit}" if re.fullmatch(r"\w|-?[\d.]+", visit) else visit


def remarks(run: RunData, notes: list[Notice], kind: str, mirror_of: str) -> str:
    """A test's notes, without the names that only the study file and the tables use."""
    text = explain(notes, topic=run.legend.feature_name(kind, mirror_of))
    return text.replace(" (min_group)", "")
