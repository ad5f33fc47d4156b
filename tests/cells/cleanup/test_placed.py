import numpy as np

from cytotopics.cells.cleanup.axes import Axis
from cytotopics.cells.cleanup.placed import Placed, typical
from cytotopics.cells.gating.shapes import Box


def test_of_the_two_middle_tubes_the_lower_is_typical_whatever_the_rounding_or_order():
    rng = np.random.default_rng(0)
    for _ in range(200):
        levels = rng.uniform(5, 5.2, 2 * rng.integers(1, 6))
        found = [Placed(shape=Box.above(0), good=each) for each in levels]
        assert typical(found).good == np.sort(levels)[len(levels) // 2 - 1]


def test_the_compressed_axis_is_an_arcsinh():
    sizes = np.r_[0, np.geomspace(1e-12, 1e18, 5000)].astype(np.float32)
    values = np.r_[sizes, -sizes]
    found = Axis(name="x", channel="x", scale="arcsinh").of({"x": values})
    np.testing.assert_allclose(found, np.arcsinh(values.astype(float)), rtol=1e-6, atol=1e-6)
