import numpy as np
import pytest

from cytotopics.cells.compensation.matrix_choice import choose_compensation
from cytotopics.cells.compensation.spillover import Spillover
from cytotopics.cells.event_files import open_events, read_events
from cytotopics.cells.scaler import Scaler
from cytotopics.errors import InputError
from cytotopics.fcs.writer import spillover_keyword

NAMES = ("530/30-A", "PE-A", "APC-A")
MATRIX = Spillover(channels=NAMES, matrix=[[1, 0.3, 0], [0.1, 1, 0.05], [0, 0.2, 1]])
IDENTITY = Spillover(channels=NAMES, matrix=np.eye(3))


@pytest.fixture
def flow(tube, stain):
    def make(stored=MATRIX, prefix="", scale=np.asarray, keywords=()):
        raw = scale(np.column_stack([stain() for _ in NAMES]) @ MATRIX.matrix)
        keywords = dict(keywords) | (
            {"SPILL": spillover_keyword(stored.channels, stored.matrix)} if stored else {}
        )
        return tube({prefix + name: raw[:, i] for i, name in enumerate(NAMES)}, keywords)

    return make


def test_auto_applies_each_matrix_once(flow):
    choice = choose_compensation({"raw": flow(), "done": flow(prefix="Comp-")})
    np.testing.assert_array_equal(choice.spillovers["raw"].matrix, MATRIX.matrix)
    assert choice.spillovers["done"] is None
    assert choice.description == {"already compensated": 1, "the file's own matrix": 1}
    assert choice.warnings == []


@pytest.mark.parametrize("stored", [None, IDENTITY])
def test_part_of_a_cohort_is_never_left_uncompensated(flow, stored):
    files = {"a": flow(), "b": flow(stored)}
    with pytest.raises(InputError, match=r"Sample 'b' has no spillover matrix.*Give a matrix file"):
        choose_compensation(files)
    assert all(choose_compensation(files, per_sample={"b": MATRIX}).spillovers.values())
    assert all(choose_compensation(files, MATRIX).spillovers.values())
    assert not any(choose_compensation(files, "none").spillovers.values())
    assert "No compensation was applied" in choose_compensation({"b": files["b"]}).warnings[0]


def test_unmixed_files_need_no_matrix_but_get_their_correction(flow):
    aurora = {"$CYT": "Aurora"}
    files = {"plain": flow(IDENTITY, keywords=aurora), "corrected": flow(keywords=aurora)}
    spillovers = choose_compensation(files).spillovers
    assert spillovers["plain"] is None
    assert spillovers["corrected"] is not None


def test_raw_spectral_files_are_pointed_out(data):
    file = open_events(data / "fcs/readers/aurora_raw_detectors.fcs")
    assert "raw spectral detectors" in choose_compensation({"s": file}).warnings[0]


def test_a_given_matrix_is_not_applied_to_a_compensated_export(flow):
    choice = choose_compensation({"s": flow(None, "Comp-")}, MATRIX)
    assert choice.spillovers == {"s": None}
    assert "not applied to sample 's'" in choice.warnings[0]


def test_a_given_matrix_takes_the_spelling_of_the_file(flow):
    given = Spillover(channels=("APC-A", "PE-A", "530_30-A"), matrix=MATRIX.matrix[::-1, ::-1])
    fitted = choose_compensation({"s": flow(None)}, given).spillovers["s"]
    assert fitted.channels == NAMES
    np.testing.assert_array_equal(fitted.matrix, MATRIX.matrix)


def test_a_matrix_may_list_an_absent_channel_only_if_it_spills_nowhere(flow):
    idle = Spillover(channels=("PE-A", "APC-A", "X"), matrix=[[1, 0.05, 0.1], [0, 1, 0], [0, 0, 1]])
    assert choose_compensation({"s": flow()}, idle).spillovers["s"].channels == ("PE-A", "APC-A")
    needed = Spillover(channels=idle.channels, matrix=idle.matrix.T)
    with pytest.raises(InputError, match=r"sample 's': the matrix does not fit.*no channel 'X'"):
        choose_compensation({"s": flow()}, needed)


def test_a_singular_matrix_matters_only_if_it_is_used(flow):
    files = {"s": flow(Spillover(channels=NAMES, matrix=np.ones((3, 3))))}
    with pytest.raises(InputError, match=r"tube0\.fcs, keyword SPILL: the matrix is singular"):
        choose_compensation(files)
    assert choose_compensation(files, "none").spillovers == {"s": None}
    assert choose_compensation(files, MATRIX).spillovers["s"] is not None


def test_matrices_per_sample_contradict_none(flow):
    with pytest.raises(InputError, match="Remove one or the other"):
        choose_compensation({"s": flow()}, "none", {"s": MATRIX})


def test_a_matrix_left_in_a_transformed_file_is_refused(flow):
    with pytest.raises(InputError, match="'s' appears to be compensated already"):
        choose_compensation({"s": flow(scale=lambda raw: np.arcsinh(raw / 150))})


def test_an_unstained_tube_is_not_taken_for_a_compensated_one(flow, rng):
    file = flow(scale=lambda raw: rng.normal(20, 50, raw.shape))
    assert choose_compensation({"s": file}).spillovers["s"] is not None


@pytest.mark.parametrize(
    "name",
    [
        "gating/mouse_lymphocytes.fcs",
        "gating/omip021_donor1.fcs",
        "gating/omip021_donor2.fcs",
        "gating/human_tcell_13_colour.fcs",
        "qc/peacoqc_111.fcs",
    ],
)
def test_real_files_saved_after_compensation_are_not_compensated_again(data, tube, name):
    file = open_events(data / "fcs" / name)
    spillover = choose_compensation({"s": file}).spillovers["s"]
    values = Scaler(file.channels, file.channels, spillover, {})(read_events(file.path).to_numpy())
    saved = tube(dict(zip(file.channels, values.T, strict=True)), {"SPILL": file.keywords["SPILL"]})
    with pytest.raises(InputError, match="'s' appears to be compensated already"):
        choose_compensation({"s": saved})
    with pytest.raises(InputError, match="'s' appears to be compensated already"):
        choose_compensation({"s": saved}, spillover)


@pytest.mark.parametrize("source", ["file", "study", "sample"])
def test_a_matrix_is_of_values_not_divided_by_their_gain(tube, amplified, source):
    matrix = Spillover(channels=("A", "B"), matrix=[[1, 0.2], [0, 1]])
    own = {"SPILL": spillover_keyword(matrix.channels, matrix.matrix)} if source == "file" else {}
    file = amplified(tube({"B": [2000, 2400], "A": [10000, 10000]}, own).path, {"B": 4})
    setting, per_sample = matrix if source == "study" else "auto", {"s": matrix}
    choice = choose_compensation({"s": file}, setting, per_sample if source == "sample" else {})
    values = Scaler(file.channels, ["A", "B"], choice.spillovers["s"], {})(next(file.chunks()))
    np.testing.assert_allclose(values, [[10000, 0], [10000, 100]], atol=1e-3)


def test_gains_do_not_make_a_raw_file_look_compensated(flow, amplified):
    file = amplified(flow().path, {"PE-A": 20})
    assert choose_compensation({"s": file}).spillovers["s"] is not None
