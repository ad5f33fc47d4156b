"""Each released format, made into the next as it is read. The folder is never rewritten.

To change the format, raise `FORMAT_VERSION` and the `version` of each record that old data
does not fit, add a migration here, and store new test folders with `tests/formats/make_folders.py`.
"""

import csv
import json
from collections.abc import Callable
from functools import cache, partial
from io import StringIO
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import pandas as pd

from cytotopics.frozen import pack_flags
from cytotopics.notices import remark
from cytotopics.store import records
from cytotopics.store.layout import ANNOTATIONS, FORMAT_VERSION, file_digest, place_of
from cytotopics.store.stored import Stored
from cytotopics.tables.formulas import csv_text

Json = dict[str, Any]


def migrated(stored: Stored) -> Stored:
    for version in range(stored.record["format_version"], FORMAT_VERSION):
        stored = _MIGRATIONS[version](stored)
    return stored


def _only(data: Json, keys: str) -> Json:
    return {key: data[key] for key in keys.split()}


def _gates_of_1(recipe: Json) -> Json:
    drawn = recipe["drawn"]
    drawn = drawn and _only(drawn, "axes paths") | {"tree": _only(drawn["tree"], "gates")}
    return _only(recipe, "seed population template guide") | {"drawn": drawn}


def _clusters_of_1(clusters: Json) -> Json:
    found = _only(clusters, "labeller reference suggested_names")
    found["clustering"] = records.clustering_id(clusters["labeller"])
    return {"channels": clusters["channels"], "found": found}


_PANEL_OF_1 = "channels markers roles mass_cytometry time_channel"
_PARTS_OF_1: dict[str, dict[str, Callable[[Json], Json]]] = {
    "recipe": {
        "channels": lambda old: {"panel": _only(old["panel"], _PANEL_OF_1)},
        "qc": lambda old: {"enabled": old["qc"]},
        "compensation": lambda old: {"source": old["compensation"]},
        "transforms": lambda old: _only(old["panel"], "transforms") | _only(old, "scale"),
        "gates": _gates_of_1,
        "min_cells": lambda old: {"fewest": old["min_cells"]},
        "batches": lambda old: _only(old, "seed correction"),
    },
    "clusters": {"clusters": _clusters_of_1},
    "names": {"names": dict},
    "topics": {"topics": dict},
}


def _record_of_1(old: Stored, part: str, kind: str) -> bytes:
    with old.opening(f"model/{part}.json") as text:
        data = _PARTS_OF_1[part][kind](json.loads(text))
        is_step = part in ("recipe", "clusters")
        data |= {"fitted_with": 1} if is_step else {}
        return json.dumps({"type": kind, "version": 1, "data": data}).encode()


def _kept_of_1(old: Stored) -> bytes:
    """Which events were kept is known only from the labelled cells."""
    events, kept = old.table("samples").set_index("sample")["events"], {}
    for sample in old.table("counts")["sample"]:
        flags = np.zeros(int(events[sample]), dtype=bool)
        flags[old.cells(sample)["event"]] = True
        kept[sample] = pack_flags(flags)
    return pd.DataFrame({"sample": kept.keys(), "kept": kept.values()}).to_parquet()


def _from_1(old: Stored) -> Stored:
    """Format 1 had bare parts for a model, with all that came before clustering in one recipe."""
    files = dict(old.files)
    for part, kinds in _PARTS_OF_1.items():
        if files.pop(f"model/{part}.json", None):
            files |= {f"model/{k}.json": partial(_record_of_1, old, part, k) for k in kinds}
    if old.has("reading") and old.has("counts"):
        files["details/kept.parquet"] = cache(partial(_kept_of_1, old))
    # It listed the table of annotations as its own even where that was the user's input.
    listed = dict(old.record.get("files", {}))
    if any(PureWindowsPath(path).match(ANNOTATIONS) for path in old.record.get("inputs", ())):
        listed.pop(ANNOTATIONS, None)
    notices = [remark(text).model_dump() for text in old.record.get("warnings", ())]
    named = old.record.get("summary", {}).get("annotations")
    return Stored(old.record | {"files": listed, "notices": notices, "last_named": named}, files)


def _from_2(old: Stored) -> Stored:
    """Format 3 only adds records, tables and optional fields, and the folders of panels."""
    return old


def _from_3(old: Stored) -> Stored:
    """Format 4 escapes formulas, in each table whose entry in `columns` says so."""
    return old


_MIGRATIONS = {1: _from_1, 2: _from_2, 3: _from_3}


def escape_cached_tables(place: Path, record: Json, panel: str) -> bool:
    """Bring a stage from before format 4 up to date in the cache. Says whether it was one.

    To compute it again instead could renumber the clusters.
    """
    columns = (record["panels"][panel] if panel else record)["columns"]
    outdated = {name: kinds for name, kinds in columns.items() if not kinds.get("escaped")}
    for name, kinds in outdated.items():
        path = place / (relative := place_of(f"tables/{name}.csv", panel))
        header, *rows = csv.reader(StringIO(path.read_bytes().decode(), newline=""))
        cells = pd.DataFrame(rows, columns=header, dtype=object)
        is_number = (cells == "-inf") & ~cells.columns.isin(kinds["text"])
        path.write_bytes(csv_text(cells.mask(is_number, -np.inf)).encode())
        record["files"][relative], kinds["escaped"] = file_digest(path), True
    return bool(outdated)
