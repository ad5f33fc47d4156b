"""Rare programmes. benchmarks/topic_truth.py measures the rates on more cohorts."""

import numpy as np
import pandas as pd
import pytest

import cytotopics
from cytotopics.errors import InputError
from cytotopics.simulate.counts import planted_counts, planted_panels, with_programme
from cytotopics.topics import FrozenTopics, TopicModel, analyse_topics
from cytotopics.wording.warnings import warning

RARE = {f"rare_{number}" for number in (1, 2, 3, 4)}
QUICK = {"max_k": 3, "bootstrap": 0}


@pytest.fixture(scope="module")
def cohort():
    broad = planted_counts(3, visits=2, stray=0.3, seed=5)
    return broad, *with_programme(broad.counts, broad.patients, seed=5)


@pytest.fixture(scope="module")
def found(cohort):
    broad, counts, _ = cohort
    return analyse_topics(counts, broad.patients, {}, max_k=4, bootstrap=40)


def theta_of(analysis):
    return analysis.sample_topics.set_index("sample")


def test_a_topic_follows_the_programme_and_the_broad_ones_stay(cohort, found):
    broad, counts, level = cohort
    assert [set(each.clusters) for each in found.programmes] == [RARE] and not found.notices
    theta, plain = theta_of(found), TopicModel(3).fit_transform(broad.counts)
    assert theta["topic_4"].corr(level, method="spearman") > 0.93
    assert TopicModel(4).fit_transform(counts).corrwith(level, method="spearman").max() < 0.7
    np.testing.assert_allclose(
        theta.iloc[:, :3].div(1 - theta["topic_4"], axis=0), plain, atol=0.002
    )
    last = found.topics.iloc[-1]
    assert set(last["top_clusters"].split("; ")) == RARE and last["stability"] > 0.9
    assert last["share"] == pytest.approx(0.008, abs=0.002)


def test_it_has_intervals_and_is_in_the_neighbouring_fits(cohort, found):
    _, _, level = cohort
    rows = found.sample_topic_intervals.query("topic == 'topic_4'").set_index("sample")
    true = 0.008 * level / level.mean()
    assert true.between(rows["low"], rows["high"]).mean() > 0.85
    assert (rows["high"] - rows["low"]).median() < 0.012
    for other in found.neighbours.values():
        assert other["topic_4"].corr(rows["weight"]) > 0.98


def test_it_is_frozen_and_the_estimator_repeats_it(cohort, found):
    _, counts, _ = cohort
    stored = FrozenTopics.model_validate_json(found.model.model_dump_json())
    fitted = found.sample_topic_intervals["weight"].to_numpy().reshape(-1, 4)
    np.testing.assert_allclose(stored.score(counts[7:8])[0].iloc[:, 1:], fitted[7:8], atol=1e-7)
    modelled, programmes = counts[list(stored.clusters)], [sorted(RARE)]
    again = TopicModel(4, programmes=programmes).fit_transform(modelled)
    np.testing.assert_allclose(again, fitted, atol=1e-7)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_gibbs_keeps_the_topic_on_its_programme(cohort):
    _, counts, level = cohort
    model = TopicModel(4, programmes=[sorted(RARE)], method="gibbs", burn_in=20, sweeps=60)
    assert model.fit_transform(counts)["topic_4"].corr(level, method="spearman") > 0.93
    assert model.components_[3, -4:].sum() > 0.999


def test_min_abundance_keeps_its_clusters_and_no_others(cohort):
    broad = cohort[0]
    counts, level = with_programme(broad.counts.assign(dust=3), broad.patients, share=0.0003)
    analysis = analyse_topics(counts, broad.patients, {}, **QUICK)
    assert set(analysis.model.clusters) >= RARE and "dust" not in analysis.model.clusters
    assert theta_of(analysis)["topic_4"].corr(level, method="spearman") > 0.9


def test_a_few_cells_in_each_tube_make_no_topic(cohort):
    broad = cohort[0]
    for cells, programmes in (10, 0), (40, 1):
        share = cells / 4 / broad.counts.sum(axis=1).mean()
        counts, _ = with_programme(broad.counts, broad.patients, share=share, spread=1, stray=0)
        assert len(analyse_topics(counts, broad.patients, {}, **QUICK).programmes) == programmes


def test_a_set_k_gives_plain_lda_and_warns_unless_alpha_is_set_too(cohort):
    broad, counts, _ = cohort
    for settings, warnings in ({}, 1), ({"alpha": 16.67}, 0):
        analysis = analyse_topics(counts, broad.patients, {}, k=3, bootstrap=0, **settings)
        plain = TopicModel(3, **settings).fit(counts[list(analysis.model.clusters)])
        np.testing.assert_array_equal(analysis.model.beta, plain.components_)
        assert ["'rare_1'" in warning(each) for each in analysis.notices] == [True] * warnings


@pytest.mark.parametrize("trap", ["one patient", "yield", "one huge cluster", "of a topic"])
def test_small_clusters_that_only_seem_to_move_together_get_no_topic(cohort, trap):
    broad, rng = cohort[0], np.random.default_rng(0)
    counts, _ = with_programme(broad.counts, broad.patients, spread=0)
    rare, cells = sorted(RARE), counts.sum(axis=1)
    if trap == "one patient":
        counts.loc[broad.patients == "P01", rare] *= 30
    elif trap == "yield":
        counts[:] = rng.binomial(counts, 10 ** rng.uniform(-3, 0, (len(counts), 1)))
    elif trap == "one huge cluster":
        counts["granulocytes"] = rng.poisson(cells * rng.lognormal(0.5, 0.8, len(cells)))
    else:
        counts[rare] = rng.binomial(counts[rare], broad.theta[["topic_3"]])
    assert not analyse_topics(counts, broad.patients, {}, **QUICK).programmes


def test_a_programme_may_span_panels():
    broad = planted_panels(3, panels=2, blind=False, visits=2, clusters=15, seed=3)
    counts, panels = broad.counts.copy(), dict(broad.panels)
    for panel, share, members in (
        ("A", 0.004, ["rare_1", "rare_2"]),
        ("B", 0.001, ["rare_3", "rare_4"]),
    ):
        tube = broad.counts.filter(like=f"{panel}:")
        planted, level = with_programme(tube.fillna(0), broad.patients, share=share)
        counts[members] = planted[members].where(tube.notna().all(axis=1), axis=0)
        panels |= dict.fromkeys(members, panel)
    analysis = analyse_topics(counts, broad.patients, {}, panels=panels, **QUICK)
    assert [set(each.clusters) for each in analysis.programmes] == [RARE]
    theta = theta_of(analysis).iloc[:, -1]
    for panel in "AB":
        has = counts[f"{panel}:cluster_1"].notna()
        assert theta[has].corr(level, method="spearman") > 0.85
    assert theta[counts["rare_1"].isna()].mean() == pytest.approx(theta.mean(), rel=0.4)


def test_a_run_reports_the_programme_and_projects_it(cohort, tmp_path):
    broad, counts, _ = cohort
    counts.join(broad.patients).to_csv(tmp_path / "table.csv")
    (study := tmp_path / "study.toml").write_text(
        'samples.table = "table.csv"\ncounts.columns = ["cluster*", "rare*"]\n'
        "[topics]\nbootstrap = 0\nmax_k = 3"
    )
    results = cytotopics.run(study, tmp_path / "out", quiet=True)
    assert "So topic 4 was confined to these" in (tmp_path / "out/report.html").read_text("utf-8")
    new = cytotopics.project(tmp_path / "out", study, tmp_path / "new", until="topics", quiet=True)
    pd.testing.assert_frame_equal(new.sample_topics, results.sample_topics)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"programmes": [["nowhere"]]}, "list of columns"),
        ({"programmes": ["rare_1"]}, "list of columns"),
        ({"programmes": [["rare_1"], ["rare_1"]]}, "in no other"),
        ({"programmes": [["rare_1"]], "n_topics": 1}, "more than the programmes"),
    ],
)
def test_refusals(cohort, options, words):
    with pytest.raises(InputError, match=words):
        TopicModel(**options).fit(cohort[1])
