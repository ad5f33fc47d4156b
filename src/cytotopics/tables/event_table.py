"""Events exported as a table: one row per event, one column per channel."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cytotopics.errors import InputError, listing, located
from cytotopics.fcs.event_file import EventFile, check_channel_count
from cytotopics.tables.event_values import read_numbers
from cytotopics.tables.spill import SpilledArray
from cytotopics.tables.values import split_label


@dataclass(frozen=True)
class EventTable(EventFile):
    """A table that is parsed once in each process. `parsed` has its values by process ID."""

    parsed: dict[int, SpilledArray] = field(kw_only=True, compare=False, repr=False)
    all_finite: bool = field(kw_only=True)

    @property
    def surely_finite(self) -> bool:
        return self.all_finite

    def __getstate__(self) -> dict[str, object]:
        return super().__getstate__() | {"parsed": {}}

    def _read(
        self, blocks: list[slice], keep: NDArray[np.bool_] | None
    ) -> Iterator[NDArray[np.float32]]:
        if os.getpid() not in self.parsed:
            table = open_event_table(self.path)
            if (table.n_events, table.channels) != (self.n_events, self.channels):
                raise InputError(f"{self.path}: the file changed while in use. Run again.")
            self.parsed.update(table.parsed)
        for block in blocks:
            values = self.parsed[os.getpid()].rows(block)
            yield values if keep is None else values[keep[block]]


def open_event_table(path: Path) -> EventTable:
    """Describe a table whose headers are channel names, or FlowJo's `channel :: marker`."""
    frame = read_numbers(path)
    with located(path):
        check_channel_count(frame.shape[1])
        channels, markers = zip(*map(split_label, frame.columns), strict=True)
        if repeated := {channel for channel in channels if channels.count(channel) > 1}:
            raise InputError(f"several columns are called {listing(sorted(repeated))}. Keep one.")
        values = SpilledArray(frame.to_numpy())
    return EventTable(
        path=path,
        channels=channels,
        markers=markers,
        n_events=len(frame),
        keywords={},
        limits=(math.inf,) * len(channels),
        log_floors=(0.0,) * len(channels),
        warnings=(),
        parsed={os.getpid(): values},
        all_finite=bool(np.isfinite(frame.to_numpy()).all()),
    )
