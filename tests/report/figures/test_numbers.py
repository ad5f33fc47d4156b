"""What is drawn is what the tables say."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex

from cytotopics.cells.cell_map import markers_of
from cytotopics.report.figures import plan_figures
from cytotopics.report.figures.as_figure import as_figure
from cytotopics.report.figures.text import q_text
from cytotopics.report.figures.tiles import few
from cytotopics.report.legend import Legend, in_order
from cytotopics.store.folder import open_results


def tagged(artist, gid):
    return artist.findobj(lambda each: each.get_gid() == gid)


def words(figure):
    return [text.get_text() for text in figure.axes[0].texts]


def extents(collection):
    """Width and height of each shape, in inches."""
    return np.array([np.ptp(path.vertices, axis=0) for path in collection.get_paths()])


def q_of(stored, **wanted):
    tests = stored.table("tests").query("primary")
    return tests.loc[(tests[list(wanted)] == pd.Series(wanted)).all(axis=1), "q_primary"].item()


def caption_of(results, name):
    return next(spec.caption for spec in plan_figures(results) if spec.name == name)


def medians_of(axes):
    (medians,) = tagged(axes, "medians")
    return [segment[0, 1] for segment in medians.get_segments()]


def theta_by(results, *outcomes):
    """The median over patients of their mean Topic 1, in percent, by level."""
    values = results.table("sample_topics").merge(results.table("samples"), on="sample")
    for name in outcomes:
        rows = results.detail("outcomes").query("outcome == @name")
        key = "sample" if rows["patient"].duplicated().any() else "patient"
        values[name] = values[key].map(rows.set_index(key)["level"])
    means = values.groupby([*outcomes, "patient"])["topic_1"].mean()
    return list(100 * means.groupby(list(outcomes)).median())


def test_bars_and_intervals_are_beta(stored, draw):
    figure, legend = draw("topic_weights"), Legend(stored)
    named = {legend.cluster_tag(cluster): cluster for cluster in legend.clusters}
    rows = [named[word.split()[0]] for word in words(figure) if word.split()[0] in named]
    table = stored.table("topic_clusters").query("in_model").set_index(["topic", "cluster"])
    expected = table.loc[[(topic, cluster) for topic in legend.topics for cluster in rows]]
    assert len(expected) == len(table)
    bars, intervals = (
        np.concatenate([extents(each)[:, 0] for each in tagged(figure, gid)])
        for gid in ("bars", "intervals")
    )
    scale = bars.sum() / len(legend.topics)
    assert bars / scale == pytest.approx(expected["weight"].to_numpy())
    widths = expected["weight_high"] - expected["weight_low"]
    assert intervals / scale == pytest.approx(widths.to_numpy())


def test_stacks_are_theta_above_the_right_patient(stored, draw):
    figure, legend = draw("topic_fractions"), Legend(stored)
    theta = stored.table("sample_topics").merge(stored.table("samples"), on="sample")
    names = {text.get_text(): text.get_position()[0] for text in figure.axes[0].texts}
    for visit, drawn in zip(legend.visits, tagged(figure, "theta"), strict=True):
        rows = theta[theta["time"] == visit]
        rows = rows.assign(x=rows["patient"].map(names)).sort_values("x")
        heights = extents(drawn)[:, 1].reshape(len(rows), -1)
        assert heights / heights[0].sum() == pytest.approx(rows[legend.topics].to_numpy())
        middles = [path.vertices[:4, 0].mean() for path in drawn.get_paths()]
        assert middles[:: len(legend.topics)] == pytest.approx(list(rows["x"]))


def test_heatmap_rows_hold_their_patients_theta_and_outcome(stored, draw):
    figure, legend = draw("patient_heatmap"), Legend(stored)
    patients = list(stored.table("patient_groups").sort_values("position")["patient"])
    assert [word for word in words(figure) if word in patients] == patients
    values = stored.table("patient_values").query("feature == 'topic_2'")
    expected = values.pivot(index="patient", columns="time", values="value")
    drawn = tagged(figure, "cells")[1].get_array().filled(np.nan)
    np.testing.assert_allclose(drawn, 100 * expected.loc[patients, legend.visits], atol=1e-9)
    levels = stored.detail("outcomes").query("outcome == 'response'").set_index("patient")["level"]
    strip = [to_hex(colour) for colour in tagged(figure, "strip")[1].get_facecolor()]
    assert strip == [legend.level_colour("response", levels[patient]) for patient in patients]


def test_marker_heatmap_is_in_standard_deviations_of_the_cells(stored, draw):
    figure, cells = draw("marker_heatmap"), stored.detail("embedding")
    markers = [word for word in words(figure) if word in markers_of(cells)]
    means = stored.table("clusters")[markers]
    expected = (means - cells[markers].mean()) / cells[markers].std()
    # The map's cells are a draw that takes as many from a small sample as from a large one.
    np.testing.assert_allclose(tagged(figure, "cells")[0].get_array(), expected, 0.1, 0.1)


def test_boxes_show_each_levels_median_and_the_tests_q(stored, draw):
    figure, legend = draw("topics_by_response"), Legend(stored)
    levels = stored.detail("outcomes").query("outcome == 'response'")[["patient", "level"]]
    values = stored.table("patient_values").query("feature == 'topic_1'").merge(levels)
    groups = values.groupby(["level", "time"])["value"]
    boxes = [(level, visit) for level in legend.levels["response"] for visit in legend.visits]
    expected = [100 * groups.median()[box] for box in boxes if groups.size()[box] >= 4]
    assert medians_of(figure.axes[1]) == pytest.approx(expected)
    for line, question in enumerate(["level", "change"], words(figure).index("Topic 1") + 1):
        q = q_of(stored, feature="topic_1", outcome="response", question=question)
        assert words(figure)[line] == f"{question}: {q_text(q)}"
    assert re.search("allow for .*age.*; the dots do not", caption_of(stored, "topics_by_response"))


def test_an_outcome_that_varies_is_drawn_by_its_levels(varied, draw):
    figure, results = draw("topics_by_state", varied.results), varied.results
    assert medians_of(figure.axes[1]) == pytest.approx(theta_by(results, "state"))
    assert words(figure)[:2] == ["state: calm", "state: flare"]
    assert q_text(q_of(results, feature="topic_1", outcome="state")) in words(figure)
    assert "rests on those who change" in caption_of(results, "topics_by_state")


def test_an_interaction_is_drawn_as_its_four_groups(crossed, draw):
    figure, results = draw("topics_by_response_drug", crossed.results), crossed.results
    assert medians_of(figure.axes[1]) == pytest.approx(theta_by(results, "drug", "response"))
    q = q_of(results, feature="topic_1", question="interaction")
    assert words(figure)[words(figure).index("Topic 1") + 1] == q_text(q)


def test_a_folder_without_primary_tests_is_drawn_without_any_q():
    old = open_results(Path(__file__).parents[2] / "formats" / "version_1" / "results")
    specs = [x for x in plan_figures(old) if x.section in ("time_and_outcomes", "survival")]
    texts = [text for spec in specs for text in (spec.caption, *words(as_figure(spec.draw())))]
    assert specs and not [text for text in texts if re.search(r"\bq\b", text)]


def test_fold_changes_start_from_the_first_visit(stored, draw):
    values = stored.table("patient_values").query("feature == 'topic_1'")
    table = values.pivot(index="patient", columns="time", values="value")
    first, *later = Legend(stored).visits
    expected = table[later].div(table[first], axis=0).to_numpy().ravel()
    (dots,) = tagged(draw("fold_changes_over_visits").axes[1], "patients")
    assert np.sort(2 ** dots.get_ydata()) == pytest.approx(np.sort(expected[~np.isnan(expected)]))


def test_numbers_at_risk_count_the_patients_still_followed(stored, draw):
    figure = draw("kaplan_meier_survival")
    durations = stored.detail("outcomes").query("outcome == 'survival'")["value"]
    everyone = figure.axes[1]
    expected = [str((durations >= tick).sum()) for tick in everyone.get_xticks()]
    assert [text.get_text() for text in tagged(figure, "at_risk")][: len(expected)] == expected
    curve = stored.table("kaplan_meier").query("stratum == 'all'")
    (steps,) = tagged(everyone, "curve")[0].get_segments()
    assert steps[2::2, 1] == pytest.approx(100 * curve["survival"].to_numpy())
    q = q_of(stored, feature="topic_2", question="survival")
    assert words(figure)[words(figure).index("Topic 2") + 2] == q_text(q)


def test_scatter_plots_show_each_patient_and_the_tests_q(count_results, draw):
    results = count_results(12, 1, 5, 2)
    figure = draw("topics_by_crp", results)
    values = results.table("patient_values").query("feature == 'topic_1'").set_index("patient")
    crp = results.detail("outcomes").query("outcome == 'crp'").set_index("patient")["value"]
    expected = sorted(zip(crp[values.index], 100 * values["value"], strict=True))
    np.testing.assert_allclose(sorted(map(tuple, figure.axes[1].lines[0].get_xydata())), expected)
    assert words(figure)[1] == q_text(q_of(results, feature="topic_1", outcome="crp"))


def test_one_visit_boxes_give_the_q_of_the_strongest_pair(count_results, draw):
    results = count_results(30, 1, 5, 2)
    q = q_of(results, feature="topic_1", outcome="arm")
    written = words(draw("topics_by_arm", results))
    assert written[written.index("Topic 1") + 1] == q_text(q) != "not tested"
    assert "it is for the strongest" in caption_of(results, "topics_by_arm")


def test_a_gates_figure_has_each_yield_with_ticks_and_cut(stored, draw):
    table = stored.table("gates").query("gate == 'living'").set_index("sample")
    written = words(draw("gate_living"))
    for sample, note in zip(written[:16:2], written[1:16:2], strict=True):
        row = table.loc[sample]
        assert note.startswith(f"{row['percent_of_parent']:.4g}% ({row['count']:,})")
        assert "Keeps L_D < " in note
    assert {"0", "10⁴", "L_D"} <= set(written)
    assert f"Of {len(table)} samples, 8 are shown" in caption_of(stored, "gate_living")


def test_tiles_are_of_the_flagged_and_a_few_from_end_to_end():
    shares = pd.Series(np.arange(100.0)).rename(str)
    shown, told = few(shares, {"40", "3"}, "kept")
    assert shown == ["3", "40", "0", "20", "41", "60", "80", "99"]
    assert told.startswith("Flagged samples (2) come first")
    assert len(few(shares, shares.index, "kept")[0]) == 8
    assert few(shares[:1], (), "kept") == (["0"], "")


def test_names_and_colours_are_distinct(stored):
    legend = Legend(stored)
    assert len({legend.topic_colour(topic) for topic in legend.topics}) == len(legend.topics)
    features = stored.table("tests")[["kind", "feature"]].drop_duplicates().to_numpy()
    assert len({legend.feature_name(*feature) for feature in features}) == len(features)
    assert legend.feature_name("cluster", "cluster_1").startswith("C1 ")
    assert in_order(["P10", "p2", "P1"]) == ["P1", "p2", "P10"]
