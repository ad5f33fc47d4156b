"""One tube, read in chunks, as the steps so far have left it."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cytotopics.cells.arrays import Cells, Flags, Indices
from cytotopics.cells.compensation.spillover import Spillover
from cytotopics.cells.scaler import Scaler
from cytotopics.cells.staining.warp import Warp
from cytotopics.cells.transforms.scales import Linear, Transform
from cytotopics.cells.types.tree import TypeTree
from cytotopics.fcs.event_file import EventFile
from cytotopics.frozen import pack_flags
from cytotopics.seeds import rng_for

Adjustment = Callable[["Sample", Cells], Cells]
READING_VERSION = 1  # raise it with any change to the values that `Sample.chunks` gives
_unpacked = lru_cache(maxsize=256)(zlib.decompress)


@dataclass(frozen=True)
class Sample:
    """All that a worker needs to read a sample. It holds no events.

    `renamed` has the file's own name for each channel that a frozen model needs. `adjustments` are
    what later steps do to the transformed values, each under its step's fingerprint.
    """

    name: str
    file: EventFile
    batch: str = ""
    digest: str = ""  # the fingerprint of the file's content
    channels: tuple[str, ...] = ()  # the columns of its chunks, as the panel names them
    renamed: Mapping[str, str] = field(default_factory=dict)
    spillover: Spillover | None = None
    transforms: Mapping[str, Transform] = field(default_factory=dict)
    adjustments: Mapping[str, Adjustment] = field(default_factory=dict)
    adjusted_by: tuple[str, ...] = ()  # channels that the adjustments must see
    kept: bytes | None = None  # which events are still cells, packed; None for all
    warp: Warp | None = None  # of `channels`, to the cohort's usual brightness
    tree: TypeTree | None = None  # the cohort's cell types, if it has any
    typed: bytes | None = None  # each event's code in `tree`, packed

    def on(self, channels: Iterable[str]) -> Self:
        return replace(self, channels=tuple(channels), warp=None)

    def scales(self) -> list[Transform]:
        """The transform of each of the `channels`."""
        return [self.transforms.get(channel, Linear()) for channel in self.channels]

    def aligned(self, cells: Cells) -> Cells:
        """A chunk as the clustering sees it. Marker levels are reported from the chunk itself."""
        return self.warp(cells) if self.warp else cells

    def key(self) -> tuple[Any, ...]:
        """All that its chunks depend on. A job given the sample is stored under this."""
        events = READING_VERSION, self.name, self.digest, self._bits()
        scales = [(c, self.renamed.get(c, c), self.transforms.get(c)) for c in self.channels]
        adjusted = [(step, self.batch) for step in self.adjustments]
        values = self.spillover, scales, adjusted, self.warp
        types = (self.tree, self.typed) if self.tree else ()
        return (*events, *(values if self.channels else ()), *types)

    def flags(self) -> Flags:
        """For each event of the file, whether it is kept."""
        return np.unpackbits(self._bits(), count=self.file.n_events).view(bool)

    def _bits(self) -> NDArray[np.uint8]:
        if self.kept is None:
            return np.packbits(np.ones(self.file.n_events, dtype=bool))
        return np.frombuffer(_unpacked(self.kept), np.uint8)

    def events(self) -> Indices:
        """Each cell's row in the file."""
        return np.flatnonzero(self.flags())

    def cell_types(self) -> NDArray[np.uint8]:
        """Each cell's code in `tree`. Without one, all are 0."""
        if self.typed is None:
            return np.zeros(self.n_cells, np.uint8)
        return np.frombuffer(zlib.decompress(self.typed), np.uint8)[self.flags()]

    def with_types(self, tree: TypeTree, codes: NDArray[np.integer]) -> Self:
        """With a code in `tree` for each of its cells."""
        of_events = np.zeros(self.file.n_events, np.uint8)
        of_events[self.flags()] = codes
        return replace(self, tree=tree, typed=zlib.compress(of_events.tobytes(), 1))

    @property
    def n_cells(self) -> int:
        return int(np.bitwise_count(self._bits()).sum())

    def keeping(self, which: NDArray[Any]) -> Self:
        """With only some of its cells, given by a flag for each or by their positions."""
        return replace(self, kept=pack_flags(self._only(which)))

    def _only(self, which: NDArray[Any] | slice) -> Flags:
        chosen, flags = np.zeros(self.n_cells, bool), np.zeros(self.file.n_events, bool)
        chosen[which] = True
        flags[self.flags()] = chosen
        return flags

    def drawn(self, most: int, seed: int, purpose: str) -> Indices:
        """The positions of a uniform draw of at most `most` of its cells, in order."""
        if (cells := self.n_cells) <= most:
            return np.arange(cells)
        return np.sort(rng_for(seed, purpose, self.name).choice(cells, most, False, shuffle=False))

    def thinned(self, most: int, seed: int, purpose: str) -> Self:
        """With only the `drawn` cells."""
        return self if self.n_cells <= most else self.keeping(self.drawn(most, seed, purpose))

    def chunks(self, which: NDArray[Any] | slice | None = None) -> Iterator[Cells]:
        """Its cells, or some, as (cells, `channels`): compensated, transformed and adjusted."""
        if extra := [c for c in self.adjusted_by if c not in self.channels]:
            wider = self.on([*self.channels, *extra]).chunks(which)
            yield from (np.ascontiguousarray(cells[:, : -len(extra)]) for cells in wider)
            return
        own = {channel: self.renamed.get(channel, channel) for channel in self.channels}
        transforms = {own[c]: self.transforms[c] for c in own if c in self.transforms}
        scaler = Scaler(self.file.channels, list(own.values()), self.spillover, transforms)
        flags = self.flags() if which is None else self._only(which)
        for cells in map(scaler, self.file.chunks(flags)):
            for adjust in self.adjustments.values():
                cells = adjust(self, cells)
            yield cells

    def values(self, which: NDArray[Any] | slice | None = None) -> Cells:
        return np.concatenate(list(self.chunks(which)))

    def read(self, which: NDArray[Any] | None = None) -> pd.DataFrame:
        return pd.DataFrame(self.values(which), columns=list(self.channels), copy=False)

    def draw(self, most: int, seed: int, purpose: str) -> pd.DataFrame:
        return self.read(self.drawn(most, seed, purpose))

    def spaced(self, most: int) -> Cells:
        """Evenly spaced cells, which depend on neither a seed nor the sample's name."""
        return self.values(slice(0, None, -(-self.n_cells // most) or 1))


Samples = Mapping[str, Sample]
