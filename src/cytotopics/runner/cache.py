"""Stages, each stored under a fingerprint of its inputs, settings and version, and reused."""

import json
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from cytotopics.runner import fingerprints
from cytotopics.runner.entries import read_entry, write_entry
from cytotopics.runner.executor import Executor
from cytotopics.runner.input_files import FileWatch, digests_of, last_digests, remember_digests
from cytotopics.runner.progress import Progress
from cytotopics.runner.work import Work
from cytotopics.store.layout import CACHE, file_digest, is_in_layout, panel_folder, to_json
from cytotopics.store.migrations import escape_cached_tables
from cytotopics.store.stored import Stored
from cytotopics.store.writer import Writer

_STAGE_RECORD = "stage"


@dataclass(frozen=True)
class Stage:
    """One stage of a run: everything its results depend on, and how to make them.

    `version` must change with any change to what it writes. One that users do not know by name is
    `part_of` another, whose time and stored jobs it shares. No two stages write the same file.
    `ahead` starts some of its work, which then goes on beside earlier stages.
    """

    name: str
    depends_on: tuple[Any, ...]
    build: Callable[[Work, Writer], None]
    part_of: str | None = None
    version: int | str = 1
    panel: str = ""
    ahead: Callable[[Work], None] | None = None

    @cached_property
    def key(self) -> str:
        return fingerprints.of(self.version, self.depends_on)

    @property
    def label(self) -> str:
        return f"{self.name} ({self.panel})" if self.panel else self.name


class Cache:
    """The stages of one results folder, whose lock the caller holds.

    What the last run published there is a second copy, so the cache can be deleted at no loss.
    """

    def __init__(
        self,
        folder: Path,
        published: Stored,
        executor: Executor,
        progress: Progress,
        watch: FileWatch,
    ) -> None:
        self._timings: dict[str, dict[str, Any]] = {}
        self._folder, self._published, self._progress = folder, published.record, progress
        self._watch = watch
        self._work = partial(Work, executor=executor, progress=progress, watch=watch)

    def hash_files(self, paths: Sequence[Path]) -> dict[Path, str]:
        known, last = self._watch.digests.copy(), last_digests(self._folder)
        calls = {str(p): partial(digests_of, p, last.get(p)) for p in paths if p not in known}
        with self._progress.stage():
            found = self._work(self._folder).map("reading files", calls)
            known |= {Path(path): digests for path, digests in found}
        remember_digests(self._folder, known)
        return {path: digests.sha256 for path, digests in known.items()}

    @property
    def timings(self) -> dict[str, dict[str, Any]]:
        """By stage: `seconds`, `reused`, and what was computed."""
        return {name: timing for name, timing in self._timings.items() if "reused" in timing}

    def find(self, stage: Stage) -> Stored | None:
        """The stage's results, if they are there."""
        return self.get(stage) if self._stored(stage)[1] else None

    def begin(self, stage: Stage) -> None:
        """Let spare cores work ahead for a stage, unless its results are there."""
        start, work = time.perf_counter(), self._work(self._folder)
        if stage.ahead and work.workers > 1 and not self._stored(stage)[1]:
            with self._progress.stage():
                stage.ahead(work)
            timing = self._timings.setdefault(stage.part_of or stage.name, {"seconds": 0})
            timing["seconds"] += time.perf_counter() - start

    def get(self, stage: Stage) -> Stored:
        """The stage's results, built first unless they are there."""
        start, (place, record) = time.perf_counter(), self._stored(stage)
        timing = self._timings.setdefault(stage.part_of or stage.name, {"seconds": 0})
        reused, record = record is not None, record or self._build(stage, place, timing)
        seconds = time.perf_counter() - start
        timing["seconds"] = round(timing["seconds"] + seconds, 3)
        if stage.part_of is None:
            timing["reused"] = reused and timing.get("reused", True)
            self._progress.console.print(
                f"{stage.label}: {'reused' if reused else f'{seconds:.1f} s'}"
            )
        made_by = {stage.label: record | {"key": place.name, "files": list(record["files"])}}
        return Stored(record | {"made_by": made_by}, {n: place / n for n in record["files"]})

    def _home(self, stage: Stage) -> Path:
        return self._folder / CACHE / (f"panels/{panel_folder(stage.panel)}" if stage.panel else "")

    def _stored(self, stage: Stage) -> tuple[Path, dict[str, Any] | None]:
        place = self._home(stage) / stage.name / stage.key
        record = _whole_record(place) or self._recover(stage, place)
        if record and escape_cached_tables(place, record, stage.panel):
            record = _finish(place, record)
        return place, record

    def _build(self, stage: Stage, place: Path, timing: dict[str, Any]) -> dict[str, Any]:
        jobs = self._home(stage) / (stage.part_of or stage.name) / "jobs"
        work, out = self._work(jobs), Writer(_emptied(place), stage.panel)
        with self._progress.stage():
            stage.build(work, out)
        timing["files"], steps = (
            work.files | timing.get("files", {}),
            timing.setdefault("steps", {}),
        )
        steps |= {name: round(steps.get(name, 0) + x, 3) for name, x in work.seconds.items()}
        for unused in set() if stage.part_of else set(jobs.glob("*")) - work.used:
            unused.unlink()
        written = sorted(path for path in place.rglob("*") if path.is_file())
        files = {path.relative_to(place).as_posix(): file_digest(path) for path in written}
        return _finish(place, out.record() | {"files": files})

    def _recover(self, stage: Stage, place: Path) -> dict[str, Any] | None:
        """Take the stage back from the published results, if they hold it unchanged."""
        record = dict(self._published.get("made_by", {}).get(stage.label, {}))
        if record.pop("key", None) != place.name:
            return None
        record["files"] = {name: self._published["files"].get(name) for name in record["files"]}
        if not _are_unchanged(self._folder, record["files"]):
            return None
        _emptied(place)
        for name in record["files"]:
            (place / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self._folder / name, place / name)
        return _finish(place, record)


def _whole_record(place: Path) -> dict[str, Any] | None:
    record = json.loads(read_entry(place / _STAGE_RECORD) or "null")
    return record if record and _are_unchanged(place, record["files"]) else None


def _are_unchanged(folder: Path, files: Mapping[str, str]) -> bool:
    paths = {folder / name: key for name, key in files.items() if is_in_layout(name)}
    return len(paths) == len(files) and all(
        path.is_file() and file_digest(path) == key for path, key in paths.items()
    )


def _emptied(place: Path) -> Path:
    """Make way for a stage. Only its newest results are kept."""
    for old in place.parent.glob("*/"):
        if old.name != "jobs":
            shutil.rmtree(old)
    place.mkdir(parents=True)
    return place


def _finish(place: Path, record: dict[str, Any]) -> dict[str, Any]:
    """A stage counts as there once its record is. The record comes back as a later run reads it."""
    write_entry(place / _STAGE_RECORD, text := to_json(record))
    return json.loads(text)
