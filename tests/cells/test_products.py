"""Our own matrix product, against NumPy's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cytotopics.cells.products import BLOCK, Product


@given(st.sampled_from([0, 1, 5, 6, 7, 100, BLOCK]), st.integers(0, 40), st.integers(1, 140))
def test_it_agrees_with_numpy_and_a_cell_with_itself_alone(rows, inputs, outputs):
    rng = np.random.default_rng([rows, inputs, outputs])
    cells, columns = rng.normal(size=(rows, 50)).astype("f4"), rng.permutation(50)[:inputs]
    weights, bias = rng.normal(size=(inputs, outputs)), rng.normal(size=outputs)
    product = Product(weights, bias, columns, least=-1)
    found, expected = product(cells).copy(), np.maximum(cells[:, columns] @ weights + bias, -1)
    np.testing.assert_allclose(found[:, :outputs], expected, atol=1e-4)
    assert not found[:, outputs:].any()
    np.testing.assert_array_equal(product(cells[-1:]), found[-1:])


@pytest.mark.parametrize("shape", [(BLOCK + 1, 3), (5, 2)])
def test_cells_that_do_not_fit_are_refused(shape):
    with pytest.raises(ValueError, match="do not fit"):
        Product(np.eye(3))(np.zeros(shape))
