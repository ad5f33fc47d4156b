"""The quick ways to count and measure peaks, against plain ones."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
from pytest import approx

from cytotopics.cells.staining.peaks import FOCUS, find_peaks, measure_levels
from cytotopics.cells.staining.signal import signal_scales
from cytotopics.cells.staining.step import _measure
from cytotopics.cells.staining.tube import Signals, Tube
from cytotopics.cells.transforms.scales import Arcsinh, Biexponential, Log, Logicle

TRANSFORMS = [Arcsinh(), Biexponential(), Logicle(), Log(floor=50), Arcsinh(), Logicle()]


def transformed(cells):
    columns = [x.apply(cells[marker]) for x, marker in zip(TRANSFORMS, cells, strict=True)]
    return np.array(columns, np.float32).T


def test_top_peaks_are_those_of_each_marker_by_itself(blood, rng):
    raw = blood(0)
    raw["CD69"] = rng.normal(0, 50, 2000) + (rng.random(2000) < 0.3) * 10 ** rng.uniform(1, 5, 2000)
    cells = transformed(raw)
    cells[::9, 0] = np.nan
    tails = _measure(SimpleNamespace(spaced=lambda most: cells, scales=lambda: TRANSFORMS), 2000)
    scales = signal_scales(TRANSFORMS, cells)
    for values, scale, top in zip(cells.T, scales, tails.peaks, strict=True):
        heights = scale.height(values)
        cut = find_peaks([heights], join_positives=False).cuts[-1]
        assert top == approx(np.median(values[heights > cut]))


def test_a_study_without_batches_is_summarised_as_its_stains_are_checked(blood, study_of):
    results = study_of([blood(0), blood(1, more={"B": 5})], until="preprocess")
    assert "summaries" not in results.run["stages"]["preprocess"]["files"]
    densities = pd.read_parquet(results.folder / "details" / "marker_densities.parquet")
    densities = densities.set_index(["sample", "marker"])
    for sample in ("s0", "s1"):
        row, values = densities.loc[sample, "CD19"], results.events(sample)["CD19"]
        counts = np.histogram(values, len(row["shares"]), (row["low"], row["high"]))[0]
        assert np.cumsum(row["shares"]) == approx(np.cumsum(counts) / len(values), abs=0.01)


def test_cells_are_placed_alike_with_heights_and_without(blood):
    cells = transformed(blood(0))
    scales, cuts = signal_scales(TRANSFORMS, cells), [1.2, 4.5]
    for columns in ([], range(6)):
        tube = Tube.of(cells, scales, columns)
        for column, scale in enumerate(scales):
            expected = np.searchsorted(cuts, scale.height(cells[:, column]))
            assert (tube.places(column, cuts) == expected).all()


def test_levels_are_those_of_each_population_by_itself(rng):
    codes = rng.choice([0, 2, 3, 5], 3000).astype(np.uint16)
    signals = rng.normal(0, 3, 3000) + codes * rng.lognormal(1, 1, 3000)
    levels, cells = measure_levels(Signals(np.arcsinh(signals)), codes, 6, negatives=2)
    assert list(cells) == list(np.bincount(codes))
    assert levels[0] == approx(np.log(np.abs(signals[codes == 0]).mean()))
    assert levels[1] == levels[4] == 0
    for code in (2, 3, 5):
        logs = np.log(signals[(codes == code) & (signals > 0)])
        level = logs.mean()
        for _ in range(2):
            level = np.average(logs, weights=np.exp(-0.5 * ((logs - level) / FOCUS) ** 2) + 1e-9)
        assert levels[code] == approx(level)
