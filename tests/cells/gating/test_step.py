"""A template in a whole run: what its numbers mean, and what reaches the tables."""

import flowio
import numpy as np
import pandas as pd
import pytest

import cytotopics
from cytotopics import InputError
from cytotopics.cells.gating.step import ApplyGates
from cytotopics.export import export_results
from cytotopics.fcs.writer import write_fcs

SMALL = {"cluster": {"method": "kmeans", "n_clusters": 3}, "topics": {"k": 2, "bootstrap": 0}}


def test_numbers_on_a_linear_channel_are_before_its_gain(data, run_gates, tmp_path):
    file = data / "fcs" / "readers" / "calibur_fcs2_log_gain.fcs"
    samples = pd.DataFrame({"file": [str(file)]})
    rows = "big|+|root|FSC-H|boundary|min=200", "on the edge|+|big|FSC-H|boundary|max=200.5"
    gates = run_gates(samples, *rows, population="big", qc=False).gates
    stored = np.rint(cytotopics.read_events(file)["FSC-H"] * 3.67)
    assert list(gates["count"]) == [9720, (stored == 200).sum()]


def test_a_share_that_nothing_supports_is_missing_and_untested(run_gates, tmp_path, peaks):
    """CD69 has one peak in every tube."""
    rows = []
    for n in range(9):
        columns = [
            peaks((0, 0.3, 300 + 40 * n), (3, 0.3, 700 - 40 * n), seed=n),
            peaks((1, 0.3, 1000), seed=n + 10),
            peaks((0, 0.3, 600 - 30 * n), (3, 0.3, 400 + 30 * n), seed=n + 20),
        ]
        path = tmp_path / f"s{n}.fcs"
        write_fcs(path, np.hstack(columns), ["FITC-A", "PE-A", "APC-A"], ["CD3", "CD69", "CD8"])
        rows.append((str(path), "ab"[n > 4]))
    results = run_gates(
        pd.DataFrame(rows, columns=["file", "arm"]),
        "on the way|+|root|CD69|mindensity",
        "T|+|on the way|CD3|mindensity",
        "*|+/-|T|CD69|mindensity",
        "below|+|CD69+|CD8|mindensity",
        "killer|+|T|CD8|mindensity",
        "quadrant|++|T|CD8,CD69|refGate|killer:CD69+",
        "either|+|T||boolGate|killer¦CD69+",
        "odd|+|T|CD8|magic",
        until="report",
        study=SMALL | {"outcomes": [{"name": "arm", "column": "arm"}]},
        population="T",
        transform="none",
        qc=False,
    )
    known = results.gates.groupby("gate")[["count", "percent_of_parent", "cut"]].count()
    assert known[known.any(axis=1)].T.to_dict("list") == {
        "on the way": [9, 0, 0],
        "T": [9, 9, 9],
        "killer": [9, 9, 9],
    }
    assert "s0,T,700," in (tmp_path / "out" / "tables" / "gates.csv").read_text()
    assert set(results.tests.query("kind == 'gate'")["feature"]) == {"T", "killer"}
    assert any("'CD69+'" in text and "share is missing" in text for text in results.warnings)
    assert any("Left out" in text and "'magic'" in text for text in results.warnings)


def test_one_samples_missing_share_is_marked_in_the_tests_and_the_export(
    run_gates, tmp_path, peaks
):
    """Only one tube in eight has a valley in CD69, and the cohort's pool has none."""
    for n in range(8):
        cd69 = peaks((0, 1, 2000), seed=n) if n else peaks((-0.6, 0.2, 100), (0.6, 0.2, 100))
        events = np.hstack([peaks((0, 1, len(cd69)), seed=9), cd69])
        write_fcs(tmp_path / f"s{n}.fcs", events, ["PE-A", "APC-A"], ["CD3", "CD69"])
    files = [str(tmp_path / f"s{n}.fcs") for n in range(8)]
    results = run_gates(
        pd.DataFrame({"file": files, "arm": list("ab" * 4)}),
        *("all|+|root|CD3|boundary", "g|+|all|CD69|mindensity"),
        until="stats",
        study=SMALL | {"outcomes": [{"name": "arm", "column": "arm"}]},
        population="all",
        transform="none",
        qc=False,
    )
    assert list(results.gates.query("gate == 'g'")["count"].isna()) == [False] + [True] * 7
    assert "is missing" in results.tests.query("feature == 'g'")["note"].iloc[0]
    export_results(tmp_path / "out", "fcs", tmp_path / "fcs")
    labels = [flowio.FlowData(tmp_path / "fcs" / f"s{n}.fcs").pns_labels[-1] for n in range(2)]
    assert labels == ["gate: g", "gate: g (missing)"]
    key = pd.read_csv(tmp_path / "fcs" / "key_types_gates.csv", index_col="name")
    assert key["missing_in"].dropna().to_dict() == {"g": "s1; s2; s3; s4; s5; s6; s7"}


def test_a_range_of_another_scale_does_not_make_unstained_cells_positive(
    run_gates, tmp_path, peaks
):
    events = np.hstack([peaks((50, 100, 3000)), peaks((50, 100, 3000), seed=1)])
    write_fcs(tmp_path / "a.fcs", events, ["PE-A", "APC-A"], ["CD69", "CD3"])
    gates = run_gates(
        pd.DataFrame({"file": [str(tmp_path / "a.fcs")]}),
        *("all|+|root|CD3|boundary", "plain|+|all|CD69|mindensity"),
        "decades|+|all|CD69|mindensity|gate_range=c(1, 3)",
        population="all",
        qc=False,
    ).gates.set_index("gate")["percent_of_parent"]
    assert gates["plain"] < 2 and np.isnan(gates["decades"])


def test_a_gate_drawn_in_r_needs_the_scale_that_it_was_drawn_on(lab, run_gates):
    samples = lab.samples.assign(file=[str(lab.folder / name) for name in lab.samples["file"]])
    drawn = "new('rectangleGate', min = c('PE-A' = 2), max = c('PE-A' = 9), parameters = 'PE-A')"
    row = f"cd4|+|root|PE-A|cyto_gate_draw|gate = list({drawn})"
    with pytest.raises(InputError, match="on which scale of 'PE-A' it was drawn"):
        run_gates(samples[:1], row)
    gates = run_gates(samples[:1], row, transform="arcsinh", qc=False).gates
    assert gates["count"][0] == (lab.events(0, share=0.15)[:, 2] > 3000).sum()


def test_a_model_of_the_first_version_keeps_its_ways(run_gates, tmp_path, peaks, monkeypatch):
    """It took the pile at the floor for a population."""
    for n in range(2):
        events = np.hstack([peaks((0.5, 0.35, 3000), seed=n).clip(lower=0), peaks((0, 1, 3000))])
        write_fcs(tmp_path / f"{n}.fcs", events, ["PE-A", "APC-A"], ["CD69", "CD3"])
    samples = pd.DataFrame({"file": [str(tmp_path / f"{n}.fcs") for n in range(2)]})
    rows = "all|+|root|CD3|boundary", "g|+|all|CD69|mindensity|adjust=1"
    options = {"population": "all", "transform": "none", "qc": False}
    assert run_gates(samples, *rows, **options).gates["count"].hasnans
    with monkeypatch.context() as earlier:
        earlier.setattr(ApplyGates, "version", 1)
        run_gates(samples, *rows, until="topics", study=SMALL, **options)
    study = cytotopics.Study(samples={"table": samples})
    new = cytotopics.project(
        tmp_path / "out", study, tmp_path / "new", until="preprocess", quiet=True
    )
    assert new.gates.query("gate == 'g'")["percent_of_parent"].between(75, 92).all()
