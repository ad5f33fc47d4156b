import numpy as np
import pytest
from scipy import signal

from cytotopics.cells.curves import extremes, prominences, quantile, quantiles, summits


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


@pytest.mark.parametrize("decimals", [0, 6])
@pytest.mark.parametrize("size", [1, 2, 300, 4096, 30_001])
def test_quantiles_from_a_part_of_the_values_are_numpys(rng, size, decimals):
    values = rng.normal(size=size).round(decimals)
    for arranged in (values, np.sort(values)):
        for levels in [(0,), (0.5,), (1,), (0.1, 0.02), (0.9, 1), (0.25, 0.75)]:
            assert quantiles(arranged, *levels) == pytest.approx(np.quantile(values, levels))
        for share in (0, 0.0005, 0.001, 0.2):
            assert extremes(arranged, share) == pytest.approx(
                np.quantile(values, [share, 1 - share])
            )
