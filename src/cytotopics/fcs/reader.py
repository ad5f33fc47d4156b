"""FCS 2.0 to 3.2 and LMD files."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from cytotopics.errors import InputError, listing, located
from cytotopics.fcs.data import ChannelStorage, byte_order, decoder, storage_of, stored_columns
from cytotopics.fcs.event_file import EventFile, check_channel_count
from cytotopics.fcs.keywords import locate_events, read_header, whole_number

MAX_NAME_LENGTH = 500


@dataclass(frozen=True)
class FcsFile(EventFile):
    """The first data set of an FCS file."""

    storage: tuple[ChannelStorage, ...]
    order: str
    data_start: int

    @property
    def time_step(self) -> float | None:
        try:
            step = float(self.keywords.get("$TIMESTEP", "").replace(",", "."))
        except ValueError:
            step = 0
        if 0 < step < 1e6:
            return step
        return 1 / 1024 if self.path.suffix.lower() == ".lmd" else None

    @property
    def gains(self) -> tuple[float, ...]:
        return tuple(1.0 if channel.decades else channel.gain for channel in self.storage)

    @property
    def surely_finite(self) -> bool:
        return all(channel.datatype == "I" for channel in self.storage)

    @property
    def stored_type(self) -> str:
        """One NumPy type that holds every channel's stored values exactly."""
        datatypes = {channel.datatype for channel in self.storage}
        if datatypes == {"I"}:
            widest = max(channel.size for channel in self.storage)
            return f"<u{next(size for size in (2, 4, 8) if size >= widest)}"
        return "<f4" if datatypes == {"F"} else "<f8"

    def stored_chunks(self) -> Iterator[NDArray[np.generic]]:
        """All events as stored, before $PnE and $PnG are applied."""
        for raw in self._bytes(self._blocks(), None):
            columns = stored_columns(raw, self.storage, self.order)
            yield np.stack(list(columns), axis=1, dtype=self.stored_type)

    def _read(
        self, blocks: list[slice], keep: NDArray[np.bool_] | None
    ) -> Iterator[NDArray[np.float32]]:
        return map(decoder(self.storage, self.order), self._bytes(blocks, keep))

    def _bytes(
        self, blocks: list[slice], keep: NDArray[np.bool_] | None
    ) -> Iterator[NDArray[np.uint8]]:
        """Where few events are kept, those of several blocks come together."""
        event_bytes, waiting = sum(channel.size for channel in self.storage), []
        with _opened(self.path) as file:
            for block in blocks:
                raw = np.empty((block.stop - block.start, event_bytes), dtype=np.uint8)
                file.seek(self.data_start + block.start * event_bytes)
                if file.readinto(raw) < raw.size:  # type: ignore[attr-defined]
                    raise InputError("the file was truncated while in use. Run again.")
                if keep is not None and not keep[block].all():
                    raw = raw.compress(keep[block], axis=0)
                waiting.append(raw)
                if block is blocks[-1] or 2 * sum(map(len, waiting)) > block.stop - block.start:
                    yield np.concatenate(waiting) if len(waiting) > 1 else raw
                    waiting = []


def open_fcs(path: Path) -> FcsFile:
    """Read the keywords, and verify that the events are all there."""
    with _opened(path) as file:
        header = read_header(file)
        keywords = header.keywords
        if (keywords.get("$MODE") or "L").upper() != "L":
            raise InputError("it holds histograms, not events ($MODE). Export it in list mode.")
        check_channel_count(count := whole_number(keywords, "$PAR"))
        numbers = range(1, count + 1)
        markers = [keywords.get(f"$P{n}S", "") for n in numbers]
        names = [keywords.get(f"$P{n}N") or markers[n - 1] or f"P{n}" for n in numbers]
        if max(map(len, names + markers)) > MAX_NAME_LENGTH:
            raise InputError(f"a $PnN or $PnS is over {MAX_NAME_LENGTH} characters. Shorten it.")
        storage = [storage_of(keywords, n, names[n - 1].lower() == "time") for n in numbers]
        order = byte_order(keywords)
        start, n_events, warnings = locate_events(file, header, sum(s.size for s in storage))
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        warnings.append(f"several channels are called {listing(repeated)}; repeats were numbered.")
    # The second data set of an LMD file repeats the events of the first.
    if whole_number(keywords, "$NEXTDATA", 0) and path.suffix.lower() != ".lmd":
        warnings.append("the file holds several data sets; only the first was read.")
    return FcsFile(
        path=path,
        channels=_numbered(names),
        markers=tuple(markers),
        n_events=n_events,
        keywords=keywords,
        limits=tuple(channel.limit for channel in storage),
        log_floors=tuple(channel.floor for channel in storage),
        warnings=tuple(f"{path.name}: {warning}" for warning in warnings),
        storage=tuple(storage),
        order=order,
        data_start=start,
    )


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    with located(path):
        try:
            with path.open("rb") as file:
                yield file
        except OSError as error:
            raise InputError(f"{error.strerror}. Check the file's name and place.") from error


def _numbered(names: list[str]) -> tuple[str, ...]:
    """Make names unique: a second `FL1` becomes `FL1 (2)`."""
    unique: dict[str, None] = {}
    for name in names:
        candidate, number = name, 1
        while candidate in unique:
            number += 1
            candidate = f"{name} ({number})"
        unique[candidate] = None
    return tuple(unique)
