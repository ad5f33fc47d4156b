"""The base of every fitted object that is stored: plain values that round-trip through JSON."""

import base64
import zlib
from typing import Annotated, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, SerializationInfo


class Frozen(BaseModel):
    """Immutable, validated on loading, and never pickled to disk."""

    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="strings")


AS_BYTES = "arrays as bytes"  # a context for dumping what only the cache keeps, as it is quicker


def _array_of(dtype: type) -> PlainValidator:
    def read(values: Any) -> NDArray[Any]:
        if isinstance(values, dict):
            content = bytearray(base64.b64decode(values["bytes"]))
            values = np.frombuffer(content, values["type"]).reshape(values["shape"])
        return np.asarray(values, dtype=dtype)

    return PlainValidator(read)


def _dump_array(array: NDArray[Any], info: SerializationInfo) -> Any:
    if info.context != AS_BYTES:
        return array.tolist()
    content = base64.b64encode(array.tobytes()).decode()
    return {"type": array.dtype.str, "shape": array.shape, "bytes": content}


def pack_flags(flags: NDArray[np.bool_]) -> bytes:
    """A flag for each event, as `details/kept.parquet` holds them."""
    packer = zlib.compressobj(1, strategy=zlib.Z_RLE)  # flags have runs, and no other repeats
    return packer.compress(np.packbits(flags).tobytes()) + packer.flush()


def unpack_flags(packed: bytes, events: int) -> NDArray[np.bool_]:
    return np.unpackbits(np.frombuffer(zlib.decompress(packed), np.uint8), count=events).view(bool)


def _pack(mask: NDArray[np.bool_]) -> dict[str, Any]:
    return {"size": len(mask), "bits": base64.b64encode(pack_flags(mask)).decode()}


def _unpack(stored: Any) -> NDArray[np.bool_]:
    if not isinstance(stored, dict):
        return np.asarray(stored, dtype=bool)
    return unpack_flags(base64.b64decode(stored["bits"]), stored["size"])


def _pack_labels(labels: NDArray[np.uint16]) -> dict[str, str]:
    narrow = labels.astype("<u2" if labels.max(initial=0) > 255 else "u1")
    return {"type": narrow.dtype.str, "bytes": base64.b64encode(narrow.tobytes()).decode()}


def _unpack_labels(stored: Any) -> NDArray[np.uint16]:
    if isinstance(stored, dict):
        stored = np.frombuffer(base64.b64decode(stored["bytes"]), stored["type"])
    return np.asarray(stored, dtype=np.uint16)


_DUMPED = PlainSerializer(_dump_array, when_used="json")

Float32 = Annotated[NDArray[np.float32], _array_of(np.float32), _DUMPED]
Float64 = Annotated[NDArray[np.float64], _array_of(np.float64), _DUMPED]
Int64 = Annotated[NDArray[np.int64], _array_of(np.int64), _DUMPED]
Mask = Annotated[
    NDArray[np.bool_], PlainValidator(_unpack), PlainSerializer(_pack, when_used="json")
]
Codes = Annotated[
    NDArray[np.uint16],
    PlainValidator(_unpack_labels),
    PlainSerializer(_pack_labels, when_used="json"),
]


Columns = dict[str, list[str | bool | int | float | None]]


def columns_of(table: pd.DataFrame) -> Columns:
    """A table in a form that JSON can hold, with None for what is missing."""
    return table.astype(object).where(table.notna(), None).to_dict("list")
