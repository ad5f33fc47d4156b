"""The frozen rule that gives every cell a cluster."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from cytotopics.cells.arrays import Cells, Indices, Singles
from cytotopics.cells.types.tree import TypeTree
from cytotopics.compiled import kernel
from cytotopics.frozen import Float32, Frozen, Int64

BLOCK = 1024  # cells at a time, so that every layer's values stay in the processor's cache


class Layer(Frozen):
    """Maps values (cells, inputs) to `values @ weights + bias`."""

    weights: Float32
    bias: Float32


class Labeller(Frozen):
    """Standardises a cell, passes it through `layers`, and takes the highest output's cluster.

    Negative values are set to zero between layers. A single layer finds the nearest centre.
    Given `lineages`, `output_clusters` is one such list for each of them, end to end.
    """

    markers: tuple[str, ...]  # the columns that `label` expects, in order
    centre: Float32  # by marker, on the transformed scale
    scale: Float32
    layers: tuple[Layer, ...]
    output_clusters: Int64  # the cluster, from 0, of each output of the last layer
    lineages: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        width = len(self.markers)
        fits = self.centre.shape == self.scale.shape == (width,)
        for layer in self.layers:
            fits &= layer.bias.ndim == 1 and layer.weights.shape == (width, layer.bias.size)
            width = layer.bias.size
        fits &= self.output_clusters.shape == (width * (len(self.lineages) or 1),)
        if not (fits and self.layers and width):
            raise ValueError("the labeller's arrays do not fit together")
        clusters = np.unique(self.output_clusters)
        if not np.array_equal(clusters, np.arange(len(clusters))):
            raise ValueError("the labeller's clusters are not numbered from 0 without gaps")
        numbers = [self.centre, *(array for layer in self.layers for array in dict(layer).values())]
        if not (all(np.isfinite(array).all() for array in numbers) and (self.scale > 0).all()):
            raise ValueError("the labeller holds numbers that cannot be used")
        return self

    @property
    def n_clusters(self) -> int:
        return int(self.output_clusters.max()) + 1

    def standardise(self, cells: Cells) -> Singles:
        """Cells (cells, markers) on the scale where clusters were found."""
        return (cells - self.centre) / self.scale

    def lineages_of(self, tree: TypeTree | None, types: NDArray[np.integer]) -> Indices:
        """Where each cell's lineage is in `lineages`, given the code of its type."""
        if not (tree and self.lineages):
            return np.zeros(len(types), np.intp)
        return np.array([self.lineages.index(each.lineage) for each in tree.types])[types]

    def lineage(self, cluster: int) -> str:
        """The one lineage that a cluster can hold."""
        return self.lineages[np.argmax(self.output_clusters == cluster) // self._outputs]

    @property
    def _outputs(self) -> int:
        return len(self.layers[-1].bias)

    def label(self, cells: Cells, lineages: Indices | None = None) -> NDArray[np.uint16]:
        """The cluster, from 0, of each of `cells` (cells, markers) on the transformed scale."""
        if self.lineages and lineages is None:
            raise ValueError("This labeller needs each cell's lineage.")
        if cells.shape[1] != len(self.markers):
            raise ValueError(f"Expected {len(self.markers)} markers, not {cells.shape[1]}.")
        cells = np.ascontiguousarray(cells, np.float32)
        outputs = np.empty(len(cells), np.int32)
        # Blocks are always full, so a cell meets the same arithmetic however its file is chunked.
        widths = [len(self.markers), *(len(layer.bias) for layer in self.layers)]
        values = [np.zeros((width, BLOCK), np.float32) for width in widths]
        weights = [np.ascontiguousarray(layer.weights.T) for layer in self.layers]
        for start in range(0, len(cells), BLOCK):
            _standardise(cells[start : start + BLOCK], self.centre, self.scale, values[0])
            for depth in range(len(weights)):
                if depth:
                    _rectify(values[depth], self.layers[depth - 1].bias)
                np.matmul(weights[depth], values[depth], out=values[depth + 1])
            _highest(values[-1], self.layers[-1].bias, outputs[start : start + BLOCK])
        if lineages is not None:
            outputs += lineages * self._outputs
        return self.output_clusters.astype(np.uint16)[outputs]

    def reordered(self, order: Sequence[int] | NDArray[np.integer]) -> Self:
        """The same rule with new numbers: cluster `order[i]` becomes cluster `i`."""
        if sorted(order) != list(range(self.n_clusters)):
            raise ValueError("The order must hold each cluster once.")
        return self.model_copy(update={"output_clusters": np.argsort(order)[self.output_clusters]})


def nearest_centre_layer(centres: Singles) -> Layer:
    """The layer whose highest output is a cell's nearest centre."""
    return Layer(weights=centres.T, bias=-np.square(centres).sum(axis=1) / 2)


@kernel()
def _standardise(
    cells: Cells,
    centre: Singles,
    scale: Singles,
    out: Singles,
) -> None:
    for marker in range(cells.shape[1]):
        middle, factor = centre[marker], np.float32(1) / scale[marker]
        for cell in range(cells.shape[0]):
            out[marker, cell] = (cells[cell, marker] - middle) * factor


@kernel(fastmath=True)
def _rectify(values: Singles, bias: Singles) -> None:
    for unit in range(values.shape[0]):
        shift = bias[unit]
        for cell in range(values.shape[1]):
            values[unit, cell] = max(values[unit, cell] + shift, np.float32(0))


@kernel()
def _highest(values: Singles, bias: Singles, out: NDArray[np.int32]) -> None:
    best = np.empty(len(out), np.float32)
    for cell in range(len(out)):
        best[cell] = -np.inf
        out[cell] = 0
    for unit in range(values.shape[0]):
        shift = bias[unit]
        for cell in range(len(out)):
            score = values[unit, cell] + shift
            higher = score > best[cell]
            out[cell] = np.int32(unit) if higher else out[cell]
            best[cell] = score if higher else best[cell]
