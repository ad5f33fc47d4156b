"""Stored views, read back in the instrument's units."""

import numpy as np
import pandas as pd
import pytest

import cytotopics
from cytotopics.cells.event_files import open_events
from cytotopics.cells.gating.outliers import ODD_CUT
from cytotopics.cells.transforms.scales import Arcsinh, Linear
from cytotopics.report.gate_axes import Units
from cytotopics.report.gate_plots import GatePlot, PlotAxis, _plot, gate_plots
from cytotopics.report.run_data import RunData
from cytotopics.report.tube_flags import tube_flags
from cytotopics.store.folder import open_results


def preprocessed(folder, files, **settings):
    table = pd.DataFrame({"sample": [file.stem for file in files], "file": files})
    study = cytotopics.Study(samples={"table": table}, preprocess={"qc": False, **settings})
    cytotopics.run(study, folder / "out", until="preprocess", workers=1, quiet=True)
    return RunData(open_results(folder / "out"))


def column(path, name):
    file = open_events(path)
    at = (file.channels if name in file.channels else file.markers).index(name)
    return np.concatenate(list(file.chunks()))[:, at]


def plot_of(counts, shape=(-np.inf, np.inf), inside=True):
    axes = tuple(PlotAxis(Units(name, Linear()), 0, 100) for name in "xy"[: counts.ndim])
    ranges = np.array([(0, 100)] * counts.ndim)
    return GatePlot(axes, ranges, counts, np.reshape(shape, (-1, counts.ndim)), inside)


@pytest.mark.parametrize(
    ("shape", "inside", "words"),
    [
        ((20, np.inf), True, "x ≥ 20"),
        ((20, np.inf), False, "x < 20"),
        ((-1e30, 20), False, "x ≥ 20"),
        ((20, 60), False, "all but x from 20 to 60"),
        ((-np.inf, np.inf), True, "everything"),
        ([(20, -1000), (20, 30), (1100, 30), (1100, -1000)], True, "x ≥ 20 and y < 30"),
        (
            [(-1000, -1000), (-1000, 10), (50, 25), (1100, 25), (1100, -1000)],
            True,
            "y < 10, rising to 25",
        ),
        ([(10, 10), (10, 30), (40, 10)], False, "what is outside the outline"),
    ],
)
def test_a_gate_says_what_it_keeps(shape, inside, words):
    assert plot_of(np.ones([8] * np.ndim(shape)), shape, inside).keeps() == words


def test_a_pile_is_told_and_flattens_nothing():
    hill = np.rint(100 * np.exp(-(((np.arange(64) - 30) / 8) ** 2))).astype(int)
    assert plot_of(hill).piles == []
    piled = hill.copy()
    piled[[2, 61]] = 6 * hill.sum(), 3 * hill.sum()
    assert plot_of(piled).piles == ["60% pile up at the low end", "30% pile up at the high end"]
    assert plot_of(piled).heights()[3:61] == pytest.approx(hill[3:61] / 100)
    both = plot_of(np.outer(hill, piled), np.zeros((4, 2)))
    assert both.piles[0] == "60% pile up at the low end of y"
    assert both.heights()[30, 30] == both.heights(2)[15, 15] == 1


def test_a_dye_for_the_living_is_drawn_the_right_way_round():
    """The cleanup gates it on a negated axis."""
    scale = Arcsinh(cofactor=100)
    view = {"ranges": np.array([-6.0, 1]), "counts": np.arange(128), "inside": True}
    view["shape"] = np.array([-np.inf, -scale.apply(500)])
    plot = _plot(view, (Units("calcein", scale, factor=-1),))
    assert (plot.keeps(), plot.ranges.tolist(), plot.counts[0]) == ("calcein ≥ 500", [[-1, 6]], 127)


def test_a_log_amplified_cohort_has_its_cuts_and_floor_as_measured(data, tmp_path):
    files = sorted((data / "fcs/cohort_itn").glob("*.fcs"))
    (tmp_path / "gates.csv").write_text(
        "alias,pop,parent,dims,gating_method\nT,+,root,CD3,mindensity\nCD4,+,T,CD4,mindensity\n"
    )
    run = preprocessed(tmp_path, files, gating=tmp_path / "gates.csv")
    plots, counts = gate_plots(run), run["gates"].set_index(["sample", "gate"])["count"]
    for file in files:
        plot, cd3 = plots[file.stem, "T"], column(file, "CD3")
        assert (cd3 >= plot.sides[0][0]).sum() == pytest.approx(counts[file.stem, "T"], abs=2)
        (pile,) = plot.piles
        assert float(pile.split("%")[0]) == pytest.approx(100 * (cd3 <= 1).mean(), abs=1)
    # gates.csv words an odd cut on the template's scale, and the page in the instrument's units.
    odd = (run["gates"][["sample", "gate"]] == ["sample02", "CD4"]).all(axis=1)
    run["gates"]["outlier"] = np.where(odd, ODD_CUT.format(0.26, 2.9), "")
    flags = tube_flags(run)
    cut = plots["sample02", "CD4"].keeps().split()[-1]
    assert f"Its cut is at {cut}, against" in flags["sample02"][0].reason
    assert [flag[:2] for flag in flags["sample11"]] == [("gates", "CD4")]


def test_the_cleanup_is_in_the_files_units(data, tmp_path):
    files = sorted((data / "fcs/cohort_dose").glob("*.fcs"))[:2]
    run = preprocessed(tmp_path, files)
    plots, name = gate_plots(run), files[0].stem
    (cut, _), _ = plots[name, "cells"].sides
    assert (column(files[0], "FSC-A") >= cut).sum() == pytest.approx(
        run["gates"]["count"][0], abs=2
    )
    across, up = plots[name, "singlets"].axes
    assert (across.units.name, up.units.name) == ("SSC-A", "FSC-A / FSC-H")
    top = across.value(plots[name, "singlets"].ranges[0, 1])
    assert top == pytest.approx(column(files[0], "SSC-A").max(), rel=0.25)


def test_a_workspaces_rectangle_has_the_sides_that_flowjo_stored(data, tmp_path):
    folder = data / "fcs/gating"
    run = preprocessed(
        tmp_path, [folder / "omip021_donor1.fcs"], gating=folder / "omip021.wsp", population="CD4+"
    )
    sides = gate_plots(run)["omip021_donor1", "CD4+"].sides
    assert np.ravel(sides) == pytest.approx([602.13, 23956.7, 1223.68, 18095.4], rel=1e-4)
