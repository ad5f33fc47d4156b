"""The HEADER and TEXT of an FCS file: its keywords, and where its events lie."""

import re
from functools import lru_cache
from typing import BinaryIO, NamedTuple

from charset_normalizer import from_bytes

from cytotopics.errors import InputError

MAX_TEXT_BYTES = 8_000_000
MAX_KEYWORDS = 200_000

HEADER_BYTES = 58
EXPORT_AGAIN = "Export the file again from the acquisition software."
_CHECKSUM_BYTES = 8
_BLANKS = " \t\r\n\0"
_STRUCTURAL = re.compile(r"\$(P\d+[BENRSG]|TOT|PAR|DATATYPE|BYTEORD|SPILLOVER)")


class Span(NamedTuple):
    """The first and last byte of a segment."""

    first: int
    last: int

    @property
    def size(self) -> int:
        return self.last - self.first + 1


class Header(NamedTuple):
    keywords: dict[str, str]
    text: Span
    data: Span
    file_size: int


def read_header(file: BinaryIO) -> Header:
    """Read the offsets and keywords of the file's first data set."""
    file_size = file.seek(0, 2)
    file.seek(0)
    start = file.read(HEADER_BYTES)
    if not re.match(rb"FCS[123]\.\d", start):
        found = f"it starts with {start[:6]!r}" if start else "it is empty"
        raise InputError(
            f"not an FCS file: {found}. Give an FCS or LMD file, or an event table that ends in "
            ".csv, .tsv or .parquet."
        )
    fields = [start[at : at + 8].strip(b" \0") or b"0" for at in range(10, 42, 8)]
    if len(start) < HEADER_BYTES or not all(field.isdigit() for field in fields[:2]):
        raise InputError(f"the FCS HEADER is damaged or truncated. {EXPORT_AGAIN}")
    offsets = [int(field) if field.isdigit() else 0 for field in fields]
    text, data = Span(*offsets[:2]), Span(*offsets[2:])
    keywords = _parse_text(_read_text(file, text, file_size))
    return Header(_supplement(file, keywords, text, file_size) | keywords, text, data, file_size)


def whole_number(keywords: dict[str, str], key: str, default: int | None = None) -> int:
    """A keyword that holds a count or an offset."""
    value = keywords.get(key, "")
    if re.fullmatch(r"\+?[0-9]{1,30}(\.0*)?", value):
        return int(value.partition(".")[0])
    if default is not None:
        return default
    found = f"is {value!r:.40}, not a whole number" if value else "is missing"
    raise InputError(f"the keyword {key} {found}. {EXPORT_AGAIN}")


def _read_text(file: BinaryIO, span: Span, file_size: int) -> bytes:
    if span.size > MAX_TEXT_BYTES:
        raise InputError(
            f"the FCS TEXT claims {span.size:,} bytes; the limit is {MAX_TEXT_BYTES:,}. "
            f"{EXPORT_AGAIN}"
        )
    if span.first < HEADER_BYTES or span.size < 2 or span.last > file_size:
        raise InputError(
            f"the file is truncated or damaged: its keywords should lie at bytes {span.first:,} "
            f"to {span.last:,} of {file_size:,}. Copy or export it again."
        )
    file.seek(span.first)
    return file.read(span.size)


def _parse_text(text: bytes) -> dict[str, str]:
    """Split TEXT at its first byte, the delimiter.

    Doubled within a value, the delimiter stands for itself. Doubled after a keyword, it encloses
    an empty value, which the standard forbids and many instruments write.
    """
    keywords: dict[str, str] = {}
    mark, end = text[:1], 0
    text += mark  # the last delimiter is often left out
    for _ in range(MAX_KEYWORDS):
        start, middle = end + 1, text.find(mark, end + 1)
        end = text.find(mark, middle + 1)
        while 0 < end < len(text) - 2 and text[end + 1] == mark[0]:
            end = text.find(mark, end + 2)
        if middle < 0 or end < 0:
            return keywords
        key = _decode(text[start:middle]).upper()
        value = _decode(text[middle + 1 : end].replace(mark * 2, mark))
        if _STRUCTURAL.fullmatch(value):
            raise InputError(
                f"the keywords are out of step at {key!r:.40}: a value before it holds the "
                f"delimiter {_decode(mark)!r} without doubling it. {EXPORT_AGAIN}"
            )
        keywords[key] = value
    raise InputError(f"the FCS TEXT holds over {MAX_KEYWORDS:,} keywords. {EXPORT_AGAIN}")


@lru_cache(maxsize=4096)  # a cohort's files repeat nearly all of their keywords
def _decode(raw: bytes) -> str:
    """FCS 3.1 prescribes UTF-8; older instruments wrote their computer's one-byte code page."""
    if raw.isascii():
        return raw.decode().strip(_BLANKS)
    match = from_bytes(
        raw, steps=1, chunk_size=0, cp_isolation=["utf_8", "latin_1"], preemptive_behaviour=False
    ).best()
    return str(match or "").strip(_BLANKS)


def _supplement(file: BinaryIO, keywords: dict[str, str], text: Span, size: int) -> dict[str, str]:
    """The supplemental TEXT. Some instruments point it at other things, which are passed over."""
    span = Span(whole_number(keywords, "$BEGINSTEXT", 0), whole_number(keywords, "$ENDSTEXT", 0))
    if span.first < HEADER_BYTES or span.first == text.first or span.size < 2 or span.first >= size:
        return {}
    file.seek(text.first)
    delimiter = file.read(1)
    file.seek(span.first)
    return _parse_text(_read_text(file, span, size)) if file.read(1) == delimiter else {}


def locate_events(file: BinaryIO, header: Header, event_bytes: int) -> tuple[int, int, list[str]]:
    """The first byte of the events, their number, and any warning.

    HEADER and TEXT both say where DATA lies, and either can be wrong. A span is believed only if
    it fits the event count and the file's layout.
    """
    keywords = header.keywords
    in_text = Span(whole_number(keywords, "$BEGINDATA", 0), whole_number(keywords, "$ENDDATA", 0))
    spans = [span for span in dict.fromkeys([header.data, in_text]) if span.first and span.last]
    if keywords.get("$TOT") or len(spans) != 1:
        n_events = whole_number(keywords, "$TOT")
    else:  # optional in FCS 2.0
        n_events = max(spans[0].size + 1, 0) // event_bytes if event_bytes > 2 else 0
        n_events = n_events or max(spans[0].size, 0) // event_bytes
    needed = n_events * event_bytes
    if not n_events and all(span.size < max(event_bytes, 2) for span in spans):
        return 0, 0, []
    if not spans:
        raise InputError(f"neither HEADER nor TEXT says where the events lie. {EXPORT_AGAIN}")
    if all(span.first + needed > header.file_size for span in spans):
        held = max(header.file_size - min(spans).first, 0) // event_bytes
        raise InputError(
            f"the file is truncated: it should hold {n_events:,} events but has room for "
            f"{held:,}. Copy or export it again."
        )
    fitting = [span for span in spans if _fits(file, header, span, needed, event_bytes)]
    if len({span.first for span in fitting}) > 1:
        fitting = [span for span in fitting if _abuts(header, span.first, needed)]
    if len({span.first for span in fitting}) != 1:
        places = " or ".join(f"{span.first:,} to {span.last:,}" for span in spans)
        raise InputError(
            f"the events cannot be located for certain: {n_events:,} events ($TOT) take "
            f"{needed:,} bytes, but DATA is said to lie at bytes {places}. {EXPORT_AGAIN}"
        )
    first = fitting[0].first
    if all(span.first == first for span in spans):
        return first, n_events, []
    source = "HEADER" if first == header.data.first else "TEXT"
    conflict = (
        f"HEADER and TEXT disagree on where the events start; the offset in {source} was used, "
        "as it alone fits the file's layout."
    )
    return first, n_events, [conflict]


def _fits(file: BinaryIO, header: Header, span: Span, needed: int, event_bytes: int) -> bool:
    """Whether the span holds the events and at most padding. Its end is often off by one."""
    end = span.first + needed
    clear_of_text = span.first >= header.text.last or end <= header.text.first
    if span.first < HEADER_BYTES or end > header.file_size or not clear_of_text:
        return False
    surplus = span.size - needed
    if surplus < max(event_bytes, 2):
        return surplus >= -1
    file.seek(end)
    return span.last <= header.file_size and not file.read(min(surplus, 1 << 16)).strip(b"\0 ")


def _abuts(header: Header, first: int, needed: int) -> bool:
    """Whether the events would directly follow TEXT, or run up to the end of the file."""
    after = header.file_size - first - needed
    return first == header.text.last + 1 or after in (0, _CHECKSUM_BYTES)
