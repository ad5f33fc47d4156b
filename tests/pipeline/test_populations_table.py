"""The table with a row for each sample: its metadata, and each population's share."""

import numpy as np
import pandas as pd

import cytotopics
from cytotopics import Study


def run(out, until="cluster", **sections):
    return cytotopics.run(Study(**sections), out, until=until, quiet=True)


def test_each_share_is_its_count_over_its_parents(small_results):
    results = cytotopics.load(small_results)
    table = results.populations.set_index("sample")
    assert list(table.index) == list(results.samples["sample"])
    population = results.run["summary"]["preprocess"]["population"]
    gates = results.gates.pivot(index="sample", columns="gate", values="count")
    types = results.cell_types.pivot(index="sample", columns="cell_type", values="count")
    names = results.clusters.set_index("cluster")["name"]
    clusters = results.counts.set_index("sample").rename(columns=names)
    events = results.samples.set_index("sample")["events_after_qc"].rename("events after QC")
    counts = {"gate": gates, "type": types, "cluster": clusters}
    parents = {"gate": gates.join(events), "type": types.join(gates[population], rsuffix="_")}
    shares = (
        table.columns.str.extract(r"(\w+): (.*) \(% of (.*)\)").set_axis(table.columns).dropna()
    )
    assert len(shares) == sum(each.shape[1] for each in counts.values())
    for header, (kind, name, parent) in shares.iterrows():
        expected = 100 * counts[kind][name] / parents.get(kind, gates)[parent]
        assert np.allclose(table[header], expected.reindex(table.index), equal_nan=True), header


def test_metadata_stays_as_written_without_paths_or_unused_clinical_columns(tmp_path):
    samples = pd.DataFrame(
        {
            "Tube": ["01", "02", "03", "04", "05"],
            "Donor": ["1", "1", "2", "3", "3"],
            "replicate": [1, 2, 1, 1, 2],
            "cells": ["2.5", "NA", "1", "3", "4"],
            "lot": ["1.1", "1.10", "2", "2", "2"],
            "box": ["007", "8", "9", "9", "9"],
            "scan": ["", r"C:\lab\scans", "", "", ""],
            "raw": "export/a.fcs",
            "a": [30, 10, 0, 5, 1],
            "b": [10, 10, 0, 15, 1],
        }
    )
    clinical = pd.DataFrame(
        {"Donor": ["1", "2", "3"], "MRN": ["007", "8", "9"], "best": ["CR", "PD", "PD"]}
    ).assign(lot="x", months=[3.5, 9, 12], died=["yes", "no", "no"])
    outcomes = [
        {"name": "best", "column": "best", "levels": {"good": ["CR"], "poor": ["PD"]}},
        {"name": "OS", "duration": "months", "event": "died"},
    ]
    settings = {"table": samples, "clinical": clinical, "id": "Tube", "patient": "Donor"}
    table = run(
        tmp_path,
        samples=settings | {"exclude": ["05"]},
        counts={"columns": ["a", "b"]},
        outcomes=outcomes,
    ).populations
    expected = {
        "sample": ["01", "02", "03", "04", "05"],
        "Donor": ["1", "1", "2", "3", ""],
        "replicate": [1, 2, 1, 1, None],
        "cells (metadata)": [2.5, None, 1, 3, None],
        "lot": ["1.1", "1.10", "2", "2", ""],
        "box": ["007", "8", "9", "9", ""],
        "best": ["CR", "CR", "PD", "PD", ""],
        "months": [3.5, 3.5, 9, 12, None],
        "died": ["yes", "yes", "no", "no", ""],
        "best (outcome)": ["good", "good", "poor", "poor", ""],
        "OS (duration)": [3.5, 3.5, 9, 12, None],
        "OS (event)": [1, 1, 0, 0, None],
        "included": [True, True, False, True, False],
        "reason": ["", "", "no cells", "", "listed in `exclude`"],
        "cells": [40, 20, 0, 20, None],
        "cluster: a (% of all cells)": [75, 50, None, 25, None],
        "cluster: b (% of all cells)": [25, 50, None, 75, None],
    }
    pd.testing.assert_frame_equal(table, pd.DataFrame(expected))


def test_a_specimen_has_one_row_with_each_panels_shares(tmp_path):
    tables = {
        "t": pd.DataFrame({"sample": ["x", "y"], "a": [1, 3], "b": [3, 1]}),
        "m": pd.DataFrame({"sample": ["x"], "a": [9], "b": [1]}),
    }
    samples = pd.DataFrame({"sample": ["x", "y"], "sex": ["f", "m"]})
    table = run(tmp_path, samples={"table": samples}, counts={"tables": tables}).populations
    assert list(table["sex"]) == ["f", "m"]
    assert list(table["cluster: t:a (% of all cells)"]) == [25, 75]
    assert np.array_equal(table["cluster: m:a (% of all cells)"], [90, np.nan], equal_nan=True)


def test_a_new_column_reaches_the_table_and_nothing_else(other_lab):
    lab = other_lab
    before = lab.run("report").run["files"]
    lab.samples["surname"] = "Unmistakable"
    lab.write()
    results = lab.run("report")
    assert set(results.populations["surname"]) == {"Unmistakable"}
    assert all(stage["reused"] for stage in results.run["stages"].values())
    changed = {name for name, key in results.run["files"].items() if before[name] != key}
    assert changed == {"tables/populations.csv", "details/metadata.parquet"}
    projected = cytotopics.project(
        lab.out, lab.study, lab.folder / "new", until="cluster", quiet=True
    )
    pd.testing.assert_frame_equal(projected.populations, results.populations)
