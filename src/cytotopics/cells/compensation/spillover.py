"""Spillover matrices, and which one each sample gets."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from cytotopics.cells.arrays import Doubles
from cytotopics.cells.panel.channels import channel_key, is_compensated, locate_channels
from cytotopics.errors import InputError, listing, located
from cytotopics.fcs.event_file import MAX_CHANNELS, EventFile
from cytotopics.frozen import Float64, Frozen

# Beyond this, unmixing in float32 keeps under three digits. Forty-colour panels stay below 1,000.
MAX_CONDITION = 1e4
# $COMP and $DFCiTOj are not among these: they record compensation that the instrument applied.
SPILLOVER_KEYWORDS = ("$SPILLOVER", "SPILL", "SPILLOVER", "$SPILL")


class Spillover(Frozen):
    """`matrix[i, j]` is the share of the dye of `channels[i]` that `channels[j]` detects.

    With events as rows, compensated = values @ inverse(matrix).
    """

    channels: tuple[str, ...]
    matrix: Float64

    @property
    def is_identity(self) -> bool:
        return bool((np.abs(self.matrix - np.eye(len(self.channels))) <= 1e-5).all())

    def on(self, channels: Sequence[str]) -> "Spillover":
        """The matrix in a file's own spelling and order of channels.

        A listed channel that the file lacks is dropped if its dye spills nowhere, which leaves
        the other channels' compensated values as they would have been.
        """
        present = {channel_key(channel) for channel in channels}
        spills = np.count_nonzero(self.matrix, axis=1) > 1
        rows = [i for i, c in enumerate(self.channels) if spills[i] or channel_key(c) in present]
        with located("the matrix does not fit the file"):
            places = locate_channels([self.channels[row] for row in rows], channels)
        rows = [rows[i] for i in np.argsort(places)]
        names = tuple(channels[place] for place in sorted(places))
        return Spillover(channels=names, matrix=self.matrix[np.ix_(rows, rows)])

    def divided(self, gains: ArrayLike) -> "Spillover":
        """The same compensation, for values that have been divided by each channel's gain."""
        gains = np.asarray(gains, dtype=np.float64)
        return Spillover(channels=self.channels, matrix=self.matrix * (gains[:, None] / gains))

    def for_chunks(self, file: EventFile) -> "Spillover":
        """FlowJo and R apply a matrix to values that are not divided by $PnG."""
        return self.divided(gains_of(self.channels, file))


def gains_of(channels: Sequence[str], file: EventFile) -> Doubles:
    """The $PnG that divides each channel of a file's chunks; 1 where it lacks the channel."""
    gains, own = np.ones(len(channels)), file.gains
    for at, channel in enumerate(channels if set(own) != {1} else ()):
        with suppress(InputError):
            gains[at] = own[locate_channels([channel], file.channels)[0]]
    return gains


def checked_spillover(channels: Sequence[str], values: ArrayLike) -> Spillover:
    """Make a `Spillover` from fractions or percentages, refusing one that cannot be used."""
    matrix = np.asarray(values, dtype=np.float64)
    keys = [channel_key(channel) for channel in channels]
    if repeated := [c for c, key in zip(channels, keys, strict=True) if keys.count(key) > 1]:
        raise InputError(f"the matrix lists {listing(repeated)} more than once. Keep one of each.")
    if not (np.abs(matrix) < 1e6).all():
        row, column = np.argwhere(~(np.abs(matrix) < 1e6))[0]
        raise InputError(
            f"the matrix has no usable number for '{channels[row]}' into '{channels[column]}'. "
            "Fill it in."
        )
    if np.allclose(np.diag(matrix), 100, rtol=1e-3):
        matrix = matrix / 100
    if (off := np.abs(np.diag(matrix) - 1) > 1e-3).any():
        raise InputError(
            f"the matrix has {np.diag(matrix)[off][0]:g} on its diagonal at "
            f"'{channels[int(off.argmax())]}', where a spillover matrix has 1 (or 100 throughout). "
            "Export the spillover matrix itself, not its inverse."
        )
    left, sizes, _ = np.linalg.svd(matrix)
    if sizes[-1] * MAX_CONDITION < sizes[0]:
        alike = [channels[i] for i in sorted(np.argsort(-np.abs(left[:, -1]))[:2])]
        raise InputError(
            f"the matrix is singular, or nearly so: it cannot tell {listing(alike)} apart. "
            "Compute it again from the single-stain controls."
        )
    return Spillover(channels=tuple(channels), matrix=matrix)


def own_spillover(file: EventFile) -> Spillover | None:
    """The matrix in a file's keywords, in the file's channel names. Raises if it is unusable."""
    for key in SPILLOVER_KEYWORDS:
        if file.keywords.get(key, "").strip("0, "):
            with located(f"{file.path}, keyword {key}"):
                return _parse_spillover(file.keywords[key], file.channels)
    return None


def awaits_compensation(file: EventFile) -> bool:
    """Whether the file carries a usable matrix, and no sign that it was applied."""
    try:
        spillover = own_spillover(file)
    except InputError:
        return False
    marked = any(map(is_compensated, file.channels))
    return spillover is not None and not spillover.is_identity and not marked


@lru_cache(maxsize=256)  # each file's is asked for several times, and many files share one
def _parse_spillover(text: str, channels: tuple[str, ...]) -> Spillover:
    """Read n, then n channel names, then n × n numbers row by row."""
    fields = [field.strip() for field in text.strip(", ").split(",")]
    try:
        count = int(fields[0])
        if not 0 < count <= MAX_CHANNELS:
            raise ValueError(count)
        matrix = np.array(fields[count + 1 :], dtype=np.float64).reshape(count, count)
    except ValueError as error:
        raise InputError(
            f"the matrix is not a count n of at most {MAX_CHANNELS:,}, n channel names and n × n "
            "numbers."
        ) from error
    names = fields[1 : count + 1]
    by_number = {str(number): channel for number, channel in enumerate(channels, 1)}
    if set(names) <= by_number.keys() - set(channels):  # as the Accuri C6 writes them
        names = [by_number[name] for name in names]
    return checked_spillover(names, matrix).on(channels)
