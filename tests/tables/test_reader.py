import contextlib
import csv
import datetime as dt
import io
import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cytotopics.cells.clustering.annotations import read_annotations
from cytotopics.cells.compensation.matrix_table import read_spillover
from cytotopics.errors import InputError
from cytotopics.tables import limits
from cytotopics.tables.event_values import read_numbers
from cytotopics.tables.read import read_table
from cytotopics.wording.warnings import warning

CLEAN = "sample,patient,site,age\n001,NA,Zürich,61.5\n002,P2,Nîmes,48\n003,P3,Lyon,\n"
HEADER, *LINES = CLEAN.splitlines(keepends=True)
BODY = "".join(LINES)
SAVED_AS = {
    "clean": (CLEAN, "utf-8"),
    "byte-order mark": (CLEAN, "utf-8-sig"),
    "Windows": (CLEAN.replace("\n", "\r\n"), "cp1252"),
    "Unicode text": (CLEAN.replace(",", "\t"), "utf-16"),
    "quoted, with a mark": (CLEAN.replace("sample", '"sample"'), "utf-8-sig"),
    "DOS": (CLEAN + "\x1a", "cp1252"),
    "old Mac": (CLEAN.replace("\n", "\r"), "utf-8"),
    "decimal comma": (CLEAN.replace(",", ";").replace(".", ","), "cp1252"),
    "sep line": ("sep=;\n" + CLEAN.replace(",", ";"), "utf-8"),
    "titles": ("Table S1,,,\nExported:,2024-01-31\n\n" + CLEAN, "utf-8"),
    "group names": ("IDs,,Clinic,\n" + CLEAN, "utf-8"),
    "units": (HEADER + ",,,(years)\n" + BODY, "utf-8"),
    "footnotes": (CLEAN + ",,,\n,* age at entry, in years,\nData were locked in May\n", "utf-8"),
    "comment": (HEADER + LINES[0] + "# second site\n\n" + "".join(LINES[1:]), "utf-8"),
    "two files joined": (HEADER + LINES[0] + HEADER + "".join(LINES[1:]), "utf-8"),
    "spaces and case": (HEADER.upper().replace(",", " , ") + BODY.replace(",", "\xa0, "), "utf-8"),
    "empty margins": ("".join(f",{line},,\n" for line in CLEAN.splitlines()), "utf-8"),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_ways_of_saving_give_the_clean_result(table, name):
    read = table(*SAVED_AS[name])
    assert [column.lower() for column in read.frame] == ["sample", "patient", "site", "age"]
    assert read.frame.iloc[:, :3].to_numpy().tolist() == [
        ["001", "NA", "Zürich"],
        ["002", "P2", "Nîmes"],
        ["003", "P3", "Lyon"],
    ]
    np.testing.assert_array_equal(read.numbers(read.require("Age")), [61.5, 48, np.nan])


def test_short_utf8_is_not_taken_for_windows_text(table):
    assert table("a,b\n−1.25,300\n2.5,4500\n").numbers("a").tolist() == [-1.25, 2.5]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("word", ["µ", "°±†", "#é’", "Ødegård"])
def test_text_is_decoded_however_little_it_is_like_prose(table, word, encoding):
    assert table(f"id,x\n{word},1\n", encoding).frame["id"].tolist() == [word]


@pytest.mark.parametrize("mark", ";\t")
@pytest.mark.parametrize("value", ["1,5", "T, naive"])
def test_commas_in_titles_and_cells_do_not_part_two_columns(table, mark, value):
    text = f"Panel, June 2024\nid{mark}age\na{mark}{value}\nb{mark}{value}\n"
    assert table(text).frame.to_dict("list") == {"id": ["a", "b"], "age": [value] * 2}


@pytest.mark.parametrize("mark", ";\t")
@pytest.mark.parametrize("title", ["", "Panel, June 2024\n"])
@pytest.mark.parametrize("value", ["1,5", "T, naive, CD4"])
def test_commas_in_the_header_and_every_row(table, mark, value, title):
    text = f"{title}id{mark}age, years\na{mark}{value}\nb{mark}{value}\n"
    assert table(text).frame.to_dict("list") == {"id": ["a", "b"], "age, years": [value] * 2}


@pytest.mark.parametrize("title", ["Study 12; site 3", "Study; site; June"])
@pytest.mark.parametrize("cells", [["a; b"], ["a;b"], ["P1", "a; b; c"]])
def test_semicolons_in_the_title_and_every_row_of_a_tsv(table, title, cells):
    header = ["sample", "x", "y"][: len(cells) + 1]
    rows = [[f"S{number}", *cells] for number in range(6)]
    read = table("\n".join([title, *map("\t".join, [header, *rows])]))
    assert (list(read.frame), read.frame.to_numpy().tolist()) == (header, rows)


def test_a_late_accent_in_a_large_file_is_decoded(table):
    rows = f"a,{'x' * 1000}\n" * 11_000
    assert table(f"id,x\n{rows}Zoë,1\n", "cp1252").frame["id"].iloc[-1] == "Zoë"


def test_text_may_start_like_parquet(table):
    assert list(table("PAR1,CD3\n1,2\n").frame) == ["PAR1", "CD3"]


@pytest.mark.parametrize(
    "text", ["Blue,Red\nA,B\n1,0.1\n0.2,1\n", ",Blue,Red\n,A,B\nA,100%,10%\nB,20%,100%\n"]
)
def test_a_matrix_under_group_names(table, text):
    spillover = read_spillover(table(text).source)
    assert spillover.channels == ("A", "B")
    np.testing.assert_allclose(spillover.matrix, [[1, 0.1], [0.2, 1]])


def test_rows_passed_over_are_named_and_the_rest_keep_their_numbers(table):
    read = table("My cohort\n\n" + CLEAN + "* age at entry\n")
    assert list(read.frame.index) == [4, 5, 6]
    assert "(row 1, 7): 'My cohort', '* age at entry'" in warning(read.warnings[0])
    assert read.warnings[0].file == "table.csv"


@pytest.mark.parametrize("last", ["004", "#4,P4,Lyon,50", "Patient 4 week 3.fcs"])
def test_a_sparse_last_row_is_not_a_footnote(table, last):
    read = table(CLEAN + last)
    assert len(read.frame) == 4
    assert not read.warnings


@pytest.mark.parametrize(
    "text",
    [
        '"a" "b"\n"S1" NA "x y"\n"S2" 3 "z"\n',
        "a\tb\nS1\tNA\tx y\nS2\t3\tz\n",
        '"","a","b"\n"S1",NA,"x y"\n"S2",3,"z"\n',
    ],
)
def test_row_names_from_r(table, text):
    assert table(text).frame.to_dict("list") == {
        "": ["S1", "S2"],
        "a": ["NA", "3"],
        "b": ["x y", "z"],
    }


def test_one_column(table):
    assert table("file\nP 1.fcs\nP 2 week 3.fcs\n").frame["file"].tolist() == [
        "P 1.fcs",
        "P 2 week 3.fcs",
    ]


def test_an_expected_word_among_the_values_is_not_the_header(table):
    read = table("name,kind\na,sample\nb,control\n", expect=["sample"])
    assert list(read.frame) == ["name", "kind"]


def test_a_repeated_header_is_refused_only_when_used(table):
    read = table("id,date,date\na,1,2\n")
    assert read.require("ID") == "id"
    with pytest.raises(InputError, match="more than one column 'date'"):
        read.find("date")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ('a,b\n1,"x\n2,y\n', "row 2: a quotation mark"),
        ("a,b\nP1,2\nP2,3,5\nP3,4\n", "row 3 has 3 cells, but the header in row 1 has 2"),
        ("a,b\n\0\0\0", "is not a table in UTF-8"),
        ("ÐÏ\x11à", "cannot be read as an Excel workbook.*no password"),
        ("PK\3\4 cut short", "cannot be read as an Excel workbook"),
        ("a," * 30_000 + "\n", "the limits are"),
    ],
    ids=range(7),
)
def test_broken_files(table, text, message):
    with pytest.raises(InputError, match=message):
        table(text, "cp1252")


def test_missing_file_and_column(table, tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv: No such file"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(InputError, match=r"no column 'patients'. Did you mean 'patient'"):
        table(CLEAN).require("patients")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("x,y\n1.234,a\n", 1.234),
        ("x;y\n1.234;0,5\n", 1234),
        ("x;y\n1,234;0,5\n", 1.234),
        ("x;y\n1.234;a\n2.5;b\n", 1.234),
        ('x,y\n"1,234",2.5\n', 1234),
        ('x,y\n1.234,"1,2"\n', 1.234),
        ("x;y\n1.234,5;a\n", 1234.5),
        ("x;y\n1 234;a\n", 1234),
        ("x;y\n1,5E-03;a\n", 0.0015),
    ],
)
def test_the_table_settles_what_a_number_means(table, text, value):
    assert table(text).numbers("x").iloc[0] == value


@pytest.mark.parametrize("text", ["x;y\n1.234;7\n", 'x,y\n"1,234",7\n'])
def test_a_number_of_two_meanings_is_refused(table, text):
    with pytest.raises(InputError, match=r"row 2, column 'x': '1.234' could have a decimal mark"):
        table(text).numbers("x")


@pytest.mark.parametrize("value", [">90", "12%", "inf", "1e999", "#DIV/0!", "1_000"])
def test_what_is_not_a_number_is_named(table, value):
    with pytest.raises(
        InputError, match=f"row 3, column 'x': '{re.escape(value)}' is not a number"
    ):
        table(f"id,x\na,1\nb,{value}\n").numbers("x")


@pytest.mark.parametrize(
    "cells",
    [
        "2024-02-01;",
        "01.02.2024;",
        "1-Feb-24;",
        "February 1st, 2024;",
        "20240201;",
        "01/02/2024;13/02/2024",
        "2/1/24;2/13/24",
        "2024-02-01T00:00:00Z;",
        "1 Feb 2024 12:00 AM;",
    ],
)
def test_spellings_of_a_date(table, cells):
    assert table(f"id;x;y\na;{cells}\n").dates("x").iloc[0] == pd.Timestamp("2024-02-01")


def test_dates_of_two_meanings_are_refused(table):
    with pytest.raises(InputError, match="'01/02/2024' could have the day or the month first"):
        table("id,x\na,01/02/2024\n").dates("x")
    with pytest.raises(InputError, match="has the day first, but others the month"):
        table("id,x\na,13/02/2024\nb,02/13/2024\n").dates("x")


def test_workbook_cells_read_as_they_are_shown(workbook):
    rows = [
        ["Cohort"],
        [],
        ["sample", "day", "x", "patient"],
        [1001, dt.date(2024, 2, 1), 1.234],
        ["002", None, 3],
    ]
    path = workbook(lambda sheet: sheet.merge_range("D4:D5", "P1"), notes=[["Read me"]], data=rows)
    read = read_table(path, expect=["sample"])
    assert read.frame.loc[4].tolist() == ["1001", "2024-02-01", "1.234", "P1"]
    assert read.frame.loc[5].tolist() == ["002", "", "3", "P1"]
    assert read.numbers("x").tolist() == [1.234, 3]
    assert "sheet 'data' was read, not 'notes'" in warning(read.warnings[0])


def test_an_old_xls_workbook_reads_the_same():
    read = read_table(Path(__file__).with_name("samples.xls"), expect=["sample"])
    assert read.frame.loc[4].tolist() == ["1001", "2024-02-01", "1.234", "Zoë", "events.xls"]
    assert read.frame.loc[5].tolist() == ["002", "", "3", "Zoë", "other.xls"]
    assert warning(read.warnings[0]) == "samples.xls: sheet 'data' was read, not 'notes'."


def test_a_damaged_xls_workbook_gets_a_message(tmp_path):
    data = bytearray(Path(__file__).with_name("samples.xls").read_bytes())
    data[2544] = 5  # makes calamine panic
    (tmp_path / "t.xls").write_bytes(data)
    with pytest.raises(InputError, match="cannot be read as an Excel workbook"):
        read_table(tmp_path / "t.xls")


@pytest.mark.parametrize("cell", ["XFD1048576", "A1048576", "XFD400"])
def test_a_stray_cell_far_from_the_table_is_refused(workbook, cell):
    with pytest.raises(InputError, match="stray cell far from the table"):
        read_table(workbook(lambda sheet: sheet.write(cell, 1), data=[["a", "b"]]))


def test_a_workbook_that_unpacks_too_large_is_refused(workbook, monkeypatch):
    path = workbook(data=[["a", "b"]])
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("padding", bytes(2_000_000))
    monkeypatch.setattr("cytotopics.tables.workbooks.MAX_UNPACKED_BYTES", 1_000_000)
    with pytest.raises(InputError, match=r"holds 2,\d+,\d+ bytes unpacked"):
        read_table(path)


def test_too_many_cells_are_refused_before_the_rest_is_split(table, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TABLE_CELLS", 10)
    with pytest.raises(InputError, match="at least 4 rows by 3 columns"):
        table("a,b,c\n,,\n" * 4 + '"never closed')


def test_oversized_text_is_refused_unread(tmp_path):
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(limits.MAX_TABLE_BYTES + 1)
    with pytest.raises(InputError, match=r"30,000,001 bytes; the limit .* is 30,000,000 \(30 MB"):
        read_table(tmp_path / "big.csv")


@pytest.mark.parametrize("title", ["Study {}", "Study {},,", "# line {}", "setting {},on"])
def test_too_many_titles_are_refused_with_their_limit(table, title):
    def under(titles):
        rows = [*map(title.format, range(titles)), "sample,x,y", "a,1,2", "b,3,4", "c,5,6"]
        return table("\n".join(rows), expect=["sample", "x"])

    assert under(49).frame["sample"].tolist() == ["a", "b", "c"]
    for titles in (50, 300):
        with pytest.raises(InputError, match=f"start in row {titles + 1}, and at most 49 rows"):
            under(titles)


def test_parquet(tmp_path):
    frame = pd.DataFrame({"a": [1.0, np.nan], "b": [3, 4]}, index=["001", "NA"])
    frame.to_parquet(tmp_path / "t.parquet")
    read = read_table(tmp_path / "t.parquet")
    assert read.frame.to_dict("list") == {"": ["001", "NA"], "a": ["1", ""], "b": ["3", "4"]}
    np.testing.assert_array_equal(read_numbers(tmp_path / "t.parquet"), frame)
    frame.reset_index().to_parquet(tmp_path / "t.parquet")
    with pytest.raises(InputError, match="column 'index' does not hold numbers"):
        read_numbers(tmp_path / "t.parquet")


def test_a_parquet_file_is_refused_by_its_metadata(tmp_path):
    pd.DataFrame(np.zeros((50_001, 100), bool)).add_prefix("c").to_parquet(tmp_path / "t.parquet")
    with pytest.raises(InputError, match="has 5,000,100 cells; the limit is 5,000,000"):
        read_table(tmp_path / "t.parquet")


@given(
    st.lists(
        st.lists(st.text("abé 1,;'\"\\|", max_size=6).map(str.strip), min_size=2, max_size=2),
        min_size=3,
        max_size=6,
    ),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_what_a_spreadsheet_writes_reads_back(tmp_path_factory, cells, delimiter, encoding):
    rows = [[f"S{number}", str(number), *row] for number, row in enumerate(cells)]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([["sample", "visit", "x", "y"], *rows])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(text.getvalue().encode(encoding))
    assert read_table(path).frame.to_numpy().tolist() == rows


@given(st.text('a1,;\t"\n\r #*é\ufeff', max_size=40))
def test_any_text_gives_a_table_or_a_message(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(text.encode())
    with contextlib.suppress(InputError):
        frame = read_table(path).frame
        assert frame.columns.is_unique
        assert frame.index.is_unique


def test_published_tables(data):
    melanoma = read_table(data / "melanoma/supplementary_s1.csv")
    assert melanoma.frame.shape == (138, 85)
    assert "the date of death is missing" in warning(melanoma.warnings[0])
    assert read_table(data / "crohn/genus_counts.tsv").frame.shape == (95, 412)
    assert read_table(data / "melanoma/biexp_parameters.xlsx").numbers("width_basis").iloc[0] == -30
    matrix = read_numbers(data / "fcs/compensation/hash_header_matrix.csv")
    assert matrix.columns[0] == "TNFa FITC FLR-A"
    assert (np.diag(matrix) == 1).all()
    for path in (data / "crohn/event_tables").iterdir():
        np.testing.assert_array_equal(
            read_numbers(path), pd.read_csv(path, index_col=0).astype("f4")
        )


def test_annotations(table):
    text = (
        "Cluster,Name,clustering\n1,CD4 naïve,c3fa\ncluster_2,,\nCluster 3,cd4 Naïve,C3FA\n4,'=x,\n"
    )
    read = read_annotations(table(text).source)
    assert read.names == {"cluster_1": "CD4 naïve", "cluster_3": "CD4 naïve", "cluster_4": "=x"}
    assert read.clusters == ("cluster_1", "cluster_2", "cluster_3", "cluster_4")
    assert read.clustering == "c3fa"
    assert read_annotations(table("cluster,name\n1,T\n").source).clustering is None


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,T,c1\ncluster_1,B,c1", "row 2, column 'cluster': '1' is repeated"),
        ("1,T,c1\n2,B,c2", "different clusterings"),
        ("1,T,c1\n,B,c1", "row 3, column 'cluster': '' names no cluster"),
    ],
)
def test_bad_annotations(table, rows, message):
    with pytest.raises(InputError, match=message):
        read_annotations(table(f"cluster,name,clustering\n{rows}").source)
