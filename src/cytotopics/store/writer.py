"""Writing one stage's part of the results."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from cytotopics.frozen import Frozen
from cytotopics.notices import Notice
from cytotopics.populations import Populations
from cytotopics.store import layout, records
from cytotopics.tables.formulas import csv_text


class Writer:
    """Writes parts of the results under `folder`, and keeps what `run.json` will say of them."""

    def __init__(self, folder: Path, panel: str = "") -> None:
        self.folder, self.panel = folder, panel
        self.notices: list[Notice] = []
        self.summary: dict[str, Any] = {}
        self.columns: dict[str, dict[str, Any]] = {}

    def record(self) -> dict[str, Any]:
        """Its part of `run.json`, but for the files."""
        said = {"summary": self.summary, "columns": self.columns}
        notices = [each.about(self.panel).model_dump() for each in self.notices]
        return ({"panels": {self.panel: said}} if self.panel else said) | {"notices": notices}

    def _path(self, relative: str) -> Path:
        path = self.folder / layout.place_of(relative, self.panel)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def table(self, name: str, frame: pd.DataFrame) -> None:
        """A CSV table. CSV has no types, so its text and true/false columns are recorded."""
        kinds = {column: pd.api.types.infer_dtype(values) for column, values in frame.items()}
        text = [column for column, kind in kinds.items() if kind in ("string", "categorical")]
        flags = [column for column, kind in kinds.items() if kind == "boolean"]
        self.columns[name] = {"text": text, "flags": flags, "escaped": True}
        spelled = frame.copy()
        for column in flags:
            spelled[column] = frame[column].astype(object).map({True: "true", False: "false"})
        self._path(f"tables/{name}.csv").write_bytes(csv_text(spelled).encode())

    def detail(self, name: str, frame: pd.DataFrame) -> None:
        """Data for a figure or a later stage, too bulky or too technical for `tables/`."""
        frame.to_parquet(self._path(f"details/{name}.parquet"), index=False, compression="zstd")

    def clusters(self, clusters: Populations) -> None:
        self.table("counts", clusters.counts.rename_axis("sample").reset_index())
        profiles = clusters.profiles()
        if clusters.panels:
            profiles.insert(0, "panel", pd.Series(clusters.panels))
        self.table("clusters", profiles.rename_axis("cluster").reset_index())

    def cells(self, sample: str, columns: Mapping[str, Any]) -> None:
        parquet.write_table(
            pa.table(columns),
            self._path(layout.cells_file(sample)),
            compression="zstd",
            use_dictionary=[name for name in columns if name != "event"],
            column_encoding={"event": "DELTA_BINARY_PACKED"},
            write_statistics=False,
        )

    def model(self, name: str, part: Frozen) -> None:
        record = records.pack(name, json.loads(part.model_dump_json()))
        self._path(f"{layout.MODEL}/{name}.json").write_bytes(record)

    def model_record(self, files: dict[str, str]) -> None:
        """List the model's parts and fingerprints, so that a copy that is not whole is refused."""
        parts = sorted(x.removeprefix(f"{layout.MODEL}/").removesuffix(".json") for x in files)
        record = layout.stamp() | {"parts": parts, "files": files}
        self._path(layout.MODEL_RECORD).write_bytes(layout.to_json(record))

    def figure(self, name: str, suffix: str, image: bytes) -> None:
        self._path(f"figures/{layout.file_stem(name)}.{suffix}").write_bytes(image)

    def page(self, relative: str, page: str) -> None:
        self._path(relative).write_bytes(page.encode())
