import errno
import json
import os
import sys
import threading
from pathlib import Path

import pytest
from filelock import FileLock

import cytotopics
from cytotopics import InputError
from cytotopics.export import export_results


def test_a_folder_that_is_not_ours_is_left_alone(lab):
    lab.out.mkdir()
    for name in ("notes.txt", "run.json"):
        (lab.out / name).write_text("{}")
        with pytest.raises(InputError, match="not written by cytotopics"):
            lab.run()
    assert sorted(path.name for path in lab.out.iterdir()) == ["notes.txt", "run.json"]


def test_files_that_the_user_added_or_edited_are_kept(lab):
    lab.run("cluster")
    (lab.out / "tables" / "mine.csv").write_text("mine")
    (lab.out / "tables" / "annotations.csv").write_text("an hour's work")
    assert "clustering" in lab.run("cluster").annotations
    assert (lab.out / "tables" / "mine.csv").read_text() == "mine"
    assert (lab.out / "edited" / "annotations-1.csv").read_text() == "an hour's work"


def test_an_input_among_the_results_is_not_replaced(lab):
    lab.run()
    before = lab.snapshot()
    lab.study.write_text(
        '[samples]\ntable = "samples.csv"\n[counts]\ntable = "out/tables/counts.csv"'
    )
    with pytest.raises(InputError, match="is an input of this run"):
        lab.run()
    assert lab.snapshot() == before


def test_an_input_behind_a_linked_folder_of_results_is_refused(lab):
    lab.run("cluster")
    (lab.out / "tables").rename(lab.folder / "elsewhere")
    (lab.out / "tables").symlink_to(lab.folder / "elsewhere")
    lab.study.write_text('[samples]\ntable = "elsewhere/counts.csv"\n[counts]')
    with pytest.raises(InputError, match="is an input of this run"):
        lab.run()


def test_a_sample_respelled_where_case_is_ignored_keeps_its_cells(lab):
    cells = lab.run("cluster").cells("001_pre")
    # As on Windows and macOS, both spellings lead to one file.
    (lab.out / "cells" / "001_PRE.parquet").symlink_to("001_pre.parquet")
    lab.samples.loc[0, "sample"] = "001_PRE"
    lab.write()
    assert lab.run("cluster").cells("001_PRE")["event"].equals(cells["event"])
    assert not (lab.out / "edited").exists()


def test_a_second_run_on_a_folder_in_use_is_refused(lab):
    lab.run("preprocess")
    held, done = threading.Event(), threading.Event()

    def hold():
        with FileLock(lab.out / ".cytotopics" / "lock"):
            held.set()
            done.wait()

    holder = threading.Thread(target=hold)
    holder.start()
    held.wait()
    try:
        with pytest.raises(InputError, match="Another run is using"):
            lab.run()
    finally:
        done.set()
        holder.join()


def test_bad_input_late_in_a_run_leaves_earlier_results_untouched(lab):
    lab.run()
    before = lab.snapshot()
    lab.write(cluster='method = "kmeans"\nn_clusters = 3', topics="k = 4")
    with pytest.raises(InputError, match="topics"):
        lab.run()
    assert lab.snapshot() == before


@pytest.mark.parametrize("folder", ["tables", "publish"])
def test_a_full_disk_is_bad_input_and_leaves_earlier_results_untouched(lab, monkeypatch, folder):
    lab.run()
    before = lab.snapshot()
    lab.write(topics="k = 3")
    write = Path.write_bytes

    def full(target, content):
        if target.parent.name != folder:
            return write(target, content)
        target.write_text("half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(InputError, match="No space left"):
        patch.setattr(Path, "write_bytes", full)
        lab.run()
    assert lab.snapshot() == before
    assert "topic_3" in lab.run().sample_topics


def test_a_place_that_cannot_be_written_is_bad_input(lab):
    with pytest.raises(InputError, match="name another place"):
        lab.run(out=lab.study / "results")


def test_results_of_a_newer_format_are_neither_read_nor_replaced(lab):
    lab.run()
    for record in (lab.out / "run.json", lab.out / "model" / "model.json"):
        record.write_text(json.dumps(json.loads(record.read_bytes()) | {"format_version": 99}))
    attempts = (
        lab.run,
        lambda: cytotopics.load(lab.out),
        lambda: cytotopics.project(lab.out / "model", lab.study, lab.folder / "new"),
    )
    for attempt in attempts:
        with pytest.raises(InputError, match=r"format version 99.*Upgrade"):
            attempt()


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("tables/samples.csv", lambda content: content + b"a note\n"),
        ("tables/counts.csv", lambda content: content.replace(b"1", b"7", 9)),
        ("tables/clusters.csv", lambda content: content.replace(b",", b";")),
        ("tables/samples.csv", None),
        ("cells/001_pre.parquet", lambda content: content[:100]),
        ("details/reading.parquet", lambda content: b""),
        ("model/transforms.json", lambda content: content.replace(b"-30.0", b"-10.0")),
    ],
)
def test_an_edited_or_damaged_result_is_named_and_a_run_restores_it(lab, tmp_path, name, change):
    whole, path = lab.run().run["files"], lab.out / name
    edited = change and change(path.read_bytes())
    path.write_bytes(edited) if change else path.unlink()
    kind = "xlsx" if name.startswith("tables") else "h5ad"
    with pytest.raises(InputError, match=f"{path.name} is missing or damaged, or was edited"):
        cytotopics.load(lab.out).events("001_pre")
    with pytest.raises(InputError, match=path.name):
        export_results(lab.out, kind, tmp_path / "export")
    assert lab.run().run["files"] == whole
    assert [kept.read_bytes() for kept in lab.out.glob("edited/*")] == [edited] * bool(change)


def test_a_record_that_lacks_a_key_is_named(lab):
    record = lab.run("preprocess").run
    del record["columns"]
    (lab.out / "run.json").write_text(json.dumps(record))
    with pytest.raises(InputError, match=r"run\.json is damaged: it lacks 'columns'"):
        cytotopics.load(lab.out)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")
def test_a_name_that_is_not_utf_8_is_refused_before_any_work(lab):
    out = lab.folder / os.fsdecode("Müller".encode("latin-1"))
    with pytest.raises(InputError, match=r"M\?ller is not in UTF-8"):
        lab.run(out=out)
    assert not out.exists()
