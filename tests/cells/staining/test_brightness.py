import pickle

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import cytotopics
from cytotopics.cells.staining.brightness import Reference
from cytotopics.cells.staining.gains import UsualStaining
from cytotopics.cells.staining.lineage_markers import LINEAGE_MARKERS
from cytotopics.cells.staining.signal import HEIGHTS, SignalScale
from cytotopics.cells.staining.tube import Tube
from cytotopics.fcs.writer import write_fcs

COLUMNS = {"CD3": 0, "CD4": 1, "CD8": 2, "CD19": 3, "CD14": 4}
SCALES = (SignalScale(values=1 + 2 * HEIGHTS),) * 6


def transformed(cells):
    return SCALES[0].value(np.arcsinh(cells.to_numpy() / 100)).astype(np.float32)


def tube_of(cells):
    return Tube.of(transformed(cells), SCALES, COLUMNS.values())


def brightness(tubes, new=()):
    """Tubes x markers, of the `new` tubes if there are any."""
    usual = UsualStaining.fit(list(map(tube_of, tubes)))
    gains = [usual.gains(tube_of(each))[:, 1] for each in new or tubes]
    return pd.DataFrame(np.exp(gains), columns=list(COLUMNS))


@pytest.fixture(scope="module")
def plain(blood):
    return [blood(seed) for seed in range(8)]


def test_planted_gains_are_recovered_whatever_the_shares(blood, rng):
    planted = pd.DataFrame(rng.lognormal(0, 0.5, (10, 5)), columns=list(COLUMNS))
    odds = rng.lognormal(0, 0.7, (10, 2))
    tubes = [
        blood(seed, dict(gains), {"B": odds[seed, 0], "monocyte": odds[seed, 1]})
        for seed, gains in planted.iterrows()
    ]
    errors = np.log(brightness(tubes) / planted)
    assert (errors - errors.mean()).abs().max(axis=None, skipna=False) < 0.08


def test_two_ways_of_staining_are_one_peak(blood):
    found = brightness([blood(seed, {"CD19": 1 + 2 * (seed % 2)}) for seed in range(8)])["CD19"]
    assert found[1::2].mean() / found[::2].mean() == approx(3, rel=0.05)


@pytest.mark.parametrize("shifted", [1, 4])
@pytest.mark.parametrize(("population", "marker"), [("CD4 T", "CD3"), ("CD4 T", "CD4")])
def test_a_shift_of_some_populations_is_not_aligned_away(blood, shifted, population, marker):
    gains = [{(population, marker): 0.5 if seed < shifted else 1} for seed in range(8)]
    found = brightness([blood(seed, gain) for seed, gain in enumerate(gains)])[marker]
    assert found[:shifted].mean() / found[shifted:].mean() == approx(1, abs=0.1)


def test_nor_is_it_in_a_new_tube(blood, plain):
    found = brightness(plain, [blood(9, {("CD4 T", "CD3"): 0.5})])
    assert found["CD3"][0] == approx(1, abs=0.1)


def test_no_peak_is_invented(blood, plain):
    without = blood(9, more={"B": 0, "CD4 T": 0})
    tail = without.assign(CD19=without["CD19"] + np.random.default_rng(0).lognormal(3, 1.7, 2000))
    found = brightness(plain, [without, tail])
    assert found["CD19"].isna().all()
    assert list(found["CD4"]) == approx([1, 1], abs=0.1)  # the monocytes stay dim


def test_alignment_keeps_cells_in_their_order(blood, plain):
    usual = UsualStaining.fit(list(map(tube_of, plain)))
    for factor in (0.2, 5):
        tube = tube_of(blood(9, dict.fromkeys(COLUMNS, factor)))
        for column, moved in usual.aligned(tube, usual.gains(tube)).signals.items():
            assert (np.diff(moved.heights[tube.values[column].argsort()]) >= 0).all()


def test_a_fit_is_the_same_in_other_processes(plain):
    def elsewhere(*job):
        return map(*pickle.loads(pickle.dumps(job)))

    here, there = (UsualStaining.fit(list(map(tube_of, plain)), x) for x in (map, elsewhere))
    assert here.markers and here.model_dump_json() == there.model_dump_json()


def test_each_warp_aligns_its_own_tube(blood, plain):
    usual = UsualStaining.fit(list(map(tube_of, plain)))
    tubes = [blood(9, {"CD3": 0.5, "CD19": 2}), blood(9, {"CD4": 2}, {"B": 0})]
    gains = np.array([usual.gains(tube_of(each)) for each in tubes])
    warps = Reference(scales=SCALES, usual=usual).warps(gains)
    for cells, own, warp in zip(tubes, gains, warps, strict=True):
        heights = SCALES[0].height(warp(transformed(cells)))
        for column, moved in usual.aligned(tube_of(cells), own).signals.items():
            assert heights[:, column] == approx(moved.heights, abs=0.005)


def test_cells_keep_their_cluster_and_levels_stay_unaligned(blood, study_of):
    gains = [1, 1, 2, 0.5]
    tubes = [blood(0, dict.fromkeys(COLUMNS, gain)) for gain in gains]
    doubled = blood(1, dict.fromkeys(COLUMNS, 2), {"B": 2.43}, cells=6000)
    results = study_of([*tubes, doubled], cluster={"method": "kmeans", "n_clusters": 12})
    cells = [results.events(f"s{number}") for number in range(5)]
    assert min((each["cluster"] == cells[0]["cluster"]).mean() for each in cells[:4]) > 0.97

    of_b = cells[0]["cluster"].isin(set(cells[0]["cluster"][tubes[0].index == "B"]))
    assert cells[4]["cluster"].isin(set(cells[0]["cluster"][of_b])).mean() == approx(0.3, abs=0.02)
    assert cells[2]["CD19"][of_b].min() > cells[3]["CD19"][of_b].max()
    means = pd.concat(cells).groupby("cluster", observed=True)["CD19"].mean()
    assert dict(results.clusters.set_index("cluster")["CD19"]) == approx(dict(means), rel=1e-4)

    table = results.brightness.pivot(index="sample", columns="marker", values="brightness")
    assert list(table["CD19"][:4] / table["CD19"]["s0"]) == approx(gains, rel=0.05)
    assert "CD69" not in table


def test_a_frozen_model_aligns_new_tubes(blood, plain, study_of):
    trained = study_of(plain, until="topics", topics={"k": 2, "bootstrap": 0})
    new = study_of([plain[0], blood(0, dict.fromkeys(COLUMNS, 0.3))], model=trained.folder)
    assert new.cells("s0").equals(trained.cells("s0"))
    assert (new.cells("s1")["cluster"] == trained.cells("s0")["cluster"]).mean() > 0.99


def test_alignment_can_be_turned_off(plain, study_of):
    assert "brightness" not in dir(study_of(plain[:2], preprocess={"align_peaks": False}))


def test_no_topic_follows_the_brightness_of_cd3(data, tmp_path):
    study = data.parent / "cases" / "brightness" / "study.toml"
    results = cytotopics.run(study, tmp_path, until="topics", quiet=True)
    theta = results.sample_topics.set_index("sample")
    medians = pd.Series({name: results.events(name)["CD3"].median() for name in theta.index})
    assert theta.corrwith(medians, method="spearman").abs().max() <= 0.7


def test_a_shift_of_cells_that_only_a_graded_marker_tells_apart_is_kept(blood, rng):
    def tube(seed, factor):
        cells = blood(seed, cells=8000).assign(CD69=rng.normal(0, 100, 8000))
        cells.loc[cells["CD69"] > -40, "CD19"] *= factor
        return cells

    plain = [tube(seed, 1) for seed in range(4)]
    assert brightness(plain, [tube(9, 0.5)])["CD19"][0] == approx(1, abs=0.1)
    found = brightness([*plain, *(tube(seed, 0.5) for seed in range(4, 8))])["CD19"]
    assert found[4:].mean() / found[:4].mean() == approx(1, abs=0.1)


def test_a_leukaemia_is_no_measure_of_staining(blood, plain):
    blasts = blood(9, {"CD19": 0.4}, {"B": 1e6}, cells=6000)
    found = brightness(plain, [pd.concat([blasts, blood(10)]) * 1.5])
    assert np.isnan(found["CD19"][0]) and found["CD3"][0] == approx(1.5, rel=0.05)


@pytest.mark.parametrize("cells", [15, 120])
def test_one_tiny_tube_is_left_as_it_is(blood, study_of, cells):
    results = study_of([blood(0, cells=cells)], preprocess={"min_cells": 10})
    assert len(results.cells("s0")) == cells


def test_files_that_came_transformed_are_aligned(blood, study_of):
    tubes = [np.arcsinh(blood(0, dict.fromkeys(COLUMNS, gain)) / 150) for gain in (1, 1.5, 0.67)]
    results = study_of(tubes, cluster={"method": "kmeans", "n_clusters": 12})
    first, *others = (results.cells(f"s{number}")["cluster"] for number in range(3))
    assert min((each == first).mean() for each in others) > 0.97


def test_a_twofold_share_survives_in_a_real_tube_that_is_brighter(data, tmp_path, rng):
    path = data / "fcs/labelled/cytof_pbmc.fcs"
    events = cytotopics.read_events(path)
    of_b = pd.read_csv(path.with_name("cytof_pbmc_labels.csv")).iloc[:, -1].str.startswith("B-")
    masses, files = [channel for channel in events if channel.endswith("Di")], []
    labels, planted = [events.attrs["markers"][channel] for channel in events], []
    lineage = [c for c in masses if events.attrs["markers"][c].split("_")[-1] in LINEAGE_MARKERS]
    for number, (odds, gain) in enumerate([(1, 1), (1, 1), (2.3, 1.5), (2.3, 0.67)]):
        tube = (
            events[number::4]
            .sample(3000, weights=np.where(of_b, odds, 1)[number::4], random_state=rng)
            .sort_index()
        )
        tube[lineage] *= gain
        planted.append(of_b[tube.index].to_numpy())
        files.append(tmp_path / f"s{number}.fcs")
        write_fcs(files[-1], tube, events.columns, labels)
    study = cytotopics.Study(
        samples={"table": pd.DataFrame({"file": files})},
        cluster={"method": "kmeans", "n_clusters": 20},
    )
    results = cytotopics.run(study, tmp_path / "out", until="cluster", quiet=True)
    cells = [results.cells(f"s{number}") for number in range(4)]
    in_plain = pd.Series(planted[0][cells[0]["event"]]).groupby(cells[0]["cluster"].to_numpy())
    b_clusters = in_plain.mean().loc[lambda share: share > 0.5].index
    found = [each["cluster"].isin(b_clusters).mean() for each in cells]
    assert found == approx([each.mean() for each in planted], rel=0.05)
    assert min(found[2:]) > 1.6 * np.mean(found[:2])
