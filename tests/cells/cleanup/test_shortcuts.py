"""The cleanup's fast routines against plain ones."""

import numpy as np
import pytest
from scipy import ndimage, stats

from cytotopics.cells.cleanup.islands import _flood
from cytotopics.cells.cleanup.peaks import WILD, _density
from cytotopics.cells.event_files import open_events
from cytotopics.cells.gating import gate_tables
from cytotopics.cells.gating.gate_tree import Gate, GateTree
from cytotopics.cells.gating.opencyto.density import binned, smooth
from cytotopics.cells.gating.shapes import Box, Ceiling
from cytotopics.cells.gating.views import GateView, view_gates
from cytotopics.cells.sample import Sample
from cytotopics.fcs.writer import write_fcs


@pytest.mark.parametrize("decimals", [0, 6])
def test_a_density_from_sorted_events_is_that_of_binned_ones(rng, decimals):
    values = np.r_[rng.normal(0, 1, 4000), rng.normal(9, 0.3, 50)].round(decimals)
    grid, height, bandwidth = _density(values, 0.1)
    clipped = values.clip(*np.quantile(values, [WILD, 1 - WILD]))
    assert height == pytest.approx(smooth(binned(clipped, grid), grid, bandwidth), abs=1e-9)


@pytest.mark.parametrize("every", [1, 4])
def test_smoothing_one_event_gives_the_normal_curve_and_its_slope(every):
    grid = np.linspace(-5, 5, 401)
    mass, at, curve = binned(np.zeros(1), grid), grid[::every], stats.norm(0, 0.5).pdf
    assert smooth(mass, grid, 0.5, 0, every) == pytest.approx(curve(at), abs=1e-9)
    assert smooth(mass, grid, 0.5, 1, every) == pytest.approx(-4 * at * curve(at), abs=1e-9)


def test_a_ceiling_holds_what_is_under_its_line(rng):
    x, y = rng.normal(size=(2, 5000)).astype(np.float32)
    ceiling = Ceiling(x=(-1, 0, 1), y=(-0.3, 0.9, 0.4))
    assert (ceiling.contains([x, y]) == (y < np.interp(x, ceiling.x, ceiling.y))).all()


@pytest.mark.parametrize("dims", [("x",), ("x", "y")])
def test_a_view_is_numpys_histogram(rng, dims):
    events = dict(zip("xy", rng.standard_t(2, (2, 5000)).astype(np.float32), strict=True))
    events["x"][:3] = np.nan, np.inf, -np.inf
    box = Box(low=(0,) * len(dims), high=(1,) * len(dims))
    (view,) = view_gates(
        GateTree(gates=(Gate(name="g", parent=None, dims=dims, shape=box),)), events
    )
    stored = GateView.model_validate_json(view.model_dump_json())
    plain = np.histogramdd([events[dim] for dim in dims], view.counts.shape, view.ranges)[0]
    assert 4900 < plain.sum() < 4997 and (stored.counts == plain).all()


@pytest.mark.parametrize("held", [0, 10_000])
def test_a_tube_gives_the_same_draw_whether_held_or_read_twice(rng, tmp_path, monkeypatch, held):
    monkeypatch.setattr(gate_tables, "HELD_VALUES", held)
    values, kept = rng.random((900, 2), np.float32), rng.random(900) < 0.7
    write_fcs(tmp_path / "a.fcs", values, ["x", "y"], ["x", "y"])
    sample = Sample("a", open_events(tmp_path / "a.fcs"), channels=("x", "y")).keeping(kept)
    draw, chunks = gate_tables.draw_and_chunks(sample, 100, 0, "gates")
    assert (draw == sample.draw(100, 0, "gates").to_numpy()).all()
    assert (np.concatenate(list(chunks)) == values[kept]).all()


def test_a_flood_covers_the_summits_own_land_unless_that_rises_higher(rng):
    height, verdicts = rng.random((9, 14)), set()
    parts, queue = ndimage.label(height >= 0.45)[0], np.empty(height.size, np.intp)
    for summit in map(tuple, np.argwhere(parts).tolist()):
        land, own = np.zeros(height.shape, bool), parts == parts[summit]
        verdicts.add(highest := _flood(height, *summit, 0.45, land, queue))
        assert highest == (height[own].max() == height[summit])
        assert not highest or (land == own).all()
    assert verdicts == {True, False}
