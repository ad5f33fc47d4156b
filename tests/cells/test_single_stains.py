import shutil

import numpy as np
import pandas as pd
import pytest

import cytotopics
from cytotopics.cells.compensation.matrix_table import read_spillover
from cytotopics.errors import InputError
from cytotopics.fcs.writer import write_fcs
from cytotopics.pipeline.inputs import read_inputs
from cytotopics.study.draft import draft_study

DYES = ["FITC-A", "PE-A", "APC-A", "BV421-A"]
TRUTH = np.array([[1, 0.3, 0, 0.02], [0.04, 1, 0.1, 0], [0, 0.01, 1, 0], [0.2, 0.05, 0, 1]])
GLOW = np.array([1, 0.7, 0.1, 1.2])  # the colour of autofluorescence


class Controls:
    """Two samples, and a folder of controls that can be written again."""

    def __init__(self, folder):
        self.folder, self.rng, self.rows = folder, np.random.default_rng(0), {}
        (folder / "comp").mkdir(parents=True)
        for name in ("a", "b"):
            dyes = (self.rng.random((1500, 4)) < 0.3) * self.rng.lognormal(9, 0.3, (1500, 4))
            self.write(f"{name}.fcs", dyes, np.ones(1500), ["CD3", "CD4", "CD8", "CD19"])
        for dye in range(4):
            self.control(dye)

    def write(self, name, dyes, size, markers=("",) * 4, glow=100, keywords=None):
        size = size * self.rng.lognormal(0, 0.1, len(size))
        values = dyes @ TRUTH + glow * np.outer(size**2, GLOW) + self.rng.normal(0, 30, dyes.shape)
        events = np.column_stack([5e4 * size, 2e4 * size, values.clip(max=262143)])
        ranges = {f"$P{n}R": "262144" for n in range(3, 7)} | (keywords or {})
        write_fcs(self.folder / name, events, ["FSC-A", "SSC-A", *DYES], ["", "", *markers], ranges)

    def control(self, dye, level=2e4, share=0.4, larger=1, **options):
        stained, dyes = self.rng.random(4000) < share, np.zeros((4000, 4))
        dyes[:, dye or 0] = stained * level * self.rng.lognormal(0, 0.2, 4000) * (dye is not None)
        name = "comp/unstained.fcs" if dye is None else f"comp/tube{dye}.fcs"
        self.write(name, dyes, np.where(stained, larger, 1), **options)
        self.rows[name] = "unstained" if dye is None else DYES[dye]

    def study(self, **preprocess):
        files = [str(self.folder / name) for name in self.rows]
        stains = pd.DataFrame({"file": files, "channel": list(self.rows.values())})
        samples = pd.DataFrame({"file": [str(self.folder / f"{name}.fcs") for name in "ab"]})
        return cytotopics.Study(
            samples={"table": samples},
            preprocess={"single_stains": stains, "cleanup": False, "qc": False} | preprocess,
            cluster={"method": "kmeans", "n_clusters": 4},
            topics={"k": 2, "bootstrap": 0},
        )

    def check(self):
        inputs = read_inputs(self.study())
        matrix = inputs.plan.samples["a"].spillover
        assert list(matrix.channels) == DYES
        return matrix.matrix, " ".join(each.facts.get("text", "") for each in inputs.notices)


@pytest.fixture
def bench(tmp_path):
    return Controls(tmp_path / "bench")


@pytest.mark.parametrize("share", [0.01, 0.4, 0.9])
def test_controls_with_their_own_negatives_need_no_unstained_tube(bench, share):
    for dye in range(4):
        bench.control(dye, share=share)
    matrix, warnings = bench.check()
    np.testing.assert_allclose(matrix, TRUTH, atol=0.002)
    assert not warnings


def test_beads_that_are_all_stained_need_one(bench):
    bench.control(1, share=1)
    with pytest.raises(InputError, match="If every event is stained, add an unstained tube"):
        bench.check()
    bench.control(None)
    np.testing.assert_allclose(bench.check()[0], TRUTH, atol=0.002)


def test_the_autofluorescence_of_large_stained_cells_is_not_spillover(bench):
    bench.control(2, level=8000, share=0.2, larger=3)
    assert "autofluorescence may pass for spillover" in bench.check()[1]
    bench.control(None, share=0.2, larger=3)
    matrix, warnings = bench.check()
    np.testing.assert_allclose(matrix, TRUTH, atol=0.003)
    assert not warnings


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda b: b.control(1, level=60), "tube1.fcs' cannot be the control of 'PE-A'.*too dim"),
        (lambda b: b.control(1, level=0), "too dim"),
        (lambda b: b.control(1, level=2e6), "bright events are saturated"),
        (
            lambda b: b.rows.update({"comp/tube0.fcs": "PE-A", "comp/tube1.fcs": "CD3"}),
            "(?s)far brighter in 'FITC-A'.*far brighter in 'PE-A'",
        ),
        (lambda b: b.rows.update({"comp/tube0.fcs": "CD4"}), "is the control of 'PE-A'. Keep one"),
        (lambda b: b.rows.update({"comp/tube0.fcs": "Cy9"}), "Cy9"),
        (lambda b: b.rows.update({"comp/tube0.fcs": "FSC-A"}), "no fluorescence channel"),
        (lambda b: b.rows.update({"comp/gone.fcs": ""}), "gone.fcs"),
        (lambda b: b.rows.update({"a.fcs": ""}), "'a' is also a control"),
    ],
)
def test_unusable_controls_are_refused_by_name(bench, change, message):
    change(bench)
    with pytest.raises(InputError, match=message):
        bench.check()


def test_doubtful_controls_are_used_with_a_warning(bench):
    bench.control(0, level=3e5)
    bench.control(1, keywords={"$P4V": "500"})
    bench.control(2, keywords={"$P4V": "550"})
    del bench.rows["comp/tube3.fcs"]
    matrix, warnings = bench.check()
    np.testing.assert_allclose(matrix, [*TRUTH[:3], [0, 0, 0, 1]], atol=0.002)
    assert "(FITC-A) is mostly saturated" in warnings
    assert "No single stain was given for 'BV421-A'" in warnings
    assert "one voltage in 'PE-A'" in warnings


def test_the_matrix_is_written_frozen_and_follows_its_controls(bench, tmp_path):
    def run(out, **preprocess):
        return cytotopics.run(bench.study(**preprocess), tmp_path / out, until="topics", quiet=True)

    def project(out, **preprocess):
        study, options = bench.study(**preprocess), {"until": "cluster", "quiet": True}
        return cytotopics.project(tmp_path / "first", study, tmp_path / out, **options)

    def written(out):
        return read_spillover(tmp_path / out / "tables/compensation.csv")

    first = run("first")
    np.testing.assert_allclose(written("first").on(DYES).matrix, TRUTH, atol=0.002)
    assert str(bench.folder / "comp/tube0.fcs") in (tmp_path / "first/run.json").read_text()
    again = run(
        "again", single_stains=None, compensation=tmp_path / "first/tables/compensation.csv"
    )
    pd.testing.assert_frame_equal(again.events("a"), first.events("a"))
    with pytest.raises(InputError, match="both single_stains and compensation"):
        run("both", compensation="none")
    borrowed = project("borrowed", single_stains=None)
    pd.testing.assert_frame_equal(borrowed.events("a"), first.events("a"))
    assert any("the model's single stains" in warning for warning in borrowed.warnings)
    del bench.rows["comp/tube3.fcs"]
    project("own")
    assert written("own").on(DYES).matrix[3].tolist() == [0, 0, 0, 1]


def test_real_controls_give_the_authors_matrix_and_leave_less_spillover(data):
    folder = data / "fcs/cohort_dose"
    stains = pd.read_csv(folder / "stains.csv").query("channel != 'Unstained'")
    dyes = list(stains["channel"])

    def on_dyes(spillover):
        return pd.DataFrame(spillover.matrix, *[spillover.channels] * 2).loc[dyes, dyes].to_numpy()

    def left(matrix):
        """The slope from the dimmest 30% of each control's small cells to the brightest 2%."""
        slopes = []
        for dye, file in enumerate(stains["file"]):
            events = cytotopics.read_events(folder / file)
            events = events[(events["FSC-A"] > 3e4) & (events["SSC-A"] < 8e4)][dyes].to_numpy()
            events = events[events.max(axis=1) < 262_000] @ np.linalg.inv(matrix)
            events = events[np.argsort(events[:, dye])]
            dim, bright = events[: len(events) * 3 // 10], events[-len(events) // 50 :]
            rise = np.median(bright, axis=0) - np.median(dim, axis=0)
            slopes += list(np.delete(rise / rise[dye], dye))
        return np.abs(slopes)

    ours = on_dyes(read_inputs(folder / "study.toml").plan.samples["activation_17"].spillover)
    theirs = on_dyes(read_spillover(data / "fcs/compensation/r_quoted_matrix.csv"))
    np.testing.assert_allclose(ours, theirs, atol=0.03)
    assert left(ours).max() < left(theirs).max()
    assert left(ours).mean() < left(theirs).mean()


def test_init_finds_the_controls_and_their_channels(bench):
    bench.control(None)
    draft_study(bench.folder)
    stains = pd.read_csv(bench.folder / "single_stains.csv")
    assert stains["channel"].tolist() == [*DYES, "Unstained"]
    assert pd.read_csv(bench.folder / "samples.csv")["sample"].tolist() == ["a", "b"]
    matrix = read_inputs(bench.folder / "study.toml").plan.samples["a"].spillover.matrix
    np.testing.assert_allclose(matrix, TRUTH, atol=0.002)


@pytest.mark.parametrize("listed", [False, True])
def test_init_on_a_real_folder(data, tmp_path, listed):
    source, folder = data / "fcs/cohort_dose", tmp_path / "dose"
    (folder / "stains").mkdir(parents=True)
    for path in [*source.rglob("*.fcs"), *[source / "stains.csv"] * listed]:
        shutil.copyfile(path, folder / path.relative_to(source))
    study = read_inputs(draft_study(folder).study)
    assert len(study.cohort.samples) == len(pd.read_csv(folder / "samples.csv")) == 8
    drafted = pd.read_csv(study.study.preprocess.single_stains)
    assert dict(drafted.to_numpy()) == dict(pd.read_csv(source / "stains.csv").to_numpy())


def test_controls_serve_at_another_gain_and_their_table_reads_back(bench, amplified, tmp_path):
    for name in "ab":
        amplified(bench.folder / f"{name}.fcs", {"PE-A": 2}, stored=True)
    np.testing.assert_allclose(bench.check()[0], TRUTH, atol=0.002)
    cytotopics.run(bench.study(), tmp_path / "out", until="preprocess", quiet=True)
    table = tmp_path / "out" / "tables" / "compensation.csv"
    written = read_spillover(table).on(DYES).matrix
    assert (written[0, 1], written[1, 0]) == pytest.approx((0.6, 0.02), abs=0.004)
    again = read_inputs(bench.study(single_stains=None, compensation=table)).plan.samples["a"]
    np.testing.assert_allclose(again.spillover.matrix, TRUTH, atol=0.002)


def test_a_high_gain_does_not_make_a_control_look_mislabelled(bench, amplified):
    for path in bench.folder.rglob("*.fcs"):
        amplified(path, {"FITC-A": 20})
    matrix, warnings = bench.check()
    assert matrix[0, 1] == pytest.approx(0.3 * 20, rel=0.01) and not warnings
