"""An exported file holds what was analysed, for flowio as for cytotopics."""

import json
from dataclasses import replace

import flowio
import numpy as np
import pandas as pd
import pytest

import cytotopics
from cytotopics.cells.event_files import open_events
from cytotopics.cells.kept_cells import labelled_samples
from cytotopics.export import export_results
from cytotopics.fcs.writer import LabelChannel, write_with_labels
from cytotopics.store.folder import open_results

LAYOUT = r"\$(BEGIN|END)\w+|\$P\d+[BEG]|\$PAR|\$TOT|\$BYTEORD|\$NEXTDATA|\$ORIGINALITY|\$TIMESTEP"
DYES = ["FITC-A", "PE-A", "APC-A", "BV421-A"]


def stored(path):
    file = flowio.FlowData(path)
    return pd.DataFrame(file.as_array(preprocess=False), columns=file.pnn_labels)


def copied(file, path):
    labels = (np.arange(file.n_events) % 300).astype(np.uint16)
    write_with_labels(path, file, {"cluster": LabelChannel(labels, 299)}, {})
    assert np.array_equal(stored(path).iloc[:, -1], labels), file.path
    return open_events(path)


def test_channels_give_the_runs_clusters_topics_types_and_gates(small_results, tmp_path):
    results = cytotopics.load(small_results)
    export_results(small_results, "fcs", tmp_path)
    key = pd.read_csv(tmp_path / "key.csv", index_col="cluster")
    ranges = pd.read_csv(tmp_path / "key_types_gates.csv")
    assert key["topic_channel"].max() > 0
    assert len(list(tmp_path.glob("*.fcs"))) == len(results.counts)
    for sample in results.counts["sample"][:3]:
        values, cells = stored(tmp_path / f"{sample}.fcs"), results.cells(sample)
        original = stored(results.run["sample_files"][sample])
        assert values[original.columns].equals(original)
        expected = np.zeros((len(values), 2))
        expected[cells["event"]] = key.loc[cells["cluster"], ["cluster_channel", "topic_channel"]]
        assert np.array_equal(values[["cluster", "topic"]], expected)
        tables = (results.cell_types, results.gates)
        counts = pd.concat(x.query(f"sample == '{sample}'")["count"] for x in tables)
        found = [values[x.channel].between(x.first, x.last).sum() for x in ranges.itertuples()]
        assert found == counts.tolist()
        types = ranges.query("channel == 'cell_type'").set_index("first")["name"]
        assert list(types[values["cell_type"][cells["event"]]]) == list(cells["cell_type"])


@pytest.mark.parametrize("gain", [1, 4])
@pytest.mark.parametrize("source", ["auto", "none", "matrix.csv"])
def test_an_export_is_compensated_and_labelled_as_the_run_was(other_lab, tmp_path, source, gain):
    lab = other_lab
    for name in lab.samples["file"]:
        file = open_events(lab.folder / name)
        changed = {"$P3G": str(gain), "SPILL": file.keywords["$SPILLOVER"], "$SPILLOVER": ""}
        write_with_labels(tmp_path / name, file, {}, changed)
        (tmp_path / name).replace(file.path)
    matrix = pd.DataFrame(np.eye(4) + 0.08 * np.eye(4, k=1), columns=DYES)
    matrix.to_csv(lab.folder / "matrix.csv", index=False)
    (lab.folder / "panel.csv").write_text("channel,marker\nBV421-A,CD27\nFSC-A,NA\n")
    lab.write(f'[preprocess]\ncompensation = "{source}"\npanel = "panel.csv"')
    results, out = lab.run("cluster"), tmp_path / "fcs"
    export_results(lab.out, "fcs", out)

    file, values = flowio.FlowData(out / "001_pre.fcs"), stored(out / "001_pre.fcs")
    assert file.pns_labels[:5] == ["", "CD3", "CD4", "CD8", "CD27"]
    assert file.text.get("spill") == file.text.get("spillover")
    if source != "none":
        _, *fields = file.text["spillover"].split(",")
        unmixing = np.linalg.inv(np.array(fields[4:], float).reshape(4, 4))
        values[fields[:4]] = values[fields[:4]].to_numpy() @ unmixing
    sample = labelled_samples(open_results(lab.out))["001_pre"]
    analysed = replace(sample.on(DYES), transforms={}).read()
    assert np.allclose(values.loc[sample.events(), DYES] / [1, gain, 1, 1], analysed, atol=0.01)

    lab.samples["file"] = [str(out / name) for name in lab.samples["file"]]
    lab.write()
    again = lab.run("cluster", tmp_path / "again")
    pd.testing.assert_frame_equal(again.events("001_pre"), results.events("001_pre"), atol=0.01)


def test_every_instruments_file_reads_back_with_its_values_times_and_keywords(data, tmp_path):
    expected = json.loads((data / "fcs" / "expected.json").read_bytes())["files"]
    paths = [*(data / "fcs" / "readers").iterdir(), *(data / "fcs" / "qc").glob("*.fcs")]
    for path in (each for each in paths if "truncated" not in each.name):
        file = open_events(path)
        copy, own = copied(file, tmp_path / "copy.fcs"), len(file.channels)
        values = np.concatenate(list(file.chunks()))
        assert np.array_equal(np.concatenate(list(copy.chunks()))[:, :own], values), path
        assert (copy.time_step, copy.limits[:own]) == (file.time_step, file.limits), path
        other = flowio.FlowData(copy.path)
        timeless = np.arange(own) != other.time_index
        assert np.allclose(other.as_array()[:, :own][:, timeless], values[:, timeless]), path
        for number in range(1, own + 1):
            decades, floor = map(float, copy.keywords[f"$P{number}E"].split(","))
            assert (decades == 0) == (floor == 0), path
        facts = expected[path.relative_to(data / "fcs").as_posix()]
        if medians := facts.get("stored_medians"):
            assert list(stored(copy.path).median()[:own]) == pytest.approx(medians, rel=1e-5), path
        kept = pd.Series(file.keywords)
        replaced = kept.index.str.fullmatch(rf"{LAYOUT}|\$P{own + 1}[A-Z]")
        assert kept[(kept != "") & ~replaced].to_dict().items() <= copy.keywords.items(), path


def test_a_log_channel_of_integers_among_floats_is_written_as_its_values(tmp_path):
    events = np.array([(1.5, 512), (-2, 0), (7, 1023)], [("float", "<f4"), ("log", "<u2")])
    text = (
        "/$DATATYPE/F/$BYTEORD/1,2,3,4/$PAR/2/$TOT/3/$P1N/A/$P1B/32/$P1R/1024/$P1E/0,0"
        "/$P2N/B/$P2B/16/$P2R/1024/$P2E/4,0/$P2G/2/$P2DATATYPE/I/"
    )
    offsets = b"%8d" * 6 % (58, 57 + len(text), 500, 499 + events.nbytes, 0, 0)
    path = tmp_path / "mixed.fcs"
    path.write_bytes((b"FCS3.2    " + offsets + text.encode()).ljust(500) + events.tobytes())
    copy = copied(open_events(path), tmp_path / "copy.fcs")
    expected = [[1.5, 100], [-2, 1], [7, 10 ** (4 * 1023 / 1024)]]
    assert np.allclose(cytotopics.read_events(copy.path)[["A", "B"]], expected)
    assert np.allclose(flowio.FlowData(copy.path).as_array()[:, :2], expected)
    assert copy.limits[1] == int(expected[2][1])
