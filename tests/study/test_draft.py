import re
import shutil
from pathlib import Path

import pytest

from cytotopics.errors import InputError, Problems
from cytotopics.study.cohort import read_cohort
from cytotopics.study.draft import draft_study
from cytotopics.study.settings import read_study


def touch(folder, names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()
    return folder


def load(draft):
    """The drafted cohort, with every offered outcome switched on."""
    text = draft.study.read_text(encoding="utf-8")
    start = text.index("# [[outcomes]]")
    if "offers" in " ".join(draft.notes):
        text = text[:start] + re.sub(r"(?m)^# ", "", text[start:])
    draft.study.write_text(text, encoding="utf-8")
    problems = Problems()
    cohort = read_cohort(read_study(draft.study), problems)
    assert not problems.found
    return cohort


def test_patients_visits_and_controls_from_names(tmp_path):
    names = [f"run/{p}_{t}_Tcells.fcs" for p in ("001", "HC_02") for t in ("baseline", "W12", "W3")]
    controls = ["Compensation Controls_PE Stained Control.fcs", "run/Unstained.FCS", "comp/APC.fcs"]
    draft = draft_study(touch(tmp_path, [*names, *controls, "run/._001.fcs"]))
    cohort = load(draft)
    assert draft.written == (tmp_path / "samples.csv", tmp_path / "study.toml")
    assert set(cohort.samples["patient"]) == {"001", "HC_02"}
    assert cohort.design.visits == ("baseline", "W3", "W12")
    assert len(cohort.left_out) == 3
    assert not cohort.warnings
    notes = " ".join(draft.notes)
    assert "File names gave each sample" in notes
    assert all(name in notes for name in controls)


@pytest.mark.parametrize(
    "stems",
    [
        "g1_M1 g1_M2 g2_M1 g2_M2",
        "a1_1 a1_2 a2_1 a2_2",
        "P1_W0 P1_W3 P2_W0 extra",
        "1_comp 2_comp control_1",
    ],
)
def test_doubtful_names_give_no_patients_and_no_controls(tmp_path, stems):
    draft = draft_study(touch(tmp_path, [f"{stem}.fcs" for stem in stems.split()]))
    cohort = load(draft)
    assert cohort.samples["patient"].nunique() == len(stems.split())
    assert cohort.design.visits == ("",)
    assert "do not tell patient and visit" in " ".join(draft.notes)


def test_odd_names_stay_text(tmp_path):
    names = ["=1+1.fcs", "é, b; c.lmd", "NA.fcs", "a/x.fcs", "b/x.fcs"]
    cohort = load(draft_study(touch(tmp_path, names)))
    assert set(cohort.samples["file"]) == {tmp_path / name for name in names}
    assert {"=1+1", "a_x", "b_x", "NA"} < set(cohort.samples.index)
    assert (tmp_path / "samples.xlsx").exists()  # there, unlike in a CSV file, "=1+1" is text
    assert not (tmp_path / "samples.csv").exists()


def test_an_existing_sheet_is_used_and_nothing_is_overwritten(tmp_path):
    sheet = (
        'FCS file;Subject ID;"arm ""A""\\\n[x]"\na.fcs;1;u\nb.fcs;2;u\nc.fcs;3;v\nunstained.fcs;;\n'
    )
    (tmp_path / "metadata.csv").write_text(sheet)
    draft = draft_study(touch(tmp_path, ["a.fcs", "b.fcs", "c.fcs", "unstained.fcs"]))
    assert draft.written == (tmp_path / "study.toml",)
    cohort = load(draft)
    assert cohort.design.outcomes[0].name == 'arm "A"\\ [x]'
    assert cohort.design.outcomes[0].values.to_dict() == {"1": "u", "2": "u", "3": "v"}
    assert list(cohort.left_out) == ["unstained"]

    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    again = draft_study(tmp_path)
    assert "so nothing was written" in again.notes[0]
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_an_unrelated_samples_csv_is_kept(tmp_path):
    (tmp_path / "samples.csv").write_text("tube,freezer\n1,A\n")
    draft = draft_study(touch(tmp_path, ["a.fcs"]))
    assert draft.written[0].name == "samples_2.csv"
    assert list(load(draft).samples.index) == ["a"]


def test_a_count_table_with_named_clusters(tmp_path):
    (tmp_path / "t.csv").write_text(
        "id;donor;age;responder;Treg;NK;B;Total\n"
        "001;1;50,5;1;10;200;3;213\n002;2;61;0;40;500;6;546\n003;3;70;1;70;800;9;879\n"
    )
    cohort = load(draft_study(tmp_path / "t.csv"))
    assert cohort.counts.loc["001"].to_dict() == {"Treg": 10, "NK": 200, "B": 3}
    assert "responder" in [outcome.name for outcome in cohort.design.outcomes]


@pytest.mark.parametrize(
    ("column", "values", "offered"),
    [
        ("tube", ["rest", "LPS"], ["condition", "replicate"]),
        ("tube", ["", "LPS"], ["condition", "replicate"]),
        ("condition", ["rest", "LPS"], []),
        ("replicate", ["1", "2"], []),
    ],
)
def test_a_column_that_tells_tubes_apart_is_offered(tmp_path, column, values, offered):
    rows = [f"{p}{i}.fcs,{p},W0,{value}" for p in "ABC" for i, value in enumerate(values)]
    (tmp_path / "samples.csv").write_text("\n".join([f"file,patient,time,{column}", *rows]))
    draft = draft_study(touch(tmp_path, [row.split(",")[0] for row in rows]))
    assert re.findall(rf'# (\w+) = "{column}"  # [sr]', draft.study.read_text()) == offered
    assert any(f"Column '{column}'" in note for note in draft.notes)


def test_what_cannot_be_drafted(tmp_path):
    with pytest.raises(InputError, match=r"has no \.fcs or \.lmd files"):
        draft_study(tmp_path)
    with pytest.raises(InputError, match="Give the folder"):
        draft_study(touch(tmp_path, ["a.fcs"]) / "a.fcs")
    (tmp_path / "t.csv").write_text("id,x,y\nA,12.5,87.5\nB,40.1,59.9\n")
    with pytest.raises(InputError, match="Are they percentages"):
        draft_study(tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("name", "patients", "outcomes"),
    [("itn", 15, ["GroupID", "SiteCode"]), ("bcrxl", 4, []), ("cytof_batches", 6, ["control"])],
)
def test_published_sample_sheets(data, tmp_path, name, patients, outcomes):
    source = data / f"fcs/cohort_{name}"
    touch(tmp_path, [path.name for path in source.glob("*.fcs")])
    shutil.copyfile(source / "samples.csv", tmp_path / "samples.csv")
    cohort = load(draft_study(tmp_path))
    assert cohort.samples["patient"].nunique() == patients
    assert [outcome.name for outcome in cohort.design.outcomes] == outcomes


@pytest.mark.parametrize(
    ("name", "shape", "patients", "outcome"),
    [
        ("melanoma/supplementary_s1.csv", (138, 35), 51, "OS"),
        ("aml/tube4.csv", (89, 32), 89, "condition"),
    ],
)
def test_published_count_tables(data, tmp_path, name, shape, patients, outcome):
    cohort = load(draft_study(shutil.copyfile(data / name, tmp_path / "counts.csv")))
    assert cohort.counts.shape == shape
    assert cohort.samples["patient"].nunique() == patients
    assert cohort.design.outcomes[0].name == outcome


def test_event_tables_are_never_drafted_as_counts(tmp_path):
    (tmp_path / "a.csv").write_text(",FSC-A,SSC-A,FL1-A\n0,3729,3392,12\n1,7095,1953,13\n")
    for path in (tmp_path / "a.csv", tmp_path):
        with pytest.raises(InputError, match="list them in a column 'file' of samples"):
            draft_study(path)
    (tmp_path / "samples.csv").write_text("file\na.csv\n")
    assert list(load(draft_study(tmp_path)).samples["file"]) == [tmp_path / "a.csv"]


def test_numbers_keep_their_meaning_in_a_drafted_workbook(tmp_path):
    (tmp_path / "counts.csv").write_text("id;dose;age;c1;c2\n=a;1.200;6,5;7;8\nb;900;7;9;5\n")
    cohort = load(draft_study(tmp_path / "counts.csv"))
    assert cohort.metadata["dose"].to_dict() == {"=a": "1200", "b": "900"}


def test_an_xls_sample_table_of_xls_event_tables(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "tables" / "samples.xls", tmp_path)
    draft = draft_study(touch(tmp_path, ["events.xls", "other.xls"]))
    assert draft.written == (tmp_path / "study.toml",)
    assert load(draft).samples.at["1001", "file"] == tmp_path / "events.xls"


@pytest.mark.parametrize(("folder", "name"), [("Trial 7", "Trial 7"), ("Raw FCS_files", None)])
def test_the_study_is_named_after_its_folder_unless_that_says_nothing(tmp_path, folder, name):
    draft = draft_study(touch(tmp_path / folder, ["a.fcs", "b.fcs"]))
    assert read_study(draft.study).name == name
