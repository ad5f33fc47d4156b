"""Text that a spreadsheet would run stays text in the tables, and comes back as it was."""

import csv
import shutil

import numpy as np
import pandas as pd
import pytest

import cytotopics
from cytotopics.cells.clustering.annotations import read_annotations
from cytotopics.store import layout, writer
from cytotopics.store.stored import Stored
from cytotopics.tables.read import read_table

COUNTS = "sample,=A1,'=A1,@b\n=1+1,900,50,50\n'=1+1,50,600,350\n-7,500,300,200\n'tis,5,5,90\n"


def written(folder, frame):
    out = writer.Writer(folder)
    out.table("t", frame)
    path = folder / "tables" / "t.csv"
    return path, Stored(out.record() | {"files": {}}, {"tables/t.csv": path}).table("t")


def cells_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return [cell for row in csv.reader(file) for cell in row]


def run(folder, counts, out):
    study = cytotopics.Study(samples={"table": counts}, counts={}, topics={"k": 2})
    return cytotopics.run(study, folder / out, until="cluster", quiet=True)


def test_any_text_is_no_formula_in_the_file_and_is_read_back_unchanged(tmp_path):
    rng, letters = np.random.default_rng(0), list("''=+-@\t\r\n\",a é")
    texts = sorted({"".join(rng.choice(letters, rng.integers(1, 5))) for _ in range(1500)})
    for frame in (pd.DataFrame({"=t": texts, "n": -1.5}), pd.DataFrame([texts], columns=texts)):
        path, found = written(tmp_path, frame)
        assert found.equals(frame)
        live = {cell for cell in cells_of(path) if cell[0] in "=+-@\t\r"}
        assert live <= {"-1.5", "+", "-", "+,", "-,", "+,,", "-,,"}


def test_numbers_days_and_signs_are_written_as_they_are(tmp_path):
    frame = pd.DataFrame({"n": [-1.5, -np.inf], "day": ["-7", "+1"], "CMV": ["+", "-"]})
    path, found = written(tmp_path, frame)
    assert path.read_text() == "n,day,CMV\n-1.5,-7,+\n-inf,+1,-\n"
    assert found.equals(frame)


def test_a_table_of_ours_is_read_as_an_input(tmp_path):
    frame = pd.DataFrame({"channel": ["=a", "'=a", "'b"], "-a": [-0.1, 1, 0], "'-a": "+x"})
    table = read_table(written(tmp_path, frame)[0])
    assert table.header[1] == list(table.frame) == list(frame)
    assert list(table.frame["channel"]) == list(frame["channel"])
    assert list(table.numbers("-a")) == [-0.1, 1, 0]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("cluster,name,clustering\n1,'-ve,a\n2,-ve,a\n3,''=x,a\n", ["-ve", "-ve", "'=x"]),
        ("cluster,name\n1,'-ve\n2,'-\n3,'tis\n", ["-ve", "-", "'tis"]),
        ("cluster,name\n1,'=x\n2,=x\n3,b\n", ["'=x", "=x", "b"]),
    ],
)
def test_names_typed_beside_escaped_ones(tmp_path, text, names):
    (tmp_path / "names.csv").write_text(text)
    assert list(read_annotations(tmp_path / "names.csv").names.values()) == names


def test_counts_go_round(tmp_path):
    (tmp_path / "counts.csv").write_text(COUNTS)
    first = run(tmp_path, tmp_path / "counts.csv", "first")
    assert list(first.counts) == ["sample", "=A1", "'=A1", "@b"]
    assert set(first.counts["sample"]) == {"=1+1", "'=1+1", "-7", "'tis"}
    assert run(tmp_path, first.folder / "tables" / "counts.csv", "again").counts.equals(
        first.counts
    )


@pytest.mark.parametrize("cached", [True, False])
def test_format_3_is_read_as_written_and_its_stages_are_escaped_when_reused(
    tmp_path, monkeypatch, cached
):
    def unescaped(self, name, frame, table=writer.Writer.table):
        table(self, name, frame)
        del self.columns[name]["escaped"]

    (tmp_path / "counts.csv").write_text(COUNTS)
    with monkeypatch.context() as earlier:
        earlier.setattr(layout, "FORMAT_VERSION", 3)
        earlier.setattr(writer.Writer, "table", unescaped)
        earlier.setattr("cytotopics.tables.formulas.escape", lambda cell: cell)
        earlier.setattr("cytotopics.tables.read.looks_escaped", lambda _: False)
        earlier.setattr("cytotopics.runner.cache.escape_cached_tables", lambda *_: False)
        old = run(tmp_path, tmp_path / "counts.csv", "out")
    assert "=A1" in cells_of(old.folder / "tables" / "counts.csv")
    assert list(cytotopics.load(old.folder).counts) == ["sample", "=A1", "'=A1", "@b"]
    if not cached:
        shutil.rmtree(old.folder / layout.CACHE)
    new = run(tmp_path, tmp_path / "counts.csv", "out")
    assert new.counts.equals(old.counts)
    assert new.run["files"] == run(tmp_path, tmp_path / "counts.csv", "fresh").run["files"]
    assert not (new.folder / layout.EDITED).exists()
