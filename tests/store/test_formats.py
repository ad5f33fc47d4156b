"""What any release stored opens whole, exports, and projects to the same answers."""

import json
import re
import shutil
from pathlib import Path
from typing import get_args

import anndata
import numpy as np
import pandas as pd
import pytest

import cytotopics
from cytotopics import InputError
from cytotopics.cells.compensation.spillover import own_spillover
from cytotopics.cells.event_files import open_events
from cytotopics.cells.kept_cells import labelled_samples
from cytotopics.cells.qc.step import CheckQuality
from cytotopics.cells.steps import STEPS
from cytotopics.export import export_results
from cytotopics.store import records
from cytotopics.store.folder import open_results
from cytotopics.store.layout import FORMAT_VERSION
from cytotopics.study.settings import read_study

FORMATS = Path(__file__).parents[1] / "formats"
COHORT = FORMATS / "cohort"
FOLDERS = sorted(record.parent for record in FORMATS.glob("version_*/*/run.json"))
# The first folder of all has two of its files beside it, and the others the whole cohort.
FIRST = FORMATS / "version_1" / "results"


def every(folders):
    return pytest.mark.parametrize("folder", folders, ids=lambda f: f"{f.parent.name}-{f.name}")


def study_of(folder):
    return FIRST.with_name("study.toml") if folder == FIRST else COHORT / f"{folder.name}.toml"


@pytest.fixture(autouse=True)
def beside_the_cohort(monkeypatch):
    """The folders name their files from here."""
    monkeypatch.chdir(FORMATS)


def test_every_version_has_every_case_that_it_could_run():
    cases = {path.stem: 1 for path in COHORT.glob("*.toml")} | {
        "controls": 2,
        "scaled": 2,
        "panels": 3,
    }
    versions = range(1, FORMAT_VERSION + 1)
    expected = {(f"version_{n}", case) for n in versions for case in cases if n >= cases[case]}
    assert {(f.parent.name, f.name) for f in FOLDERS if f != FIRST} == expected


def test_every_record_and_every_kind_in_them_is_in_a_folder():
    newest = (FORMATS / f"version_{FORMAT_VERSION}").glob("*/model/*.json")
    text = "".join(path.read_text(encoding="utf-8") for path in newest)
    declared = (
        *get_args(records.scales.TRANSFORM),
        *get_args(records.gates.SHAPE),
        *get_args(records.gates.METHOD),
    )
    kinds = [get_args(each.model_fields["kind"].annotation)[0] for each in declared]
    wanted = [f'"kind":"{kind}"' for kind in kinds]
    wanted += [f'"type":"{name}"' for name in (*records.TYPES, *(step.name for step in STEPS))]
    assert [each for each in wanted if each not in text] == []


@every(FOLDERS)
def test_stored_results_open_whole(folder):
    results = cytotopics.load(folder)
    assert results.run == json.loads((folder / "run.json").read_bytes())
    assert set(results.tables) == {path.stem for path in (folder / "tables").iterdir()}
    for name, table in results.tables.items():
        text = pd.read_csv(folder / "tables" / f"{name}.csv", dtype=str, keep_default_na=False)
        assert (list(table), len(table)) == (list(text), len(text))
        for column, values in table.items():
            if pd.api.types.is_bool_dtype(values):
                assert list(values.fillna(False)) == list(text[column] == "true")
            elif pd.api.types.is_numeric_dtype(values):
                numbers = [float(each or "nan") for each in text[column]]
                assert np.array_equal(values.astype(float), numbers, equal_nan=True)
            else:
                assert list(values) == list(text[column])
    for panel in results.run.get("panels", [""]) if folder.name != "counts" else ():
        own = results.counts.set_index("sample").filter(regex=f"^{panel}").dropna()
        for sample, counts in own.rename(columns=lambda name: name.split(":")[-1]).iterrows():
            found = results.cells(sample, panel)["cluster"].value_counts()
            assert found.to_dict() == counts.to_dict()
    assert "topic_lift" in results.figures
    for name in results.figures:
        assert results.figure(name).axes


@every(FOLDERS)
def test_a_stored_model_scores_its_samples_as_it_did(folder, tmp_path):
    stored, model = cytotopics.load(folder), shutil.copytree(folder / "model", tmp_path / "mailed")
    new = cytotopics.project(model, study_of(folder), tmp_path / "new", until="topics", quiet=True)
    assert len(new.counts) == (2 if folder == FIRST else len(stored.counts))
    # Another processor's rounding may move a cell that lies on a boundary.
    checks = [("counts", ["sample"], 2), ("sample_topics", ["sample"], 0.01)]
    tube = ["sample", *["panel"] * (folder.name == "panels")]
    checks += [("gates", [*tube, "gate"], 2), ("qc", [*tube, "check"], 0)]
    checks += [("cell_types", [*tube, "cell_type"], 2)]
    for table, keys, tolerance in checks:
        assert (table in new.tables) == (table in stored.tables)
        if table in new.tables:
            found = new.tables[table].set_index(keys).select_dtypes("number")
            expected = stored.tables[table].set_index(keys).loc[found.index, found.columns]
            assert np.allclose(found, expected, rtol=1e-3, atol=tolerance, equal_nan=True)
    assert new.clusters[["cluster", "name"]].equals(stored.clusters[["cluster", "name"]])
    assert new.topic_clusters.equals(stored.topic_clusters)
    if "annotations" in stored.tables:
        assert new.annotations["clustering"].equals(stored.annotations["clustering"])


@every([folder for folder in FOLDERS if folder.name == "workspace"])
def test_stored_flowjo_gates_serve_without_the_workspace(folder, tmp_path):
    matrix = pd.DataFrame(np.eye(5) + 0.09 * np.eye(5, k=1))
    matrix.columns = ["FITC-A", "PE-A", "APC-A", "BV421-A", "BV510-A"]
    study = cytotopics.Study(
        samples={"table": "cohort/samples.csv"}, preprocess={"compensation": matrix}
    )
    new = cytotopics.project(folder, study, tmp_path, until="preprocess", quiet=True)
    assert np.allclose(new.gates["count"], cytotopics.load(folder).gates["count"], atol=2)


@every([folder for folder in FOLDERS if folder != FIRST])
def test_stored_results_export(folder, tmp_path):
    results = cytotopics.load(folder)
    for kind in ("xlsx", "h5ad", *["fcs"] * (folder.name != "counts")):
        export_results(folder, kind, tmp_path / kind)
    assert pd.read_excel(tmp_path / "xlsx", "counts", engine="calamine").equals(results.counts)
    if folder.name == "panels":
        cells = anndata.read_h5ad(tmp_path / "h5ad" / "t.h5ad").obs["cluster"].value_counts()
        assert cells.add_prefix("t:").to_dict() == results.counts.filter(like="t:").sum().to_dict()
        return
    table, counts = anndata.read_h5ad(tmp_path / "h5ad"), results.counts.set_index("sample")
    if folder.name == "counts":
        assert np.array_equal(table.X, counts)
        return
    clustered = table[:, table.var["clustered"]].to_df()
    means = clustered.groupby(table.obs["cluster"].astype(str)).mean()
    expected = results.clusters.set_index("cluster").loc[means.index, means.columns]
    assert np.allclose(means, expected, rtol=1e-4, atol=1e-4)
    labels = cytotopics.read_events(tmp_path / "fcs" / "01_pre.fcs")["cluster"]
    found = labels[labels > 0].map("cluster_{:.0f}".format).value_counts()
    assert found.to_dict() == counts.loc["01_pre"][lambda cells: cells > 0].to_dict()
    used = labelled_samples(open_results(folder))["01_pre"].spillover
    written = own_spillover(open_events(tmp_path / "fcs" / "01_pre.fcs"))
    assert (written and written.model_dump_json()) == (used and used.model_dump_json())
    events = results.events("01_pre")
    assert np.array_equal(events[table.var_names], table[table.obs["sample"] == "01_pre"].X)


@every([folder for folder in FOLDERS if folder.name in ("batches", "template", "workspace")])
def test_a_stored_folder_is_run_again_with_the_same_clusters_and_nothing_set_aside(
    folder, tmp_path
):
    stored, out = cytotopics.load(folder), shutil.copytree(folder, tmp_path / "out")
    study = read_study(study_of(folder))
    if folder.parent.name == "version_1":  # as the changelog says
        earlier = {"cleanup": False, "align_peaks": False, "transform": "biexponential"}
        study = study.model_copy(update={"preprocess": study.preprocess.model_copy(update=earlier)})
    if folder.parent.name < "version_3":
        unrefined = study.cluster.model_copy(update={"refine": False})
        study = study.model_copy(update={"cluster": unrefined})
    results = cytotopics.run(study, out, until="topics", quiet=True)
    new, old = results.counts.iloc[:, 1:], stored.counts.iloc[:, 1:]
    if study.cluster.method == "graph" and not study.cluster.refines:
        new, old = new.sum(axis=1), old.sum(axis=1)  # its tiles have moved, as the changelog says
    assert np.allclose(new, old, atol=2)
    assert {p.relative_to(out).as_posix() for p in out.glob("[!.]*/*")} == set(results.run["files"])
    # Only a step's own new version may undo this. A key that drifts would renumber clusters.
    parts = [path for path in (folder / "model").iterdir() if (out / "model" / path.name).exists()]
    versions = {path.stem: json.loads(path.read_bytes()).get("data", {}) for path in parts}
    if all(versions.get(step.name, {}).get("fitted_with") == step.version for step in STEPS):
        assert results.run["stages"]["cluster"]["reused"]


def test_names_typed_into_a_folder_of_format_1_are_not_taken_for_ours(tmp_path):
    out = shutil.copytree(FORMATS / "version_1" / "batches", tmp_path / "out")
    record, typed = open_results(out).record, (out / "tables" / "annotations.csv").read_bytes()
    record["inputs"][r"C:\study\results\tables\annotations.csv"] = "0"
    (out / "run.json").write_text(json.dumps(record))
    cytotopics.run(COHORT / "workspace.toml", out, until="cluster", quiet=True)
    assert [path.read_bytes() for path in (out / "edited").iterdir()] == [typed]


@pytest.mark.parametrize("content", [b"", b"[]", b'{"panel": 3}'])
def test_a_damaged_model_of_format_1_is_named(tmp_path, content):
    model = shutil.copytree(FIRST / "model", tmp_path / "model")
    (model / "recipe.json").write_bytes(content)
    with pytest.raises(InputError, match=r"recipe\.json is missing or damaged"):
        cytotopics.project(model, study_of(FIRST), tmp_path / "out", quiet=True)


def test_a_model_of_an_earlier_method_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(CheckQuality, "version", 99)
    new = cytotopics.project(FIRST, study_of(FIRST), tmp_path, until="preprocess", quiet=True)
    assert any(re.match("The method of .*'qc'.* has changed", warning) for warning in new.warnings)


@pytest.mark.parametrize("change", [{"added": 1}, {"scale": "new kind"}, {"transforms": {"a": {}}}])
def test_what_is_not_declared_is_not_written(change):
    data = {"fitted_with": 1, "transforms": {"a": {"kind": "linear"}}, "scale": "linear"}
    assert records.unpack("transforms", records.pack("transforms", data)) == data
    with pytest.raises(ValueError, match=next(iter(change))):
        records.pack("transforms", data | change)


def test_a_template_given_to_a_model_of_flowjo_gates_is_named_as_idle(tmp_path):
    settings = {"gating": "cohort/template.csv", "compensation": "auto"}
    study = cytotopics.Study(samples={"table": "cohort/samples.csv"}, preprocess=settings)
    new = cytotopics.project("version_1/workspace", study, tmp_path, until="preprocess", quiet=True)
    assert any("no effect" in text and "preprocess.gating" in text for text in new.warnings)


def test_windows_line_ends_or_a_table_taken_away_do_not_stop_the_rest(tmp_path):
    out = shutil.copytree(FIRST, tmp_path / "out")
    for path in (out / "tables").iterdir():
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    (out / "tables" / "qc.csv").unlink()
    results, whole = cytotopics.load(out), cytotopics.load(FIRST).tables
    assert [name for name in whole if not whole[name].equals(results.tables.get(name))] == ["qc"]
    with pytest.raises(InputError, match=r"qc\.csv is missing"):
        _ = results.qc
