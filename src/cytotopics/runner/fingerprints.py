"""Fingerprints of inputs, settings and code: equal fingerprints mean a result can be reused."""

import hashlib
import json
import platform
import re
from collections.abc import Callable
from dataclasses import fields
from functools import cache
from importlib import metadata, resources
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from cytotopics.store.layout import file_digest


def of(*parts: Any) -> str:
    """Fingerprint settings, tables and fitted objects: all their fields, or their `key()`."""
    return hashlib.sha256(json.dumps(parts, default=_plain).encode()).hexdigest()[:32]


def _plain(part: Any) -> Any:
    """Values alone count, and never how a library happens to print or pickle them."""
    return _plain_for(type(part))(part)  # type: ignore[arg-type]


@cache
def _plain_for(kind: type) -> Callable[[Any], Any]:
    ways: dict[type, Callable[[Any], Any]] = {
        pd.DataFrame: lambda part: list(part.items()),
        pd.Series: lambda part: list(part.astype(object).where(part.notna(), None).items()),
        np.ndarray: lambda part: (part.dtype.str, part.shape, part.tobytes()),
        np.generic: lambda part: part.item(),
        bytes: lambda part: hashlib.sha256(part).hexdigest(),
    }
    if hasattr(kind, "key"):
        ways[kind] = kind.key
    ways[BaseModel] = vars
    ways[object] = lambda part: {field.name: getattr(part, field.name) for field in fields(part)}
    return next(way for base, way in ways.items() if issubclass(kind, base))


@cache
def versions() -> dict[str, str]:
    """Python, cytotopics and each library it requires."""
    required = [line for line in metadata.requires("cytotopics") or [] if "extra ==" not in line]
    names = ["cytotopics", *(re.split(r"[^\w.-]", line)[0] for line in required)]
    return {"python": platform.python_version()} | {name: metadata.version(name) for name in names}


@cache
def of_source(*parts: str) -> str:
    """The version of these packages or modules of ours, which nobody can forget to raise."""
    package = Path(str(resources.files("cytotopics")))
    paths = (path for part in parts for path in (package / part, *(package / part).rglob("*")))
    return of(
        [file_digest(p) for p in sorted(paths) if p.is_file() and "__pycache__" not in p.parts]
    )


@cache
def of_code() -> str:
    """Changes with any of our source, or any library."""
    return of({name: each for name, each in versions().items() if name != "python"}, of_source(""))
