import numpy as np
import pandas as pd
import pytest

from cytotopics.cells.compensation import pair_views
from cytotopics.report.figures import channel_pairs
from cytotopics.report.figures.as_figure import as_figure

CHANNELS = ["FITC-A", "PE-A", "APC-A", "BV421-A"]


def views(lab):
    lab.run("preprocess")
    return pd.read_parquet(lab.out / "details/channel_pairs.parquet")


@pytest.mark.parametrize("most", [3, 20])
def test_events_are_shown_compensated(lab, monkeypatch, most):
    monkeypatch.setattr(pair_views, "MOST_OF_ONE_MATRIX", most)
    axes = views(lab).set_index("marker")
    assert sorted(axes.index) == ["CD3", "CD38", "CD4", "CD8"]
    cd3, cd4 = (np.frombuffer(axes.at[name, "places"], np.uint8) / 255 for name in ("CD3", "CD4"))
    only_cd3 = (cd3 > 0.6) & (cd4 < 0.6)
    assert abs(np.median(cd4[only_cd3]) - axes.at["CD4", "zero"]) < 0.02


def test_many_matrices_are_pooled_and_the_odd_one_is_shown_alone(lab):
    for seed, file in enumerate(lab.samples["file"]):
        matrix = np.eye(4) + (0.2 if seed == 5 else 0.1 + seed / 1000) * np.eye(4, k=1)
        lab.tube(file, seed, spillover=",".join(["4", *CHANNELS, *map(str, matrix.ravel())]))
    shown = views(lab).drop_duplicates("view")
    assert shown["kind"].tolist() == ["all", "unusual", "unusual"]
    assert len(shown["samples"].iloc[0]) == 8
    assert list(shown["samples"].iloc[1]) == [lab.samples["sample"][5]]


def test_thirty_channels_show_every_pair_once_on_six_pages(rng):
    class Run(dict):
        has = dict.__contains__

    about = {"view": 0, "kind": "matrix", "samples": ["a"], "matrices": 1, "zero": 0.2}
    axes = pd.DataFrame([about | {"marker": f"CD{n}", "places": rng.bytes(50)} for n in range(30)])
    specs = list(channel_pairs.plan(Run(channel_pairs=axes)))
    frames = [as_figure(spec.draw()).axes[0].collections[-1].get_paths() for spec in specs]
    assert (len(specs), sum(map(len, frames))) == (6, 30 * 29 // 2)
    assert min(frame.get_extents().width for page in frames for frame in page) > 0.55  # inches
