import numpy as np
import pandas as pd
import pytest

import cytotopics
from cytotopics.cells.clustering.confined import confined_clusters
from cytotopics.cells.staining.failed_stains import judge_stains
from cytotopics.fcs.writer import write_fcs
from cytotopics.pipeline.inputs import read_inputs
from cytotopics.populations import Populations
from cytotopics.report.caveats import caveats
from cytotopics.report.run_data import RunData
from cytotopics.wording.warnings import warning

PAIRED = {"patient": [*"11223344"], "time": ["pre", "post"] * 4}
ALL = dict.fromkeys(["CD3", "CD4", "CD8", "CD19", "CD14", "CD69"], 0)


def said(results, words):
    return [text for text in results.run["warnings"] if words in text]


def without_cd19(blood, lacking):
    return [blood(seed, {"CD19": float(seed not in lacking)}) for seed in range(8)]


def clustered(results):
    return set(results.run["summary"]["cluster"]["markers"])


def test_a_marker_dead_in_a_batch_is_left_out(blood, study_of):
    tubes, columns = without_cd19(blood, range(4)), PAIRED | {"batch": [*"aaaabbbb"]}
    results = study_of(tubes, columns)
    assert clustered(results) == set(ALL) - {"CD19"}
    assert said(results, "'CD19' in any sample of batch 'a'")

    named = study_of(tubes, columns, cluster={"markers": list(ALL), "method": "kmeans"})
    assert "CD19" in clustered(named) and said(named, "clustered all the same")


def test_a_batch_without_a_stain_has_no_level_of_it_but_a_resting_tube_has(blood, study_of):
    tubes = [blood(seed, {"CD69": float(seed > 3)}) for seed in range(8)]
    tubes = [tube.rename(columns={"CD69": "pS6"}) for tube in tubes]
    for batches, empty in (("aaaabbbb", {"s0", "s1", "s2", "s3"}), ("abababab", set())):
        results = study_of(tubes, PAIRED | {"batch": [*batches]})
        levels = results.marker_levels.query("population == 'cluster_1'")
        for measure in ("median", "percent_positive"):
            gaps = levels[levels[measure].isna()]
            assert set(gaps["sample"]) == empty and set(gaps["marker"]) <= {"pS6"}
        assert bool(said(results, "no level of it is given")) == bool(empty)


@pytest.mark.parametrize(
    ("lacking", "columns", "place"),
    [
        ([1, 3, 5, 7], {"batch": [*"abababab"]}, "visit post"),
        ([1, 3, 5, 7], {}, "visit post"),
        ([0, 1, 2, 3], {"batch": [*"aaaabbbb"]}, "arm drug"),
        ([1, 3], {"batch": [*"babacccc"]}, "visit and arm post, drug"),
    ],
)
def test_dead_at_a_visit_or_in_a_group_it_may_be_the_result(
    blood, study_of, lacking, columns, place
):
    columns = PAIRED | columns | {"arm": ["drug"] * 4 + ["placebo"] * 4}
    outcomes = [{"name": "arm", "column": "arm"}]
    results = study_of(without_cd19(blood, lacking), columns, outcomes=outcomes)
    assert "CD19" in clustered(results) and place in said(results, "may be the result")[0]


def test_one_patient_without_it_costs_the_others_nothing(blood, study_of):
    results = study_of(without_cd19(blood, [0, 1]), PAIRED | {"batch": [*"aabbccdd"]})
    assert "CD19" in clustered(results) and said(results, "'CD19' in 's0'")


def test_a_dim_batch_or_few_cells_are_no_failure(blood, study_of):
    tubes = [
        blood(s, {"CD19": 0.25 if s < 4 else 1}, {"monocyte": 0.1 ** (s < 4)}) for s in range(8)
    ]
    results = study_of(tubes, PAIRED | {"batch": [*"aaaabbbb"]}, until="preprocess")
    assert not said(results, "no signal")


def test_an_unstained_tube_is_left_out_here_and_in_projection(blood, study_of):
    tubes = [blood(9, ALL), *map(blood, range(5))]
    trained = study_of(tubes, until="topics", topics={"k": 2, "bootstrap": 0})
    for results in (trained, study_of(tubes[:2], model=trained.folder, until="topics")):
        assert "unstained" in results.samples["reason"][0] and said(results, "unstained")
        assert "s0" not in set(results.sample_topics["sample"])


def test_a_resting_tube_is_neither_unstained_nor_a_failure(blood, study_of):
    def tube(seed):
        cells = blood(seed).set_axis(["IFNg", "TNF", "IL-2", "IL-17A", "CD14", "CD69"], axis=1)
        resting = blood(seed, ALL | {"CD14": 1}).set_axis(cells.columns, axis=1)
        return cells if seed % 4 else resting

    columns = {"patient": [*"11112222"], "condition": ["rest", "PMA", "SEB", "CMV"] * 2}
    results = study_of(list(map(tube, range(8))), columns, until="preprocess")
    assert results.samples["included"].all() and not said(results, "signal")


@pytest.mark.parametrize(
    ("lacking", "verdict"),
    [
        ([0, 1, 2, 3], "dead_in_batch"),
        ([0, 1, 2, 3, 4, 6, 9, 10, 15], None),  # most patients have no such cells
        ([0, 1, 2], "dead_in_samples"),
        ([0], "dead_in_samples"),
        ([0, 5, 10], None),
    ],
)
def test_a_marker_that_many_patients_lack_is_no_failure(tmp_path, lacking, verdict):
    names = [f"s{number}" for number in range(16)]
    table = pd.DataFrame({"sample": names, "batch": np.repeat([*"abcd"], 4)})
    counts = pd.DataFrame({"sample": names, "T": 500, "B": 200})
    study = cytotopics.Study(samples={"table": table}, counts={"table": counts})
    dead = {"tetramer": [names[number] for number in lacking]}
    _, notices = judge_stains(read_inputs(study).cohort.design, dead, [], may_drop=True)
    assert [each.kind for each in notices] == [verdict] * bool(verdict)


def test_a_real_background_is_no_signal(data, tmp_path, rng):
    """In this cohort the negative cells reach a quarter of the positive ones."""
    files = sorted((data / "fcs/cohort_itn").glob("*.fcs"))
    for number, file in enumerate(files[:5]):
        events = cytotopics.read_events(file)
        for marker, valley in {"CD4": 45, "CD8": 80}.items():
            events[marker] = rng.choice(events[marker][events[marker] < valley], len(events))
        files[number] = tmp_path / file.name
        write_fcs(files[number], events, events.columns, events.attrs["markers"].values())
    table = pd.DataFrame({"file": files, "batch": np.repeat([*"abc"], 5)})
    study = cytotopics.Study(samples={"table": table}, preprocess={"qc": False})
    results = cytotopics.run(study, tmp_path / "out", until="preprocess", quiet=True)
    assert ["'CD4', 'CD8' in any sample of batch 'a'" in x for x in said(results, "signal")] == [1]


def test_a_finding_names_the_cluster_of_one_batch_that_it_rests_on(tmp_path, rng):
    names, batches = [f"s{number}" for number in range(24)], np.repeat([*"ab"], 12)
    treated = np.arange(24) % 12 < np.where(batches == "a", 10, 2)
    table = pd.DataFrame({"sample": names, "batch": batches, "arm": np.where(treated, "x", "y")})
    counts = pd.DataFrame(rng.poisson(800, (24, 4)), columns=[*"ABCD"]).assign(sample=names)
    counts["odd"] = rng.poisson(np.where(batches == "a", np.where(treated, 900, 40), 0))
    study = cytotopics.Study(
        samples={"table": table},
        counts={"table": counts},
        outcomes=[{"name": "arm", "column": "arm"}],
        topics={"k": 2, "bootstrap": 0},
        stats={"ratios": {"odd to A": [["odd"], ["A"]]}},
    )
    results = cytotopics.run(study, tmp_path, until="stats", quiet=True)
    assert said(results, "'odd' lives in batch 'a'")
    run = RunData(results._stored)
    resting = {
        row["feature"]
        for _, row in run.tests.iterrows()
        if any("lives in batch" in text for text in caveats(run, row))
    }
    shares = results.topic_clusters.query("cluster == 'odd'").set_index("topic")
    assert resting == {"odd", "odd to A", shares["weight"].idxmax()}


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        ([300, 1, 0, 2, 0, 0, 1, 0], "sample 's0', which holds 99%"),
        ([300, 200, 0, 2, 0, 0, 1, 0], "patient '1'"),
        ([30, 20, 40, 30, 0, 0, 1, 0], "batch 'a'"),
        ([300, 200, 0, 2, 100, 0, 1, 0], None),
        ([9, 0, 0, 0, 0, 0, 0, 0], None),
    ],
)
def test_a_cluster_that_lives_in_one_place_is_named_with_its_markers(cells, words):
    samples = pd.DataFrame(PAIRED | {"batch": [*"aaaabbbb"]}).rename("s{}".format)
    counts = pd.DataFrame({"T": 900, "B": 200, "odd": cells}, samples.index)
    means = pd.DataFrame({"CD3": [4, 0, 0], "CD19": [0, 4, 4], "CD5": [3, 0, 4]}, counts.columns)
    found = list(map(warning, confined_clusters(Populations(counts, means=means), samples)))
    assert len(found) == bool(words)
    assert all(words in text and "more CD5 than" in text for text in found)


def test_a_leukaemia_in_many_clusters_is_named_once_and_beside_normal_cells():
    samples = pd.DataFrame(PAIRED | {"batch": "a"}).rename("s{}".format)
    blasts = [900] + [0] * 7
    counts = pd.DataFrame({"T": 900, "B": 200, "x": blasts, "y": blasts}, samples.index)
    levels = {"CD3": [4, 0, 0, 0], "CD19": [0, 4, 4, 4], "CD5": [3, 0, 4, 4], "IgA": [0, 0, 0, 0.2]}
    populations = Populations(counts, means=pd.DataFrame(levels, counts.columns))
    [text] = map(warning, confined_clusters(populations, samples))
    assert "'x', 'y' lives in sample 's0'" in text and "more CD5 than" in text
