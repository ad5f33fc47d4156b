"""The frozen rule that gives every cell a cluster."""

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from cytotopics.cells.arrays import Cells, Indices, Singles
from cytotopics.cells.products import BLOCK, Product
from cytotopics.cells.types.tree import TypeTree
from cytotopics.compiled import kernel
from cytotopics.frozen import Float32, Frozen, Int64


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
        return self.labelling()(cells, lineages)

    def labelling(self) -> Callable[[Cells, Indices | None], NDArray[np.uint16]]:
        """`label`, made ready for many chunks on one thread."""
        layers = [Product(each.weights, each.bias, least=0) for each in self.layers[:-1]]
        layers.append(Product(self.layers[-1].weights, self.layers[-1].bias))
        centre, factor = (np.tile(each, BLOCK) for each in (self.centre, 1 / self.scale))
        values, width = np.empty((BLOCK, len(self.markers)), np.float32), self._outputs

        def label(cells: Cells, lineages: Indices | None) -> NDArray[np.uint16]:
            if self.lineages and lineages is None:
                raise ValueError("This labeller needs each cell's lineage.")
            if cells.shape[1] != len(self.markers):
                raise ValueError(f"Expected {len(self.markers)} markers, not {cells.shape[1]}.")
            cells, outputs = np.ascontiguousarray(cells, np.float32), np.empty(len(cells), np.intp)
            for start in range(0, len(cells), BLOCK):
                block = cells[start : start + BLOCK]
                _standardise(block.ravel(), centre, factor, values.ravel())
                block = values[: len(block)]
                for layer in layers:
                    block = layer(block)
                _highest(block, width, outputs[start : start + BLOCK])
            if lineages is not None:
                outputs += lineages * width
            return self.output_clusters.astype(np.uint16).take(outputs)

        return label

    def reordered(self, order: Sequence[int] | NDArray[np.integer]) -> Self:
        """The same rule with new numbers: cluster `order[i]` becomes cluster `i`."""
        if sorted(order) != list(range(self.n_clusters)):
            raise ValueError("The order must hold each cluster once.")
        return self.model_copy(update={"output_clusters": np.argsort(order)[self.output_clusters]})


def nearest_centre_layer(centres: Singles) -> Layer:
    """The layer whose highest output is a cell's nearest centre."""
    return Layer(weights=centres.T, bias=-np.square(centres).sum(axis=1) / 2)


@kernel()
def _standardise(values: Singles, centre: Singles, factor: Singles, out: Singles) -> None:
    for i in range(len(values)):
        out[i] = (values[i] - centre[i]) * factor[i]


@kernel()
def _highest(scores: Singles, columns: int, out: Indices) -> None:
    """A score's bits, ordered as the score is, carry its column in one number with no branch."""
    for cell in range(len(out)):
        best = np.int64(-(1 << 62) * 2)
        for column in range(columns):
            bits = np.int64(np.float32(scores[cell, column]).view(np.int32))
            key = ((bits ^ (bits >> 31 & 0x7FFFFFFF)) << 32) - column
            best = key if key > best else best
        out[cell] = -best & 0xFFFFFFFF
