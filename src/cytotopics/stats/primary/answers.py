"""Answer each question for each feature, and give the answers as rows of the table of tests."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from cytotopics.effects import LEVEL, Effect
from cytotopics.features import FeatureSet
from cytotopics.notices import Notice
from cytotopics.stats.effect_table import Columns, as_columns, effect_columns
from cytotopics.stats.guards import screen_sparse
from cytotopics.stats.primary.hazards import Hazards
from cytotopics.stats.primary.plan import Comparison, Model, plan
from cytotopics.stats.primary.questions import Question
from cytotopics.stats.primary.scales import FEWEST_IN_PARENT, Measured, Scaled, scaled
from cytotopics.stats.primary.specimens import Specimens
from cytotopics.stats.visit_values import VisitValues, labels_of
from cytotopics.study.design import Design
from cytotopics.threads import Spread

# With more comparisons than this, a question has its primary row and no row for each.
MOST_LISTED = 30

Plan = list[tuple[Question, list[Comparison]]]


def primary_tests(
    design: Design, sets: Sequence[FeatureSet], features: VisitValues, spread: Spread = map
) -> Iterator[Columns]:
    """The primary rows, and those of their single comparisons.

    `features` holds those of the `sets` that are not about populations.
    """
    specimens = Specimens.of(design)
    plans: dict[bytes, Plan] = {}
    parts = []
    for given in sets:
        for labels, measured in measured_parts(specimens, given, features):
            present = ~np.isnan(measured.raw[0])
            if present.tobytes() not in plans:
                plans[present.tobytes()] = plan(specimens, present)
            parts.append((labels, measured, plans[present.tobytes()]))
    return chain.from_iterable(spread(partial(_answers, specimens.patient), parts))


def _answers(patient: np.ndarray, part: tuple[pd.DataFrame, Measured, Plan]) -> list[Columns]:
    labels, measured, asked = part
    columns = as_columns(labels)
    return [rows for each in asked for rows in _answer(patient, columns, measured, *each)]


def measured_parts(
    specimens: Specimens, given: FeatureSet, features: VisitValues
) -> Iterator[tuple[pd.DataFrame, Measured]]:
    """The set's features and their labels, in parts that lack the same specimens."""
    if given.about is not None:
        yield labels_of(given), Measured.pooled(specimens, given)
        return
    is_own = (features.labels["kind"] == given.kind) & np.isin(features.names, given.values.columns)
    for part in features[is_own].alike():
        raw, linear = (
            x[:, specimens.patient, specimens.occasion] for x in (part.values, part.linear)
        )
        chosen = given.values.columns.isin(part.names)
        yield part.labels, Measured.of(specimens, given, chosen, raw, linear)


def _answer(
    patient: np.ndarray,
    labels: Columns,
    features: Measured,
    question: Question,
    comparisons: list[Comparison],
) -> Iterator[Columns]:
    """A feature's primary row is its strongest comparison, corrected for their number (Šidák)."""
    models = [each.model for each in comparisons if not isinstance(each.model, Notice)]
    scale = scaled(features, models) if models else Scaled("", features.raw)
    effects = [_effect(features, scale, each) for each in comparisons]
    p = np.array([np.broadcast_to(effect.p, len(features.raw)) for effect in effects])
    made = (~np.isnan(p)).sum(axis=0)
    strength = np.nan_to_num([np.abs(x.statistic) * np.ones(p.shape[1]) for x in effects], nan=-1)
    possible = np.array([not isinstance(each.model, Notice) for each in comparisons])[:, None]
    best = np.lexsort((-strength, np.where(np.isnan(p), 3 - possible, p)), axis=0)[0]
    for place, (comparison, effect) in enumerate(zip(comparisons, effects, strict=True)):
        listed, chosen = 1 < len(comparisons) <= MOST_LISTED, best == place
        if not listed and not chosen.any():
            continue
        beside = _beside(patient, features, scale, question, comparison)
        if chosen.any():
            overall = _among(effect, np.maximum(made, 1), comparison)
            lost = (made > 0) & (made < len(comparisons))
            overall.remark("some_comparisons", lost, asked=len(comparisons))
            rows = effect_columns(labels, overall, term="primary", comparisons=made, **beside)
            yield {name: column[chosen] for name, column in rows.items()}
        if listed:
            yield effect_columns(labels, _among(effect, 1, comparison), term="comparison", **beside)


def _effect(features: Measured, scale: Scaled, comparison: Comparison) -> Effect:
    model = comparison.model
    if isinstance(model, Notice):
        effect = Effect(0).withhold(model.kind, **model.facts)
    else:
        effect = _test(features, scale, model)
        kind = "hazard_by_sd" if isinstance(model, Hazards) else "compared"
        contrasts = [each.facts for each in model.contrasts]
        effect.estimates(kind, on=scale.scale, contrasts=contrasts, **model.facts)
        effect.remarks += [*((each, True) for each in model.remarks), *scale.remarks]
    if features.given.tested_as in ("part", "median"):
        small = int((features.cells < FEWEST_IN_PARENT).sum())
        effect.remark("small_parents", bool(small), specimens=small, fewest=FEWEST_IN_PARENT)
    return effect


def _test(features: Measured, scale: Scaled, model: Model) -> Effect:
    """Features that cannot be tested are set aside first, so that they moderate no other."""
    raw = features.raw[:, model.used]
    effect = Effect(model.n)
    effect.withhold("constant", np.ptp(raw, axis=1) == 0)
    effect.withhold("few_cells", scale.rare)
    if features.given.tested_as == "part":  # what is nearly all of its parent lacks a rest
        raw = np.where(raw.mean(axis=1, keepdims=True) > 0.5, 1 - raw, raw)
    if features.given.tested_as in ("count", "abundance", "part"):
        screen_sparse(effect, raw, model.carriers, "mostly_zero")
    kept = ~np.broadcast_to(effect.withheld, len(raw))
    if not kept.any():
        return effect
    noise = None if scale.noise is None else scale.noise[kept]
    if features.given.about is not None and noise is not None and not isinstance(model, Hazards):
        medians = features.given.tested_as == "median"
        return effect.filled(kept, model.test_singly(scale.values[kept], noise, medians))
    return effect.filled(kept, model.test(scale.values[kept], noise, features.given.moderated))


def _among(effect: Effect, comparisons: np.ndarray | int, comparison: Comparison) -> Effect:
    """The p-value and interval of an effect that was picked from among so many."""
    level = 1 - (1 - LEVEL) ** (1 / comparisons)
    timed = isinstance(comparison.model, Hazards)
    margin = effect.error * (ndtri(1 - level / 2) if timed else stdtrit(effect.df, 1 - level / 2))
    ends = np.array(
        np.broadcast_arrays(effect.estimate, effect.estimate - margin, effect.estimate + margin)
    )
    with np.errstate(divide="ignore", over="ignore"):
        p = -np.expm1(comparisons * np.log1p(-effect.p))
        estimate, low, high = np.exp(ends) if timed else ends
    return replace(
        effect,
        estimate=estimate,
        low=low,
        high=high,
        p=p,
        neutral=int(timed),
        remarks=[*effect.remarks],
    )


def _beside(
    patient: np.ndarray,
    features: Measured,
    scale: Scaled,
    question: Question,
    comparison: Comparison,
) -> dict[str, object]:
    """The columns that place a comparison, and that describe it without a model."""
    steps = [each for each in comparison.contrasts if each.role == "time"]
    since, visit = (steps[0].reference, steps[0].other) if steps else ("", comparison.visit)
    columns: dict[str, object] = {
        "test": "linear" if question.survival is None else "cox_per_sd",
        "outcome": question.outcome,
        "question": question.name,
        "comparison": comparison.label,
        "visit": visit,
        "since": since,
        "condition": comparison.condition,
    }
    model = comparison.model
    if isinstance(model, Notice):
        return columns
    columns["used"] = np.packbits(model.used).tobytes().hex()
    if scale.shares is not None:
        columns["share_estimate"] = _among(
            _test(features, scale.shares, model), 1, comparison
        ).estimate
    if question.survival is None:
        *inner, outer = model.contrasts
        for name, side in (("median_reference", 0), ("median_other", 1)):
            there = model.used & (outer.sides == side)
            cells = [there & (each.sides == end) for each in inner for end in (0, 1)] or [there]
            medians = [_median(features.raw, patient, cell) for cell in cells]
            columns[name] = medians[1] - medians[0] if inner else medians[0]
    return columns


def _median(values: np.ndarray, patient: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Over patients, of each one's mean."""
    if not chosen.any():
        return np.full(len(values), np.nan)
    sizes = np.bincount(patient[chosen])
    sums = np.zeros((len(sizes), len(values)))
    np.add.at(sums, patient[chosen], values.T[chosen])
    means = np.sort(sums[sizes > 0] / sizes[sizes > 0, None], axis=0)
    middle = (means[(len(means) - 1) // 2] + means[len(means) // 2]) / 2
    return np.where(np.isnan(means[-1]), np.nan, middle)
