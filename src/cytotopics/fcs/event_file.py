"""What FCS files and event tables have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from cytotopics.errors import InputError

MAX_CHANNELS = 1000
GLANCE_EVENTS = 5000
START_VALUES = 1 << 19  # the part of a file that the checks look at
CHUNK_VALUES = 1 << 17  # half a MB of float32, which stays in cache from one step to the next

Finding = TypeVar("Finding")


@dataclass(frozen=True)
class EventFile(ABC):
    """A file of events, described but not loaded."""

    path: Path
    channels: tuple[str, ...]  # $PnN, made unique
    markers: tuple[str, ...]  # $PnS, or ""
    n_events: int
    keywords: dict[str, str]  # with upper-case keys
    limits: tuple[float, ...]  # each channel's highest value, scaled as events are, or infinity
    log_floors: tuple[float, ...]  # each log-amplified channel's lowest value; 0 for the others
    warnings: tuple[str, ...]  # on what was odd about the file
    findings: dict[Hashable, Any] = field(
        default_factory=dict, kw_only=True, compare=False, repr=False
    )

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"findings": {}}

    def once(self, question: Hashable, examine: Callable[[], Finding]) -> Finding:
        """What the checks find in its events, kept for all the samples that list this file."""
        if question not in self.findings:
            self.findings[question] = examine()
        return self.findings[question]

    @property
    def time_step(self) -> float | None:
        """Seconds per unit of the time channel, if the file says."""
        return None

    @property
    def gains(self) -> tuple[float, ...]:
        """What each channel was divided by ($PnG). FlowJo and R work on the undivided values."""
        return (1.0,) * len(self.channels)

    @property
    def surely_finite(self) -> bool:
        """Whether it is known, without reading the events, that none is NaN or infinite."""
        return False

    def chunks(self, keep: NDArray[np.bool_] | None = None) -> Iterator[NDArray[np.float32]]:
        """Like `exact_chunks`, with the channel's median for any value that is not finite.

        So such a value cannot spread to other channels. Where it is in a channel in use, the
        step `DropNonFinite` takes the event out of `keep`.
        """
        return map(self._filled, self.exact_chunks(keep))

    def _filled(self, chunk: NDArray[np.float32]) -> NDArray[np.float32]:
        if not (self.surely_finite or all_finite(chunk)):
            for column in np.flatnonzero(~np.isfinite(chunk).all(axis=0)):
                values, finite = chunk[:, column], np.isfinite(chunk[:, column])
                values[~finite] = np.median(values[finite]) if finite.any() else 0
        return chunk

    def exact_chunks(self, keep: NDArray[np.bool_] | None = None) -> Iterator[NDArray[np.float32]]:
        """Yield the events in file order, as fresh arrays of shape (events, channels).

        Values are scaled as the FCS standard says, not compensated and not transformed. `keep`
        has one flag for each event. If there is no event to give, one empty chunk comes.
        """
        if keep is not None and len(keep) != self.n_events:
            raise ValueError(f"{len(keep)} flags for the {self.n_events} events of {self.path}")
        if blocks := [block for block in self._blocks() if keep is None or keep[block].any()]:
            yield from self._read(blocks, keep)
        else:
            yield np.empty((0, len(self.channels)), dtype=np.float32)

    def glance(self) -> NDArray[np.float32]:
        """A few thousand events from the start of the file, enough to see what scale it is on."""
        start = self.first(self.n_events)
        return self._filled(start)[:: max(1, len(start) // GLANCE_EVENTS)]

    def first(self, events: int) -> NDArray[np.float32]:
        """So many events from the start, as stored, but no more than `START_VALUES`."""
        if not (events := min(events, self.n_events, START_VALUES // len(self.channels))):
            return next(self.exact_chunks(np.zeros(self.n_events, bool)))
        return next(self._read([slice(0, events)], None))

    def _blocks(self) -> list[slice]:
        step = CHUNK_VALUES // len(self.channels)
        return [slice(at, min(at + step, self.n_events)) for at in range(0, self.n_events, step)]

    @abstractmethod
    def _read(
        self, blocks: list[slice], keep: NDArray[np.bool_] | None
    ) -> Iterator[NDArray[np.float32]]:
        """The kept events of these blocks, in chunks."""


def all_finite(values: NDArray[np.float32]) -> bool:
    """A sum of squares answers several times sooner, unless it overflows."""
    with np.errstate(all="ignore"):
        return bool(np.isfinite(np.vdot(values, values)) or np.isfinite(values).all())


def check_channel_count(count: int) -> None:
    if not 0 < count <= MAX_CHANNELS:
        raise InputError(
            f"it has {count:,} channels; between 1 and {MAX_CHANNELS:,} can be read. "
            "Export it again with the channels that you need."
        )
