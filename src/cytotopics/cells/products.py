"""Cells times a small matrix, in the widest vectors that the processor has.

Unlike BLAS, it picks its columns as it goes, and a cell meets the same arithmetic in any chunk.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import ArrayLike, NDArray

from cytotopics.cells.arrays import Cells, Singles
from cytotopics.compiled import kernel

BLOCK = 768  # cells at a time, so that their values stay in the processor's cache
# A tile of so many cells and outputs fills the processor's registers. It changes no result.
_CELLS, _OUTPUTS = 6, 32 if binding.get_host_cpu_features().get("avx512f") else 16


class Product:
    """Gives `max(cells[:, columns] @ weights + bias, least)` for up to `BLOCK` cells.

    It is padded with zeros to the `width`, and holds until the next call.
    """

    def __init__(
        self,
        weights: NDArray[np.floating],
        bias: ArrayLike = 0,
        columns: ArrayLike | None = None,
        least: float = -np.inf,
    ) -> None:
        inputs, outputs = weights.shape
        self.width = -(-outputs // _OUTPUTS) * _OUTPUTS
        self._columns = np.array(range(inputs) if columns is None else columns, np.intp)
        self._needs, self._least = int(self._columns.max(initial=-1)) + 1, np.float32(least)
        self._weights, self._out = _aligned(inputs + 1, self.width), _aligned(BLOCK, self.width)
        self._weights[:, outputs:] = 0
        self._weights[:-1, :outputs], self._weights[-1, :outputs] = weights, bias

    def __call__(self, cells: Cells) -> Singles:
        if len(cells) > BLOCK or cells.shape[1] < self._needs:
            raise ValueError(f"Cells of the shape {cells.shape} do not fit the matrix.")
        cells = np.ascontiguousarray(cells, np.float32)
        _multiply(cells, self._columns, self._weights, self._least, self._out)
        return self._out[: len(cells)]


def _aligned(rows: int, width: int) -> Singles:
    """An empty array whose rows start where the processor's cache lines do."""
    room = np.empty(rows * width + 16, np.float32)
    return room[-room.ctypes.data % 64 // 4 :][: rows * width].reshape(rows, width)


@intrinsic
def _tile(
    _: Any, cells: Any, columns: Any, weights: Any, least: Any, out: Any, row: Any, start: Any
) -> Any:
    """Fill the tile of `out` at `row` and `start`. The last cell stands in for any beyond it."""
    vector = ir.VectorType(ir.FloatType(), _OUTPUTS)

    def write(context: Any, code: Any, signature: Any, given: Any) -> None:
        def array(which: int) -> Any:
            return context.make_array(signature.args[which])(context, code, given[which])

        def place(which: int, *at: Any) -> Any:
            return cgutils.get_item_pointer(context, code, signature.args[which], array(which), at)

        def lanes(which: int, row: Any) -> Any:
            return code.bitcast(place(which, row, given[6]), vector.as_pointer())

        def repeated(value: Any) -> Any:
            first = code.insert_element(vector(None), value, ir.IntType(32)(0))
            return code.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), _OUTPUTS)(None))

        kind, name = ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{_OUTPUTS}f32"
        fused, number = cgutils.get_or_insert_function(code.module, kind, name), given[5].type
        last, inputs = code.sub(code.extract_value(array(0).shape, 0), number(1)), array(1).nitems
        rows = [code.add(given[5], number(ahead)) for ahead in range(_CELLS)]
        rows = [code.select(code.icmp_signed("<", each, last), each, last) for each in rows]
        bias = code.load(lanes(2, inputs), align=4)
        sums = [cgutils.alloca_once_value(code, bias) for _ in rows]
        with cgutils.for_range(code, inputs) as loop:
            column = code.load(place(1, loop.index))
            factors = code.load(lanes(2, loop.index), align=4)
            for each, total in zip(rows, sums, strict=True):
                value = repeated(code.load(place(0, each, column)))
                code.store(code.call(fused, [value, factors, code.load(total)]), total)
        floor = repeated(given[3])
        for each, total in zip(rows, map(code.load, sums), strict=True):
            raised = code.select(code.fcmp_ordered("<", total, floor), floor, total)
            code.store(raised, lanes(4, each), align=4)

    return types.void(cells, columns, weights, least, out, row, start), write


@kernel()
def _multiply(
    cells: Cells, columns: NDArray[np.intp], weights: Singles, least: np.float32, out: Singles
) -> None:
    for row in range(0, cells.shape[0], _CELLS):
        for start in range(0, weights.shape[1], _OUTPUTS):
            _tile(cells, columns, weights, least, out, row, start)  # type: ignore[call-arg]
