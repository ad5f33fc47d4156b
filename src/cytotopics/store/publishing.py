"""Claiming a results folder and publishing into it, so that nothing of the user's is lost."""

import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any
from unicodedata import normalize

from filelock import FileLock, Timeout

from cytotopics.errors import InputError
from cytotopics.store import layout
from cytotopics.store.folder import last_results
from cytotopics.store.stored import Stored

_DESKTOP_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


@contextmanager
def claim(folder: Path, inputs: Collection[Path]) -> Iterator[Stored]:
    """Lock `folder` for this run and yield its last results, if it is new, empty or ours."""
    cache = folder / layout.CACHE
    for path in map(str, (folder, *inputs)):
        if path != (shown := path.encode(errors="replace").decode()):
            raise InputError(f"The name {shown} is not in UTF-8. Rename what holds the '?'.")
    if not (last_results(folder).record or cache.is_dir() or _is_vacant(folder)):
        raise InputError(
            f"{folder} exists and was not written by cytotopics. "
            "Name a new or empty folder with --out."
        )
    _refuse_inputs_inside(folder, inputs)
    cache.mkdir(parents=True, exist_ok=True)
    lock = FileLock(cache / "lock")
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        raise InputError(
            f"Another run is using {folder}. Wait for it, or name another folder with --out."
        ) from error
    try:
        yield last_results(folder)
    finally:
        lock.release()


def _is_vacant(folder: Path) -> bool:
    if not folder.is_dir():
        return not folder.exists()
    return {path.name for path in folder.iterdir()} <= _DESKTOP_LITTER


def _refuse_inputs_inside(folder: Path, inputs: Collection[Path]) -> None:
    """Places are compared on disk, as links and letter case give one place many names."""
    owned = [folder / name for name in layout.OWNED if (folder / name).exists()]
    files = {path.resolve() for path in inputs if not _same(path, folder / layout.ANNOTATIONS)}
    places = files | {parent for file in files for parent in file.parents}
    inside = {place for place in places if any(map(place.samefile, owned))}
    for path in sorted(files):
        if inside & {path, *path.parents}:
            raise InputError(
                f"{path} is an input of this run, and lies among the results it would replace. "
                "Copy it out of the folder, or name another folder with --out."
            )


def _same(one: Path, other: Path) -> bool:
    return one.exists() and other.exists() and one.samefile(other)


def publish(folder: Path, new: Stored, inputs: Collection[Path]) -> list[Path]:
    """Replace the folder's results by `new`. Returns where hand-edited files were moved.

    Everything is copied beside its place first, so a full disk leaves the earlier results whole.
    While files are swapped, `run.json` says that the folder is incomplete, and lists for each
    file both versions that are ours.
    """
    last = last_results(folder).record
    ours = _versions(last)
    if _named(last) not in (None, _named(new.record)):  # its names would be gone from the folder
        ours.pop(layout.ANNOTATIONS, None)
    wanted: dict[str, str] = dict(new.record["files"])
    if any(_same(path, folder / layout.ANNOTATIONS) for path in inputs):
        # It is the user's from now on, so a run that no longer reads it will set it aside.
        ours.pop(layout.ANNOTATIONS, None)
        wanted.pop(layout.ANNOTATIONS, None)
    present = _present(folder, ours, wanted)
    outdated = [name for name, key in present.items() if key != wanted.get(name)]
    edited = [name for name in outdated if present[name] not in ours.get(name, ())]
    missing = [name for name, key in wanted.items() if key != present.get(name)]

    staging = folder / layout.CACHE / "publish"
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    for number, name in enumerate(missing):
        (staging / str(number)).write_bytes(new.read(name))
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
    either = ours | {name: [*ours.get(name, ()), key] for name, key in wanted.items()}
    swapping = layout.stamp() | {"complete": False, "files": either}
    (staging / "swapping").write_bytes(layout.to_json(swapping))
    (staging / "record").write_bytes(
        layout.to_json(new.record | {"files": wanted, "complete": True})
    )

    moved = [_set_aside(folder, name) for name in edited]
    (staging / "swapping").replace(folder / layout.RECORD)
    for name in outdated:
        (folder / name).unlink(missing_ok=True)
    for number, name in enumerate(missing):
        (staging / str(number)).replace(folder / name)
    (staging / "record").replace(folder / layout.RECORD)
    emptied = {folder / parent for name in outdated for parent in Path(name).parents}
    for parent in sorted(emptied, reverse=True):
        if not (parent.is_symlink() or any(parent.iterdir())):
            parent.rmdir()
    return moved


def _named(record: dict[str, Any]) -> str | None:
    """The clustering that a run gave the user's names to, if any."""
    return record.get("summary", {}).get("annotations", {}).get("clustering")


def _versions(record: dict[str, Any]) -> dict[str, list[str]]:
    """By file, the fingerprints of what we may have left there."""
    listed = record.get("files", {}).items()
    return {
        n: [keys] if isinstance(keys, str) else keys for n, keys in listed if layout.is_in_layout(n)
    }


def _present(folder: Path, earlier: Collection[str], wanted: Collection[str]) -> dict[str, str]:
    """Fingerprints of the files in place. Where case is ignored, each counts under one name."""
    present: dict[str, str] = {}
    spellings: dict[str, Path] = {}
    for name in dict.fromkeys([*earlier, *wanted]):
        path = folder / name
        first = spellings.setdefault(normalize("NFC", name).casefold(), path)
        if path.is_file() and (first is path or not _same(first, path)):
            present[name] = layout.file_digest(path)
    return present


def _set_aside(folder: Path, name: str) -> Path:
    source = folder / name
    (folder / layout.EDITED).mkdir(exist_ok=True)
    places = (folder / layout.EDITED / f"{source.stem}-{n}{source.suffix}" for n in count(1))
    return source.rename(next(place for place in places if not place.exists()))
