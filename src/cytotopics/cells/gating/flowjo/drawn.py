"""Gates drawn by hand in FlowJo, with the axes that they were drawn on."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from cytotopics.cells.arrays import Cells, Singles
from cytotopics.cells.compensation.spillover import Spillover
from cytotopics.cells.gating.gate_paths import GatePath, end_of_chain, find_population
from cytotopics.cells.gating.gate_tree import GateTree
from cytotopics.cells.panel.channels import channel_key
from cytotopics.cells.scaler import Scaler
from cytotopics.cells.transforms.scales import Transform
from cytotopics.errors import InputError, Problems, listing
from cytotopics.frozen import Frozen

# A gate's share of its parent may differ from FlowJo's by this much, beside chance, because
# quality control has removed events that FlowJo counted.
SHARE_TOLERANCE = 0.1


class AxisScale(Frozen):
    """How FlowJo lays out one parameter: `transform`, then `low` to `high` as 0 to 1."""

    transform: Transform
    low: float
    high: float

    def position(self, values: ArrayLike) -> Singles:
        """Where values, in FlowJo's units, fall on the axis."""
        return self.stretch(self.transform.apply(values))

    def stretch(self, transformed: NDArray[np.floating]) -> Singles:
        fraction = (transformed.astype(np.float64) - self.low) / (self.high - self.low)
        return np.clip(fraction, -1e6, 1e6).astype(np.float32)


class Axis(Frozen):
    """A FlowJo parameter: a channel of the file, compensated or not, times `gain`."""

    channel: str
    compensated: bool
    gain: float
    scale: AxisScale


class DrawnGates(Frozen):
    """One sample's part of a workspace.

    `matrix` is its matrix there, in the file's spelling of channels, and `spillover` the same for
    the file's chunks. `flowjo_shares` are each gate's share of its parent as FlowJo last counted
    it. None of the three is stored.
    """

    tree: GateTree  # on FlowJo's parameters, such as `Comp-PE-A`, each an axis from 0 to 1
    axes: dict[str, Axis]
    paths: dict[str, GatePath]  # each gate's place in the tree
    matrix: Spillover | None = Field(None, exclude=True)
    spillover: Spillover | None = Field(None, exclude=True)
    flowjo_shares: dict[str, float] = Field({}, exclude=True)

    def scaler(self, file_channels: Sequence[str]) -> "AxisScaler":
        """The function from a raw chunk of the file to the array that `tree` applies to."""
        axes = [self.axes[name] for name in self.tree.channels]
        return AxisScaler(file_channels, axes, self.spillover)

    def on(self, renamed: Mapping[str, str], spillover: Spillover | None) -> Self:
        """These gates for another file, each on the channel that carries its marker there."""
        own = {channel_key(channel): name for channel, name in renamed.items()}
        axes = {
            name: axis.model_copy(
                update={"channel": own.get(channel_key(axis.channel), axis.channel)}
            )
            for name, axis in self.axes.items()
        }
        return self.model_copy(update={"spillover": spillover, "axes": axes})

    def population(self, name: str | None) -> str:
        """The gate whose cells go on: the one named, or else the end of the only chain."""
        names = {path: gate for gate, path in self.paths.items()}
        return end_of_chain(list(names), names) if name is None else find_population(name, names)

    def disagreements(self, counts: Mapping[str, int], events: int) -> list[str]:
        """A warning if gates, applied to `events` events, keep other shares than in FlowJo."""
        odd = []
        for gate, parent in self.tree.parents.items():
            size = events if parent is None else counts[parent]
            if size and gate in self.flowjo_shares:
                share, expected = counts[gate] / size, self.flowjo_shares[gate]
                if abs(share - expected) > SHARE_TOLERANCE + 1 / np.sqrt(size):
                    odd.append(f"{gate}: {share:.0%} here, {expected:.0%} in FlowJo")
        if not odd:
            return []
        return [
            f"Gates keep other shares of their parents than the workspace records ({listing(odd)})."
            " Check that it was made from this file, and what quality control removed."
        ]


def common_gates(drawn: Mapping[str, DrawnGates]) -> DrawnGates | None:
    """The gates that all samples share, without anything that belongs to one of them."""
    stored = {gates.model_dump_json() for gates in drawn.values()}
    return DrawnGates.model_validate_json(stored.pop()) if len(stored) == 1 else None


def common_population(drawn: Mapping[str, DrawnGates], name: str | None, path: Path) -> str | None:
    """The gate whose cells go on, which must be the same in every sample."""
    problems, names = Problems(), {}
    for sample, gates in drawn.items():
        with problems.catch(f"{path}, sample '{sample}'"):
            names[gates.population(name)] = sample
    problems.raise_any()
    if len(names) > 1:
        raise InputError(
            f"{path}: the samples end in different gates ({listing(names)}). "
            "Name the one to use as [preprocess] population."
        )
    return next(iter(names), None)


class AxisScaler:
    """Puts chunks of one file on FlowJo's axes."""

    def __init__(
        self, file_channels: Sequence[str], axes: Sequence[Axis], spillover: Spillover | None
    ) -> None:
        self._axes = axes
        self._readers = []
        for compensated in {axis.compensated for axis in axes}:
            columns = [i for i, axis in enumerate(axes) if axis.compensated == compensated]
            channels = [axes[column].channel for column in columns]
            reader = Scaler(file_channels, channels, spillover if compensated else None, {})
            self._readers.append((columns, reader))
        transforms = {str(column): axis.scale.transform for column, axis in enumerate(axes)}
        self._transform = Scaler(list(transforms), list(transforms), None, transforms)

    def __call__(self, chunk: Cells) -> Singles:
        values = np.empty((len(chunk), len(self._axes)), dtype=np.float32)
        for columns, reader in self._readers:
            values[:, columns] = reader(chunk)
        values *= np.array([axis.gain for axis in self._axes], dtype=np.float32)
        transformed = self._transform(values).T
        return np.array(
            [a.scale.stretch(v) for a, v in zip(self._axes, transformed, strict=True)]
        ).T
