"""Write events as an FCS 3.1 file, a chunk at a time."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cytotopics.fcs.data import ChannelStorage
from cytotopics.fcs.event_file import EventFile
from cytotopics.fcs.keywords import HEADER_BYTES
from cytotopics.fcs.reader import FcsFile

DEFAULT_RANGE = 262144
_DELIMITER = "\f"  # as BD's instruments use; it has no place in a keyword, so nothing is escaped
_DATATYPES = {"<f4": "F", "<f8": "D", "<u2": "I", "<u4": "I", "<u8": "I"}
_LAST_HEADER_OFFSET = 99_999_999


def write_fcs(
    path: str | os.PathLike[str],
    values: ArrayLike,
    channels: Sequence[str],
    markers: Sequence[str] | None = None,
    keywords: Mapping[str, str] | None = None,
) -> None:
    """Write values of shape (events, channels) as 32-bit floats.

    `keywords` may set $PnR, which is otherwise 262144. Those that describe the file's layout,
    names, labels or amplification are passed over, so the values read back as they were given.
    """
    values = np.asarray(values)
    if values.ndim != 2 or values.shape[1] != len(channels):
        raise ValueError(f"values of shape {values.shape} do not have {len(channels)} channels")
    given = {key.upper(): value for key, value in (keywords or {}).items()}
    kept = {key: value for key, value in given.items() if not re.fullmatch(r"\$P\d+[EGNS]", key)}
    named = _naming(channels, [""] * len(channels) if markers is None else markers)
    _write(Path(path), [values], values.shape, "<f4", kept | named)


class LabelChannel(NamedTuple):
    """`top` is the highest value there can be, which sets the channel's range."""

    values: NDArray[np.uint16 | np.bool_]
    top: int
    label: str = ""


def write_with_labels(
    path: Path, file: EventFile, added: Mapping[str, LabelChannel], changed: Mapping[str, str]
) -> None:
    """Copy a file's events as stored, and its keywords, with `added` channels.

    `changed` replaces keywords, and an empty value removes one.
    """
    own = len(file.channels)
    dtype = file.stored_type if isinstance(file, FcsFile) else "<f4"
    names = list(map(_without_commas, file.channels))
    keywords = file.keywords | _naming(names, file.markers) | dict(changed)
    unlogged: dict[int, ChannelStorage] = {}
    if isinstance(file, FcsFile):
        if _DATATYPES[dtype] != "I":  # the standard allows floats no log amplifier
            unlogged = {at: each for at, each in enumerate(file.storage) if each.decades}
        for at, each in enumerate(file.storage):
            scale = _scale_keywords(each, unlogged=at in unlogged)
            keywords |= {f"$P{at + 1}{letter}": value for letter, value in scale.items()}
    keywords["$TIMESTEP"] = str(file.time_step or "")  # an LMD file does not state its own
    for number, (name, channel) in enumerate(added.items(), own + 1):
        while name.casefold() in map(str.casefold, file.channels):
            name += "_new"
        top = max(2 ** channel.top.bit_length(), 2)
        about = {"N": name, "S": channel.label or name, "E": "0,0", "G": "1", "R": str(top)}
        keywords |= {f"$P{number}{letter}": value for letter, value in about.items()}
    keywords["$ORIGINALITY"] = "DataModified" if unlogged else "Appended"

    def chunks() -> Iterator[NDArray[np.generic]]:
        start = 0
        for chunk in file.stored_chunks() if isinstance(file, FcsFile) else file.exact_chunks():
            rows = slice(start, start := start + len(chunk))
            for at, each in unlogged.items():
                chunk[:, at] = each.scale(chunk[:, at])
            yield np.column_stack([chunk, *(each.values[rows] for each in added.values())])

    _write(path, chunks(), (file.n_events, own + len(added)), dtype, keywords)


def _scale_keywords(channel: ChannelStorage, *, unlogged: bool) -> dict[str, str]:
    """How we read the channel, spelt as FCS 3.1 wants it, so that every reader does the same."""
    if unlogged:
        return {"E": "0,0", "G": "", "R": str(int(channel.limit) + 1)}
    if channel.decades:
        return {"E": f"{channel.decades!r},{channel.floor!r}", "G": ""}
    unmasked = channel.datatype == "I" and np.isinf(channel.range)
    return {"E": "0,0"} | ({"R": str(256**channel.size)} if unmasked else {})


def spillover_keyword(channels: Sequence[str], matrix: NDArray[np.float64]) -> str:
    """The value of $SPILLOVER for a matrix."""
    numbers = map(repr, matrix.ravel().tolist())
    return ",".join([str(len(channels)), *map(_without_commas, channels), *numbers])


def _without_commas(channel: str) -> str:
    """The standard forbids them in a name, as they part the names in $SPILLOVER."""
    return channel.replace(",", "_")


def _naming(channels: Sequence[str], markers: Sequence[str]) -> dict[str, str]:
    names = {f"$P{n}N": channel for n, channel in enumerate(channels, 1)}
    return names | {f"$P{n}S": marker for n, marker in enumerate(markers, 1)}


def _write(
    path: Path,
    chunks: Iterable[NDArray[np.generic]],
    shape: tuple[int, ...],
    dtype: str,
    keywords: Mapping[str, str],
) -> None:
    (events, channels), size = shape, np.dtype(dtype).itemsize
    numbers = range(1, channels + 1)
    defaults = {f"$P{n}E": "0,0" for n in numbers} | {f"$P{n}R": DEFAULT_RANGE for n in numbers}
    layout = {
        **dict.fromkeys(["$BEGINANALYSIS", "$ENDANALYSIS", "$BEGINSTEXT", "$ENDSTEXT"], 0),
        **{"$BYTEORD": "1,2,3,4", "$DATATYPE": _DATATYPES[dtype], "$MODE": "L", "$NEXTDATA": 0},
        **{"$PAR": channels, "$TOT": events},
        **{f"$P{n}B": 8 * size for n in numbers},
    }
    given = {
        k: v for k, v in keywords.items() if k and v and not re.fullmatch(r"\$P\d+DATATYPE", k)
    }

    def text(first: int, last: int) -> bytes:
        offsets = {"$BEGINDATA": f"{first:015}", "$ENDDATA": f"{last:015}"}
        pairs = {**defaults, **given, **layout, **offsets}.items()
        words = (str(word).replace(_DELIMITER, " ") for pair in pairs for word in pair)
        return _DELIMITER.join(["", *words, ""]).encode()

    first = HEADER_BYTES + len(text(0, 0))
    last = first + events * channels * size - 1
    data = (first, last) if last <= _LAST_HEADER_OFFSET else (0, 0)
    header = "FCS3.1    " + "".join(f"{at:8}" for at in (HEADER_BYTES, first - 1, *data, 0, 0))
    with path.open("wb") as file:
        file.write(header.encode() + text(first, last))
        for chunk in chunks:
            file.write(np.ascontiguousarray(chunk, dtype=dtype).tobytes())
        file.write(b"0" * 8)  # the standard's way to say that there is no checksum
