"""The stored format of the model: each part is a record, `{type, version, data}`.

This package only declares it. Working objects are checked against it as they are written, so a
change to a working class cannot reach the format unnoticed. To change a record, see `migrations`.
"""

import hashlib
import json
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_json

from cytotopics.store.records import (
    batches,
    channels,
    cleanup,
    clusters,
    gates,
    levels,
    scales,
    staining,
    types,
)
from cytotopics.store.records.fields import Value

# Each type of record, with its version and its data.
TYPES: dict[str, tuple[int, Any]] = {
    kind: declared
    for subject in (channels, scales, cleanup, gates, staining, batches, types, clusters, levels)
    for kind, declared in subject.TYPES.items()
}


class _PlainStep(BaseModel, extra="allow"):
    """A step that freezes only named values, or lists of them, needs no line in `TYPES`."""

    fitted_with: int
    __pydantic_extra__: dict[str, Value | list[Value]]


def pack(kind: str, data: dict[str, Any]) -> bytes:
    """The record of `data`, which must be as declared."""
    version, declared = TYPES.get(kind, (1, _PlainStep))
    declared.model_validate(data)
    return to_json({"type": kind, "version": version, "data": data})


def unpack(kind: str, text: bytes) -> dict[str, Any]:
    """A record's data. Raises `ValueError` unless it is as declared."""
    (version, declared), record = TYPES.get(kind, (1, _PlainStep)), json.loads(text)
    if (record["type"], record["version"]) != (kind, version):
        raise ValueError(f"this is no record of type {kind}, version {version}")
    declared.model_validate(record["data"])
    return record["data"]


def clustering_id(labeller: dict[str, Any]) -> str:
    """What ties a table of annotations to the clusters that it was made for."""
    text = json.dumps([to_json(labeller).decode()])
    return "c" + hashlib.sha256(text.encode()).hexdigest()[:8]
