"""A run's input files: the fingerprints of their content, and a watch on their staying so."""

import hashlib
import json
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_128

from cytotopics.errors import InputError
from cytotopics.runner.entries import read_entry, write_entry
from cytotopics.store.layout import CACHE

_REMEMBERED = f"{CACHE}/digests"


class Digests(NamedTuple):
    """Of one content. The `quick` one only spares a later run the work of finding the other."""

    quick: str
    sha256: str


def digests_of(path: Path, last: Digests | None = None) -> Digests:
    """Every byte is read, as a file's date and size can stay the same when its content does not."""
    with path.open("rb") as file:
        if last and hashlib.file_digest(file, xxh3_128).hexdigest() == last.quick:
            return last
        file.seek(0)
        quick, sha256 = xxh3_128(), hashlib.sha256()
        while block := file.read(1 << 18):
            quick.update(block)
            sha256.update(block)
    return Digests(quick.hexdigest(), sha256.hexdigest())


def last_digests(out: Path) -> dict[Path, Digests]:
    """Those of the inputs of the last run into this folder."""
    with suppress(OSError):  # the run will say what is wrong with the folder
        stored = json.loads(read_entry(out / _REMEMBERED) or "{}")
        return {Path(path): Digests(*both) for path, both in stored.items()}
    return {}


def remember_digests(out: Path, digests: Mapping[Path, Digests]) -> None:
    write_entry(out / _REMEMBERED, json.dumps({str(p): x for p, x in digests.items()}).encode())


class FileWatch:
    """Notices that a sample's file was written to, even if its content and date were put back."""

    def __init__(self, paths: Iterable[tuple[str, Path]]) -> None:
        self._seen: dict[str, dict[Path, object]] = {}
        self.digests: dict[Path, Digests] = {}
        for sample, path in paths:
            self._seen.setdefault(sample, {})[path] = _stamp(path)

    @contextmanager
    def reading_ahead(self, out: Path) -> Iterator[None]:
        """Fill in as many `digests` as another core can while the block runs."""
        over, last = threading.Event(), last_digests(out)

        def read() -> None:
            for path in dict.fromkeys(path for own in self._seen.values() for path in own):
                with suppress(OSError):
                    if not over.is_set() and path.is_file():
                        self.digests[path] = digests_of(path, last.get(path))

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
