"""Cell types, gates, absolute counts and marker levels as features."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import study_designs
from pytest import approx
from scipy.optimize import brentq
from scipy.stats import t
from statsmodels.stats.meta_analysis import combine_effects
from study_designs import grid, with_batches, with_group
from study_populations import draw_populations

from cytotopics.features import POPULATION_KINDS
from cytotopics.populations import Populations
from cytotopics.stats.effect_table import effect_table
from cytotopics.stats.leading import leading
from cytotopics.stats.population_features import (
    absolute_counts,
    marker_levels,
    shares_of_parent,
    staining,
)
from cytotopics.stats.primary.answers import primary_tests

ARM = np.repeat([0, 1], 8)
TWO_ARMS = with_group(grid(16), ARM)
SAMPLES = TWO_ARMS.samples.index


def primary(design, *sets):
    parts = list(primary_tests(design, [each for some in sets for each in some], None))
    return effect_table(parts, [*POPULATION_KINDS, "staining"], {}).query("primary")


def levels(median, cells=500, population="B", marker="pS6", positive=np.nan, samples=SAMPLES):
    known = {"sample": samples, "population": population, "marker": marker, "cells": cells}
    return pd.DataFrame(known | {"median": median, "percent_positive": positive, "spread": 0.8})


def notes(row):
    return [each.kind for each in row["note"]]


def test_a_paired_level_is_statsmodels_meta_analysis(rng):
    design = grid(9, ("pre", "post"))
    cells = np.repeat(rng.integers(10, 3000, 9), 2)
    medians = rng.normal(0, 0.3, 18) + design.positions[1]
    table = levels(medians, cells, samples=design.samples.index)
    row = primary(design, marker_levels(table)).iloc[0]
    noise = 2 * np.pi / 2 * 0.8**2 / cells[::2]
    expected = combine_effects(np.diff(medians)[::2], noise, method_re="iterated", use_t=True)
    assert row["estimate"] == approx(expected.mean_effect_re, rel=1e-3)  # the search's last step
    assert (row["low"], row["high"]) == approx(expected.conf_int(use_t=True)[3], rel=1e-3)


def test_an_adjusted_level_is_statsmodels_weighted_regression(rng):
    cells, age = rng.lognormal(5, 1, 16).round() + 10, rng.normal(60, 9, 16)
    medians = rng.normal(0, 0.3, 16) + ARM + age / 30
    design = replace(TWO_ARMS, covariates=pd.DataFrame({"age": age}, SAMPLES))
    row = primary(design, marker_levels(levels(medians, cells))).iloc[0]
    noise, terms = np.pi / 2 * 0.8**2 / cells, sm.add_constant(np.column_stack([age, ARM]))
    scatter = brentq(lambda x: sm.WLS(medians, terms, 1 / (x + noise)).fit().scale - 1, 0, 9)
    fit, bias = (sm.WLS(y, terms, 1 / (scatter + noise)).fit() for y in (medians, noise**0.5))
    statistic = fit.params[-1] / np.hypot(fit.bse[-1], bias.params[-1])
    assert (row["estimate"], row["statistic"]) == approx((fit.params[-1], statistic), rel=1e-3)
    assert row["p"] == approx(2 * t.sf(row["statistic"], 13))


def test_a_median_of_three_cells_is_left_out_and_one_of_twelve_counts_little(rng):
    medians = rng.normal(0, 0.02, 16)
    medians[:2], cells = (9, 0.5), np.r_[3, 12, np.full(14, 5000)]
    row = primary(TWO_ARMS, marker_levels(levels(medians, cells))).iloc[0]
    assert row["n"] == 15 and "small_parents" in notes(row)
    assert row["estimate"] == approx(medians[8:].mean() - medians[2:8].mean(), abs=0.005)


def test_repeats_are_pooled_by_their_cells():
    design = grid(4, ("pre", "post"))
    tubes = pd.concat([design.samples, design.samples.rename(index="{}b".format)])
    after = np.tile(design.positions[1], 2)
    medians = after * np.repeat([1.0, 3.0], 8) + np.tile([0, 0.01, 0, -0.01], 4)
    table = levels(medians, np.repeat([9, 3], 8), samples=tubes.index)
    row = primary(replace(design, samples=tubes), marker_levels(table)).iloc[0]
    assert (row["n"], row["estimate"]) == (4, approx(1.5))


def test_medians_tied_at_zero_give_a_real_shift_and_no_trifle():
    table = pd.concat(
        levels(shift * ARM + np.eye(16)[-1] * 1e-3 * bool(shift), marker=name)
        for name, shift in {"silent": 0, "trifle": 0.01, "on": 2}.items()
    )
    found = primary(TWO_ARMS, marker_levels(table)).set_index("marker")
    assert notes(found.loc["silent"]) == ["constant"]
    assert found.at["trifle", "p"] > 0.5 and found.at["on", "q_primary"] < 1e-6


def test_shares_are_odds_within_each_parent(rng):
    parent = rng.integers(3000, 6000, 16) * (1 + 2 * ARM)
    rare = rng.binomial(parent, 0.1 + 0.15 * ARM)
    counts = {"T": parent, "only": parent, "CD8": rare, "CD4": parent - rare, "B": 2000}
    counts |= {"Treg": rng.binomial(counts["CD4"], 0.05), "none": 0, "lost": 0}
    parents = {"only": "T", "CD8": "only", "CD4": "only", "Treg": "CD4", "none": "B"}
    types = Populations(pd.DataFrame(counts, SAMPLES), parents=parents | {"lost": "none"})
    sets = shares_of_parent("cell_type", types, pd.Series(parent + 2000, SAMPLES))
    found = primary(TWO_ARMS, sets).set_index("feature")
    assert set(found.index) == {"T", "B", "CD8", "CD4", "Treg"} | {"none"}
    assert 2 ** found.at["CD8", "estimate"] == approx(3, rel=0.05)
    assert found.at["CD8", "median_other"] == approx(0.25, abs=0.01)
    assert found.at["Treg", "p"] > 0.05 and notes(found.loc["none"])[0] == "constant"
    assert found["mirror_of"][["CD4", "CD8", "T"]].tolist() == ["CD8", "", "B"]
    assert found.at["CD4", "estimate"] == approx(-found.at["CD8", "estimate"])
    # Three tests, not five.
    worst = found.loc[["CD8", "B"], "p"].idxmax()
    assert found.at[worst, "q_primary"] == approx(found.at[worst, "p"] * 3 / 2)
    assert found.at["CD4", "q_primary"] == found.at["CD8", "q_primary"]


def test_absolute_counts_show_what_shares_cannot(rng):
    per_ul = pd.DataFrame({"a": 1000.0, "b": 500.0 * 4**ARM}, SAMPLES)
    per_ul *= rng.lognormal(0, 0.05, (16, 2))
    total = per_ul.sum(axis=1)
    counts = per_ul.div(total, axis=0).mul(20_000).round()
    found = primary(TWO_ARMS, absolute_counts(counts, counts.sum(axis=1), total[1:]))
    folds = 2 ** found.set_index("feature")["estimate"]
    assert folds.to_dict() == approx({"a": 1, "b": 4, "all cells": 2}, rel=0.08)
    assert set(found["n"]) == {15}
    assert found["median_other"].iloc[1] == approx(2000, rel=0.05)
    assert found["told_under"].tolist() == ["", "b", "b"]


def test_one_fact_is_told_under_the_broadest_population_that_shows_it(rng):
    shifts = {"B": (2.5, 900), "naive": (2.8, 500), "T": (0.4, 5000), "NK": (0, 300), "DC": (0, 90)}
    table = pd.concat(
        levels(shift * ARM + rng.normal(0, 0.1, 16), cells, name)
        for name, (shift, cells) in shifts.items()
    )
    found = primary(TWO_ARMS, marker_levels(table))
    assert found["told_under"].tolist() == ["pS6 in B"] * 3 + [""] * 2
    assert list(leading(found)["feature"]) == ["pS6 in B"]
    assert not any(map(len, found["note"]))


def test_staining_does_not_pass_unnoticed(rng):
    batch = np.repeat([0, 1, 0, 1], [7, 1, 1, 7])
    table = pd.concat(levels(batch + rng.normal(0, 0.1, 16), population=x) for x in "BTN")
    bright = pd.DataFrame({"sample": SAMPLES, "brightness": rng.lognormal(batch, 0.1)})
    sets = [*marker_levels(table), *staining(bright)]
    row = primary(TWO_ARMS, sets).iloc[0]
    assert row["q_primary"] < 0.05 and notes(row) == ["staining_differs", "moves_everywhere"]
    assert primary(with_batches(TWO_ARMS, batch), sets)["q_primary"].min() > 0.05
    assert notes(primary(with_batches(TWO_ARMS, ARM), sets).iloc[0]) == ["confounded"]


@pytest.mark.parametrize(
    "name", ["dose", "measure", "two_outcomes", "course", "stimulated", "crossover", "survival"]
)
def test_every_design_finds_a_planted_marker_and_lineage(name, rng):
    layout = replace(study_designs.LAYOUTS[name](rng), fold=8.0)
    changed = study_designs.CLUSTERS[:5]
    counts = study_designs.draw_counts(rng, layout, changed)
    found = primary(layout.design, draw_populations(rng, layout, counts, changed))
    found = found[(found["outcome"] == layout.outcome) & (found["q_primary"] < 0.05)]
    planted = found[found["feature"].isin(["A", "one peak 0.3 in A"])]
    assert set(planted["kind"]) == set(POPULATION_KINDS)
    assert set(planted["direction"]) == {"higher"}


def test_in_a_small_study_a_populations_markers_steady_each_others_errors(rng):
    design = with_group(grid(6), arm := np.repeat([0, 1], 3))
    medians = rng.normal(0, 1, (5, 6)) * np.array([[0.1], [0.2], [0.3], [0.4], [0.5]])
    table = pd.concat(
        levels(x, 10**9, marker=f"m{i}", samples=design.samples.index)
        for i, x in enumerate(medians)
    )
    found = primary(design, marker_levels(table))
    own = np.array([sm.OLS(x, sm.add_constant(arm)).fit().bse[1] ** 2 for x in medians])
    errors = np.sqrt((4 * own + 2 * own.mean()) / 6)
    assert list(found["estimate"] / found["statistic"]) == approx(errors, rel=1e-3)
    assert set(found["df"]) == {6}
