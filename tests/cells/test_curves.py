import numpy as np
import pytest
from scipy import signal

from cytotopics.cells.curves import prominences, quantile, summits


@pytest.mark.parametrize("levels", [1, 2, 5, 10_000])
def test_summits_and_prominences_are_scipys_with_ties_and_plateaus(levels):
    rng = np.random.default_rng(levels)
    for points in [1, 2, 3, *rng.integers(4, 80, 100)]:
        height = rng.integers(levels, size=points) / levels
        tops, shape = signal.find_peaks(height, prominence=0)
        assert summits(height).tolist() == tops.tolist()
        assert prominences(height, tops).tolist() == shape["prominences"].tolist()
        clear = signal.find_peaks(height, prominence=0.4)[0]
        assert summits(height, prominence=0.4).tolist() == clear.tolist()


@pytest.mark.parametrize("size", [1, 2, 7, 1000])
def test_a_quantile_is_numpys(size):
    ordered = np.sort(np.random.default_rng(size).normal(size=size))
    levels = [0, 0.0005, 0.25, 0.5, 0.9995, 1]
    assert [quantile(ordered, q) for q in levels] == pytest.approx(np.quantile(ordered, levels))
