"""Cuts in the tail of a peak: across a cohort, by group, and from control tubes."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cytotopics
from cytotopics import InputError
from cytotopics.cells.gating.opencyto.placing import fit_groups, fit_guide, place_gates
from cytotopics.fcs.writer import write_fcs

TAIL = "g|+|root|x|tailgate"


def by_group(rules, draws, groups):
    """Each sample's gates, where `groups` has a letter for each sample's patient."""
    groups = pd.DataFrame({"patient": list(groups)}, index=list(draws))
    guide = fit_guide(rules, draws, groups, seed=0)
    shared = fit_groups(rules, guide, draws, groups)
    return [
        place_gates(rules, guide, events, shared.of(rules, dict(groups.loc[name])))
        for name, events in draws.items()
    ]


@pytest.mark.parametrize(("side", "sign"), [("right", 1), ("left", -1)])
def test_the_cut_stays_as_most_cells_respond(template, peaks, gate, side, sign):
    shares = [0, 0, 0.05, 0.3, 0.6, 0.8, 0.9, 1]
    cohort = {
        n: sign
        * peaks((1000, 150, round(3000 * (1 - share))), (2000, 150, round(3000 * share)), seed=n)
        for n, share in enumerate(shares)
    }
    gated = gate(template(f"g|{'+-'[sign < 0]}|root|x|tailgate|side='{side}'"), cohort)
    assert [each.masks["g"].mean() for each in gated.values()] == pytest.approx(shares, abs=0.01)
    assert [len(each.tree.warnings) for each in gated.values()] == [0] * 7 + [1]


def test_responders_that_merge_with_the_flank_do_not_push_the_cut_past_them(template, peaks, gate):
    cohort = {
        n: peaks((0, 1, 3000 - 2 * some), (2, 1, some), (4, 1, some), seed=n)
        for n, some in enumerate([0, 0, 0, 300, 600, 900])
    }
    gated = gate(template(TAIL), cohort)
    shares = [each.masks["g"].mean() for each in gated.values()]
    assert max(shares[:3]) < 0.005 and shares[3] > 0.05 and min(shares[4:]) > 0.12


def test_the_cut_follows_the_negatives_and_says_if_that_is_far(template, peaks, gate):
    shifts = [0, 0, 0, 0, -1, 1, 2.2]
    cohort = {n: peaks((at, 1, 2700), (at + 8, 1, 300), seed=n) for n, at in enumerate(shifts)}
    gated = gate(template(TAIL), cohort).values()
    assert [each.masks["g"].sum() for each in gated] == pytest.approx([300] * 7, abs=12)
    assert [bool(each.tree.warnings) for each in gated] == [False] * 6 + [True]


def test_a_group_shares_a_cut_on_standardised_values(template):
    """A slope of 0.05 is 2.43 deviations down a normal flank, and ln(10 s²) down a Laplace one.

    That is 2.29 to 2.36, as its deviation s is 0.994 without its far tail and 1.028 with it.
    """
    rules, levels = (
        template(f"{TAIL}|tol=0.05||patient|standardize_flowset"),
        np.linspace(0, 1, 20_002)[1:-1],
    )
    shapes = stats.norm(0, 1), stats.norm(0.5, 2), stats.laplace(0, 1), stats.laplace(0, 3)
    draws = {
        n: pd.DataFrame({"x": each.ppf(levels)})
        for n, each in zip(["a1", "a2", "b1", "b2"], shapes, strict=True)
    }
    cuts = [tree.cuts["g"] for tree in by_group(rules, draws, "aabb")]
    standard = [cuts[0], (cuts[1] - 0.5) / 2, cuts[2], cuts[3] / 3]
    assert standard == pytest.approx([2.46, 2.46, 2.33, 2.33], abs=0.04)  # smoothing adds 0.03


@pytest.mark.parametrize(("side", "sign"), [("right", 1), ("left", -1)])
@pytest.mark.parametrize("sharing", ["|patient|standardize_flowset", "TRUE|patient", "TRUE"])
def test_a_shared_cut_stays_as_cells_respond(template, peaks, sharing, side, sign):
    shares = [0, 0.5, 0, 0.45, 0.1, 0.8, 0.9, 0.8, 0.9, 0.9]
    draws = {
        f"s{n}": sign
        * peaks((1000, 150, round(3000 * (1 - share))), (2000, 150, round(3000 * share)), seed=n)
        for n, share in enumerate(shares)
    }
    rules = template(f"g|{'+-'[sign < 0]}|root|x|tailgate|side='{side}'|{sharing}")
    trees = by_group(rules, draws, "aabbccddee")
    found = [
        tree.apply(events.to_numpy())["g"].mean()
        for tree, events in zip(trees, draws.values(), strict=True)
    ]
    assert found == pytest.approx(shares, abs=0.01)
    assert not any(tree.warnings for tree in trees)


def test_responders_close_to_the_peak_hardly_widen_its_deviation(template, peaks):
    draws = {
        f"s{n}": peaks((0, 1, 3000 - some), (4, 1, some), seed=n)
        for n, some in enumerate([0, 1500] * 2)
    }
    trees = by_group(template(f"{TAIL}|||patient|standardize_flowset"), draws, "aabb")
    found = [(draws[f"s{n}"]["x"] > tree.cuts["g"]).mean() for n, tree in enumerate(trees)]
    assert found == pytest.approx([0, 0.5] * 2, abs=0.05)


def test_a_pooled_cut_through_a_samples_own_peak_is_warned_of(template, peaks):
    draws = {f"s{n}": peaks((at, 1, 3000), seed=n) for n, at in enumerate([0] * 9 + [2.6])}
    trees = by_group(template(f"{TAIL}|tol=0.05|TRUE"), draws, "a" * 10)
    assert ["own peak" in "".join(tree.warnings) for tree in trees] == [False] * 9 + [True]


def test_a_lone_resting_tube_says_that_the_cohorts_peak_may_be_the_response(template, peaks, gate):
    cohort = {n: peaks((0, 1, 500), (8, 1, 2500 * bool(n)), seed=n) for n in range(6)}
    assert "misses them in every sample" in gate(template(TAIL), cohort)[0].tree.warnings[0]


def test_cd69_on_a_log_scale_agrees_with_each_tubes_negatives(data, run_gates):
    folder = data / "fcs" / "cohort_itn"
    gates = run_gates(
        pd.DataFrame({"file": sorted(map(str, folder.glob("*.fcs")))}),
        "cd3|+|root|CD3|mindensity",
        "cd4|+|cd3|CD4|mindensity",
        "tail|+|cd4|CD69|tailgate",
        "standard|+|cd4|CD69|tailgate||||standardize_flowset",
        "valley|+|cd4|CD69|mindensity",
        population="cd4",
    ).gates.set_index("gate")
    assert gates.loc["cd4", "cut"].between(1, 2).all()  # one tube's only valley is beside the pile
    assert gates.loc["standard", "percent_of_parent"].between(1, 30).all()
    for name in ("tail", "valley"):  # the negatives end at 1.1 to 1.9 decades, by tube
        assert gates.loc[name, "cut"].between(1, 2).all()
        assert gates.loc[name, "percent_of_parent"].between(1, 30).all()


def test_cd69_rises_with_the_dose(data, run_gates):
    folder = data / "fcs" / "cohort_dose"
    samples = pd.read_csv(folder / "samples.csv")
    gates = run_gates(
        samples.assign(file=[str(folder / name) for name in samples["file"]]),
        "live|+|root|Hoechst-405|boundary|max=2000",
        "cd4|+|live|Va2,CD4|boundary|min=c(2350,2200)",
        "tail|+|cd4|CD69|tailgate",
        "by controls|+|cd4|CD69|quantileGate|probs=0.99|||||dose = 0",
        population="cd4",
        panel=folder / "panel.csv",
        compensation=data / "fcs/compensation/r_quoted_matrix.csv",
    ).gates.set_index("gate")
    for name in ("tail", "by controls"):
        by_dose = gates.loc[name, "percent_of_parent"].to_numpy().reshape(4, 2).mean(axis=1)
        assert (np.diff(by_dose) > 0).all() and by_dose[0] < 1.2 and by_dose[3] > 15
        assert np.ptp(gates.loc[name, "cut"]) < 100  # of 4096


@pytest.fixture
def stimulated(tmp_path, peaks):
    """Patients differ in background, and a stimulus moves all their cells by one deviation."""
    rows = []
    for seed, (name, level) in enumerate(
        {"a0": 1, "a1": 2, "b0": 3, "b1": 4, "c1": 2, "fmo": 0}.items()
    ):
        events = peaks((level, 1, 4000), seed=seed).assign(y=peaks((0, 1, 4000), seed=9)["x"])
        write_fcs(tmp_path / f"{name}.fcs", events.to_numpy(), ["PE-A", "APC-A"], ["CD69", "CD3"])
        stimulus = "peptide" if name.endswith("1") else "DMSO"
        rows.append((f"tube {name}", str(tmp_path / f"{name}.fcs"), name[0], stimulus))
    return pd.DataFrame(rows[:-1], columns=["sample", "file", "mouse line", "treated with"])


AS_STORED = {"transform": "none", "qc": False, "population": "all"}
ALL = "all|+|root|CD3|boundary"
BY_CONTROLS = "g|+|all|CD69|quantileGate|probs=0.8413"  # one deviation


def test_controls_give_the_cut_of_the_cohort_or_of_their_group(run_gates, stimulated, tmp_path):
    results = run_gates(
        stimulated,
        ALL,
        f"own {BY_CONTROLS}||mouse line|||Treated with = dmso",
        f"named {BY_CONTROLS}|||||sample = tube a0",
        f"fmo {BY_CONTROLS}|||||fmo.fcs",
        until="topics",
        study={
            "cluster": {"method": "kmeans", "n_clusters": 3},
            "topics": {"k": 2, "bootstrap": 0},
        },
        **AS_STORED,
    )
    cuts = results.gates.pivot(index="sample", columns="gate", values="cut")
    assert list(cuts["own g"]) == pytest.approx([2, 2, 4, 4, 3.5], abs=0.08)
    assert list(cuts["named g"]) == pytest.approx([2] * 5, abs=0.08)
    assert list(cuts["fmo g"]) == pytest.approx([1] * 5, abs=0.08)
    assert any("tube c1" in text and "all controls" in text for text in results.warnings)
    assert any(name.endswith("fmo.fcs") for name in results.run["inputs"])
    model = (tmp_path / "out" / "model" / "gates.json").read_text()
    assert "a0" not in model and ".fcs" not in model
    (tmp_path / "fmo.fcs").unlink()
    later = cytotopics.Study(samples={"table": stimulated[2:4]})
    new = cytotopics.project(
        tmp_path / "out", later, tmp_path / "new", until="preprocess", quiet=True
    )
    assert new.gates.pivot(index="sample", columns="gate", values="cut").equals(cuts[2:4])


def test_a_control_file_that_changes_is_read_again(run_gates, stimulated, tmp_path):
    def cut():
        gates = run_gates(stimulated, ALL, f"{BY_CONTROLS}|||||fmo.fcs", **AS_STORED).gates
        return gates["cut"].iloc[-1]

    assert cut() == pytest.approx(1, abs=0.08)
    (tmp_path / "fmo.fcs").write_bytes((tmp_path / "b0.fcs").read_bytes())
    assert cut() == pytest.approx(4, abs=0.08)


@pytest.mark.parametrize(
    ("controls", "message"),
    [
        ("treated = DMSO", "no column 'treated'. Did you mean 'treated with'"),
        ("treated with = DMS", "no sample has 'DMS' as treated with. Did you mean 'DMSO'"),
        ("DMSO", "there is no file .*DMSO. Name files"),
    ],
)
def test_controls_that_are_not_there_are_refused(run_gates, stimulated, controls, message):
    with pytest.raises(InputError, match=f"The controls of gate 'g': .*{message}"):
        run_gates(stimulated, ALL, f"{BY_CONTROLS}|||||{controls}", **AS_STORED)
