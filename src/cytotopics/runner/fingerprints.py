"""Fingerprints of inputs, settings and code: equal fingerprints mean a result can be reused."""

import hashlib
import json
import os
import platform
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields
from functools import cache
from importlib import metadata, resources
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from cytotopics.errors import InputError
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


class FileWatch:
    """Notices that a sample's file was written to, even if its content and date were put back."""

    def __init__(self, paths: Iterable[tuple[str, Path]]) -> None:
        self._seen: dict[str, dict[Path, Any]] = {}
        self.digests: dict[Path, str] = {}
        for sample, path in paths:
            self._seen.setdefault(sample, {})[path] = _stamp(path)

    @contextmanager
    def reading_ahead(self) -> Iterator[None]:
        """Fill in as many `digests` as another core can while the block runs."""
        over = threading.Event()

        def read() -> None:
            for path in dict.fromkeys(path for own in self._seen.values() for path in own):
                with suppress(OSError):
                    if not over.is_set() and path.is_file():
                        self.digests[path] = file_digest(path)

        threading.Thread(target=read, daemon=True).start()
        try:
            yield
        finally:
            over.set()

    def require_unchanged(self, sample: str) -> None:
        """Call it between reading a file and storing a result under the file's fingerprint."""
        for path, stamp in self._seen.get(sample, {}).items():
            if _stamp(path) != stamp:
                raise InputError(f"{path} changed during the run. Run again once it is left alone.")


def _stamp(path: Path) -> tuple[int, ...] | None:
    with suppress(OSError), path.open("rb") as file:  # network drives update dates on opening
        status = os.fstat(file.fileno())
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None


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
