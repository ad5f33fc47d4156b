import numpy as np
import pytest

from cytotopics.cells.qc.medians import Bins

DRAWS = {
    "noise about zero": lambda rng, n: rng.normal(0, 80, n),
    "every size": lambda rng, n: rng.choice([-1, 1], n) * 10.0 ** rng.uniform(-44, 38, n),
    "ion counts": lambda rng, n: rng.poisson(0.7, n),
    "zeros of both signs": lambda rng, n: rng.choice([-1.0, -0.0, 0.0, 1.0], n),
    "neighbouring floats": lambda rng, n: 1 + rng.integers(3, size=n) * 2.0**-23,
    "constant": lambda rng, n: np.full(n, -3.5),
}


@pytest.mark.parametrize("size", [1, 2, 3, 10, 499, 500])
@pytest.mark.parametrize("kind", DRAWS)
def test_medians_and_extremes_are_exactly_numpys(kind, size):
    rng = np.random.default_rng(size)
    for n in [size, *rng.integers(1, 12 * size, 8)]:
        values = DRAWS[kind](rng, n).astype(np.float32)
        bins = Bins.of(values, size)
        expected = [np.median(values[at : at + size].astype(float)) for at in range(0, n, size)]
        assert bins.medians.tolist() == expected
        assert (bins.least, bins.most) == (values.min(), values.max())


@pytest.mark.parametrize("odd", [np.nan, -np.nan, np.inf, -np.inf])
def test_an_extreme_shows_any_value_that_is_not_finite(odd):
    values = np.arange(1000, dtype=np.float32)
    values[617] = odd
    assert not np.isfinite(Bins.of(values, 100)[1:]).all()
