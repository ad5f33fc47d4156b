"""One file of the cache, which is there whole or not at all."""

import hashlib
from contextlib import suppress
from pathlib import Path

SEAL_BYTES = 32


def write_entry(path: Path, text: bytes) -> None:
    """Store text whole or not at all, behind its checksum."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_suffix(".tmp")
    unfinished.write_bytes(hashlib.sha256(text).digest() + text)
    unfinished.replace(path)


def read_entry(path: Path) -> bytes | None:
    """The stored text, or None if it is missing or damaged."""
    with suppress(FileNotFoundError):
        stored = path.read_bytes()
        if hashlib.sha256(text := stored[SEAL_BYTES:]).digest() == stored[:SEAL_BYTES]:
            return text
    return None
