import shutil

import numpy as np
import pytest

import cytotopics
from cytotopics import InputError
from cytotopics.cells.compensation.spillover import own_spillover
from cytotopics.cells.event_files import open_events
from cytotopics.fcs.writer import write_fcs
from cytotopics.pipeline.model import read_model


def project(model, study, out, until="topics"):
    return cytotopics.project(model, study, out, until=until, quiet=True)


def theta(results):
    return results.sample_topics.set_index("sample")


def test_training_samples_get_their_own_results_from_the_model_alone(
    small_study, small_results, tmp_path
):
    model = shutil.copytree(small_results / "model", tmp_path / "mailed")
    trained, projected = (
        cytotopics.load(small_results),
        project(model, small_study, tmp_path / "out", "stats"),
    )
    assert projected.gates.equals(trained.gates)
    assert projected.counts.equals(trained.counts)
    assert np.abs(theta(projected) - theta(trained)).max(axis=None) < 0.005


def test_the_model_is_small_and_names_no_sample_patient_or_path(small_results):
    samples = cytotopics.load(small_results).samples
    text = "".join(path.read_text(encoding="utf-8") for path in (small_results / "model").iterdir())
    assert len(text) < 3_000_000
    for name in [*samples["sample"], *samples["patient"], str(small_results.parent), ".fcs"]:
        assert name not in text


def test_a_cluster_of_one_cell_does_not_put_that_cell_in_the_model(lab):
    file, events = open_events(lab.folder / "001_pre.fcs"), lab.events(0)
    events[0, 1:5] = [-2e5, -1e5, -2e5, -1e5]
    write_fcs(
        file.path, events, file.channels, file.markers, {"SPILL": file.keywords["$SPILLOVER"]}
    )
    settings = '[preprocess]\nqc = false\ntransform = "none"'
    lab.write(settings, 'method = "kmeans"\nn_clusters = 5')
    lone = lab.run("topics").clusters.iloc[-1]
    clusters = next(s for s in read_model(lab.out).steps if s.name == "clusters").found
    labeller = clusters.labeller
    centres = labeller.layers[0].weights.T * labeller.scale + labeller.centre
    assert lone["cells"] == 1
    for stored in (centres, clusters.reference.shapes.means):
        assert not np.isclose(stored, lone.iloc[3:].astype(float), rtol=1e-5).all(axis=1).any()


def test_a_batch_that_the_correction_has_not_seen_is_refused(small_study, small_results, tmp_path):
    cohort = shutil.copytree(small_study.parent, tmp_path / "cohort")
    table = cohort / "samples.csv"
    table.write_text(table.read_text().replace("run 1", "next year"))
    with pytest.raises(InputError, match="has not seen batch 'next year'"):
        project(small_results, cohort / "study.toml", tmp_path / "out")


def test_a_tube_with_two_markers_swapped_is_flagged(lab, other_lab):
    lab.run()
    for seed, file in enumerate(other_lab.samples["file"], 100):
        other_lab.tube(file, seed)
    odd = other_lab.folder / "001_pre.fcs"
    file = open_events(odd)
    dyes = other_lab.events(7)
    spill = own_spillover(file).matrix
    dyes[:, 1:5] = (dyes[:, 1:5] @ np.linalg.inv(spill))[:, [1, 0, 2, 3]] @ spill
    write_fcs(odd, dyes, file.channels, file.markers, {"$SPILLOVER": file.keywords["$SPILLOVER"]})
    results = project(lab.out, other_lab.study, other_lab.out, "report")
    flagged = results.samples[results.samples["unusual_cells"]]
    assert list(flagged["sample"]) == ["001_pre"]
    assert any("001_pre" in warning and "CD3" in warning for warning in results.warnings)
    assert "001_pre" in results.report.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"markers": ["", "CD3", "CD19", "CD8", "CD38", ""]}, "the model needs 'CD4'"),
        ({"spillover": ""}, "fitted on compensated files"),
    ],
)
def test_files_that_do_not_suit_the_model_are_refused(lab, other_lab, change, message):
    lab.run()
    for seed, file in enumerate(other_lab.samples["file"]):
        other_lab.tube(file, seed, **change)
    with pytest.raises(InputError, match=message):
        project(lab.out, other_lab.study, other_lab.out)


def test_counts_are_projected_and_a_missing_cluster_is_refused(lab, tmp_path):
    trained = lab.run()
    study = tmp_path / "counts.toml"
    study.write_text('[samples]\ntable = "counts.csv"\n[counts]\n')
    trained.counts.iloc[:, [0, 4, 3, 2, 1]].to_csv(tmp_path / "counts.csv", index=False)
    assert np.allclose(theta(project(lab.out, study, tmp_path / "a")), theta(trained), atol=1e-6)
    trained.counts.assign(other=5).to_csv(tmp_path / "counts.csv", index=False)
    warnings = project(lab.out, study, tmp_path / "a").warnings
    assert any("has no cluster 'other'" in warning for warning in warnings)
    trained.counts.drop(columns="cluster_3").to_csv(tmp_path / "counts.csv", index=False)
    with pytest.raises(InputError, match="cluster_3"):
        project(lab.out, study, tmp_path / "b")


def test_a_model_is_not_overwritten_and_an_incomplete_one_is_refused(lab, tmp_path):
    lab.run()
    with pytest.raises(InputError, match="is an input of this run"):
        project(lab.out, lab.study, lab.out)
    (lab.out / "model" / "clusters.json").unlink()
    with pytest.raises(InputError, match=r"clusters\.json is missing or damaged"):
        project(lab.out / "model", lab.study, tmp_path / "out")
