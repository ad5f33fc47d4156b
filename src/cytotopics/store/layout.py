"""Where things lie in a results folder, and what they are called there."""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any

FORMAT_VERSION = 4
SOFTWARE = "cytotopics"
RECORD = "run.json"
REPORT = "report.html"
EARLY_PAGE = "preprocess.html"
MODEL = "model"
MODEL_RECORD = f"{MODEL}/model.json"
ANNOTATIONS = "tables/annotations.csv"
CACHE = ".cytotopics"
EDITED = "edited"
OWNED = (RECORD, REPORT, EARLY_PAGE, MODEL, CACHE, "tables", "details", "cells", "figures")

_UNSAFE = re.compile(
    r'[\x00-\x1f\x7f/\\:*?"<>|%]|^[.]|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$)).', re.I
)
_LONGEST_STEM = 200
_BESIDE_MARKERS = (
    "sample",
    "event",
    "panel",
    "cluster",
    "lineage",
    "cell_type",
    "name",
    "cells",
    "x",
    "y",
)


def file_stem(name: str) -> str:
    """A sample's name as a file name on any system: unsafe characters become %XX, as in URLs."""
    stem = _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", name)
    if len(stem.encode()) <= _LONGEST_STEM:
        return stem
    start = stem.encode()[: _LONGEST_STEM - 20].decode(errors="ignore")
    return f"{start}-{hashlib.sha256(name.encode()).hexdigest()[:16]}"


def is_in_layout(relative: str) -> bool:
    """Whether a file that a record lists lies where results do."""
    parts = PurePath(relative).parts
    return parts[0] in OWNED and ".." not in parts


def cells_file(sample: str) -> str:
    return f"cells/{file_stem(sample)}.parquet"


def panel_folder(panel: str) -> str:
    return file_stem(panel).replace(".", "%2E")  # so it cannot take the name of a file beside it


def place_of(relative: str, panel: str) -> str:
    """Where a panel's own file lies. `tables/` has all panels' rows, so its tables are details."""
    top, _, name = relative.partition("/")
    return f"{top.replace('tables', 'details')}/{panel_folder(panel)}/{name}" if panel else relative


def own_name(place: str, panel: str) -> str | None:
    """The reverse of `place_of`; None for a file that is not this panel's."""
    top, *within, name = place.split("/") if "/" in place else ("", place)
    if within != [panel_folder(panel)]:
        return None
    return f"{'tables' if name.endswith('.csv') else top}/{name}"


def marker_column(marker: str) -> str:
    """A marker as the header of a column, which must differ from the columns beside it."""
    return f"{marker} (marker)" if marker in _BESIDE_MARKERS else marker


def file_digest(path: Path) -> str:
    """SHA-256 of a file's content. Dates and sizes can stay the same when the content does not."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def stamp() -> dict[str, Any]:
    """The keys that open `run.json` and `model.json`."""
    return {"software": SOFTWARE, "format_version": FORMAT_VERSION}


def to_json(record: Mapping[str, Any] | list[Any]) -> bytes:
    return json.dumps(record, indent=1, ensure_ascii=False, allow_nan=False).encode() + b"\n"
