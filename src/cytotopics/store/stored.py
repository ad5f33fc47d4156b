"""Results as they are stored, read only if they are as they were written."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
from pyarrow import csv

from cytotopics.errors import InputError, suggestion
from cytotopics.frozen import Frozen
from cytotopics.populations import Populations, in_panel
from cytotopics.store import layout, records
from cytotopics.tables.formulas import csv_text, escape, unescape
from cytotopics.tables.read import read_table
from cytotopics.tables.values import flag

Part = TypeVar("Part", bound=Frozen)
_SHARED = ("topics", "sample_topics", "topic_clusters")  # by the panels of a study


class Stored:
    """A `record` as in `run.json`, and each file's place, or the migration that makes the file."""

    def __init__(
        self, record: dict[str, Any], files: Mapping[str, Path | Callable[[], bytes]]
    ) -> None:
        self.record = record
        self.files = files

    def __or__(self, later: "Stored") -> "Stored":
        """These results and those of a later stage, as one."""
        record = self.record | later.record
        for key in ("summary", "columns", "files", "made_by"):
            record[key] = self.record.get(key, {}) | later.record.get(key, {})
        record["notices"] = self.record.get("notices", []) + later.record.get("notices", [])
        if panels := dict(self.record.get("panels", {})):
            for name, said in later.record.get("panels", {}).items():
                earlier = panels.get(name, {})
                panels[name] = earlier | {key: earlier.get(key, {}) | said[key] for key in said}
            record["panels"] = panels
        return Stored(record, {**self.files, **later.files})

    @property
    def panels(self) -> list[str]:
        return list(self.record.get("panels", ()))

    def of_panel(self, panel: str) -> "Stored":
        """One panel's results, as if the study had no other. It has the topics, but no tests."""

        def own(by_place: Mapping[str, Any]) -> dict[str, Any]:
            names = ((layout.own_name(place, panel), each) for place, each in by_place.items())
            return {name: each for name, each in names if name}

        record: dict[str, Any] = self.record | {"summary": {}, "columns": {}, "panels": {}}
        record |= self.record.get("panels", {}).get(panel, {})
        record["files"] = own(self.record.get("files", {}))
        record["notices"] = [x for x in record.get("notices", ()) if x.get("panel") == panel]
        files = own(self.files)
        shared = [name for name in _SHARED if name in self.record.get("columns", ())]
        record["columns"] = record["columns"] | {
            x: self.record["columns"][x] | {"escaped": True} for x in shared
        }
        found = Stored(record, files)
        files |= {f"tables/{x}.csv": partial(self._rows_of, x, panel, found) for x in shared}
        return found

    def only(self, names: Sequence[str], parts: Sequence[str], stage: str) -> "Stored":
        """These tables and details, parts of the model and one stage's summary, and no more."""
        places = [path for name in names for path in _places(name)]
        places += [f"{layout.MODEL}/{part}.json" for part in parts]
        files = {path: self.files[path] for path in places if path in self.files}
        record = {
            "summary": {stage: self.record["summary"].get(stage)},
            "columns": {x: self.record["columns"][x] for x in names if x in self.record["columns"]},
            "files": {path: self.record["files"][path] for path in files},
        }
        return Stored(record, files)

    def _rows_of(self, name: str, panel: str, own: "Stored") -> bytes:
        rows, mark = self.table(name), in_panel(panel, "")
        if "cluster" in rows:
            rows = rows[rows["cluster"].str.startswith(mark)]
            rows = rows.assign(**{x: rows[x].str.removeprefix(mark) for x in ("cluster", "name")})
        if "sample" in rows:
            rows = rows[rows["sample"].isin(own.table("counts")["sample"])]
        return csv_text(rows).encode()

    @property
    def own_tables(self) -> list[str]:
        """Those that a panel does not share with the others."""
        return [name for name in self.record["columns"] if name not in _SHARED]

    @property
    def projected(self) -> bool:
        return self.record["command"] == "project"

    def has(self, name: str) -> bool:
        """Whether this run made the table or detail `name`."""
        return any(path in self.files for path in _places(name))

    def fingerprint(self, *names: str) -> list[str]:
        """Fingerprints of the content of the named tables and details."""
        paths = (path for name in names for path in _places(name))
        return [self.record["files"][path] for path in paths if path in self.files]

    def read(self, relative: str) -> bytes:
        """A file's content. Raises `InputError` if it is missing or was changed."""
        with self.opening(relative) as content:
            return content

    @contextmanager
    def opening(self, relative: str) -> Iterator[bytes]:
        """As `read`, with a fault in parsing the content reported in the same way."""
        place = self.files[relative]
        try:
            content = place() if callable(place) else place.read_bytes()
            written = None if callable(place) else self.record.get("files", {}).get(relative)
            if written not in (None, _digest(content)) and not _only_line_ends(content, written):
                raise ValueError("its fingerprint is not the one recorded")
            yield content
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{relative if callable(place) else place} is missing or damaged, or was edited "
                "after the run. Put the original back, or run its study again, which keeps an "
                f"edited file in {layout.EDITED}/. After a new run, load the results again."
            ) from error

    def table(self, name: str) -> pd.DataFrame:
        """One of `tables/`. IDs stay text, and blank text is ""."""
        if name not in self.record["columns"]:
            known = suggestion(name, self.record["columns"])
            raise InputError(f"These results have no table '{name}'. {known}")
        kinds, relative = self.record["columns"][name], f"tables/{name}.csv"
        place, written = self.files[relative], self.record["files"].get(relative)
        if relative == layout.ANNOTATIONS and isinstance(place, Path) and _differs(place, written):
            return _as_typed(place)
        return _parsed(self.read(relative), kinds)

    def detail(self, name: str) -> pd.DataFrame:
        return pd.read_parquet(BytesIO(self.read(f"details/{name}.parquet")))

    def cells(self, sample: str) -> pd.DataFrame:
        """`event` (0-based row in the source file) and the labels of one sample's cells."""
        if layout.cells_file(sample) not in self.files:
            raise InputError(f"These results hold no cells of sample '{sample}'.")
        return pd.read_parquet(BytesIO(self.read(layout.cells_file(sample))))

    def clusters(self) -> Populations:
        counts, about = self.table("counts"), self.table("clusters").set_index("cluster")
        panels = about.pop("panel").to_dict() if self.panels else {}
        names, means = about["name"].to_dict(), about.drop(columns=["name", "cells"])
        return Populations(counts.set_index("sample"), names, means=means, panels=panels)

    @property
    def model_parts(self) -> list[str]:
        inside = (Path(name) for name in self.files if name.rpartition("/")[0] == layout.MODEL)
        return sorted(path.stem for path in inside if path != Path(layout.MODEL_RECORD))

    def model(self, name: str, kind: type[Part]) -> Part | None:
        """One part of the frozen model, or None if the run did not make it."""
        if name not in self.model_parts:
            return None
        with self.opening(f"{layout.MODEL}/{name}.json") as text:
            return kind.model_validate(records.unpack(name, text))


def _parsed(content: bytes, kinds: Mapping[str, Any]) -> pd.DataFrame:
    types = dict.fromkeys(kinds["text"], "string") | dict.fromkeys(kinds["flags"], "bool")
    if escaped := kinds.get("escaped"):
        types = {escape(column): kind for column, kind in types.items()}
    table = csv.read_csv(
        BytesIO(content),
        parse_options=csv.ParseOptions(newlines_in_values=True),
        convert_options=csv.ConvertOptions(column_types=types, null_values=[""]),
    )
    if escaped:
        table = table.rename_columns(list(map(unescape, table.column_names)))
    blank = {field.name: float for field in table.schema if field.type == "null"}
    gapped = {flag: "boolean" for flag in kinds["flags"] if table[flag].null_count}
    frame = table.to_pandas()
    frame = frame.astype(blank | gapped) if blank or gapped else frame
    escaped = escaped and b"'" in content
    for column in (field.name for field in table.schema if escaped and field.type == "string"):
        if frame[column].str.startswith("'").any():
            frame[column] = frame[column].map(unescape)
    return frame


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _only_line_ends(content: bytes, written: str | None) -> bool:
    """Whether all that changed is what git changes on Windows."""
    return _digest(content.replace(b"\r\n", b"\n")) == written


def _places(name: str) -> tuple[str, ...]:
    return f"tables/{name}.csv", f"details/{name}.parquet"


def _differs(path: Path, written: str | None) -> bool:
    return path.is_file() and layout.file_digest(path) != written


def _as_typed(path: Path) -> pd.DataFrame:
    """The table of annotations is there to be edited, so it is read like any table of a user's."""
    table = read_table(path, expect=["cluster", "name"], ours_if="clustering")
    frame = table.frame.astype(str)
    if "cells" in frame and frame["cells"].str.fullmatch("[0-9]{1,18}").all():
        frame["cells"] = frame["cells"].astype("int64")
    if "drop" in frame and None not in (said := [flag(text) for text in frame["drop"]]):
        frame["drop"] = [each == 1 for each in said]
    return frame.reset_index(drop=True)
