"""What a stage may use while it is built: workers, progress, and a store of finished jobs."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from cytotopics.errors import Problems
from cytotopics.frozen import AS_BYTES, Frozen
from cytotopics.runner import fingerprints
from cytotopics.runner.entries import SEAL_BYTES, read_entry, write_entry
from cytotopics.runner.executor import Executor
from cytotopics.runner.input_files import FileWatch
from cytotopics.runner.progress import Progress

Fitted = TypeVar("Fitted", bound=Frozen)
Part = TypeVar("Part", bound=Frozen)
Item = TypeVar("Item")
Result = TypeVar("Result")


class OnDisk(Mapping[str, Fitted]):
    """Each sample's result, read only when asked for, so that the cohort's never fill memory."""

    def __init__(self, kind: type[Fitted], paths: dict[str, Path]) -> None:
        self._kind, self._paths = kind, paths

    def __getitem__(self, sample: str) -> Fitted:
        return self._kind.model_validate_json(self._paths[sample].read_bytes()[SEAL_BYTES:])

    def read_as(self, part: type[Part]) -> "OnDisk[Part]":
        """With only the fields that `part` has, which must ignore the others."""
        return OnDisk(part, self._paths)

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)


class Work:
    """`seconds` and `files` say what was done, and `used` which stored jobs were asked for."""

    def __init__(
        self, folder: Path, executor: Executor, progress: Progress, watch: FileWatch
    ) -> None:
        self.workers = executor.threads
        self.progress = progress
        self.seconds: dict[str, float] = {}
        self.files: dict[str, dict[str, int]] = {}
        self.used: set[Path] = set()
        self._folder, self._executor, self._watch = folder, executor, watch

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        """Time a block, and show that it is running."""
        self.progress(name, 0, None)
        start = time.perf_counter()
        yield
        self.progress.finish(name)
        self.seconds[name] = round(self.seconds.get(name, 0) + time.perf_counter() - start, 3)

    def map(
        self, name: str, calls: Mapping[str, Callable[[], Result]]
    ) -> Iterator[tuple[str, Result]]:
        """Run one call per sample on the workers, yielding results as they come."""
        problems = Problems()
        guarded = {sample: partial(_guarded, call) for sample, call in calls.items()}
        with self.step(name):
            for done, (sample, (result, found)) in enumerate(self._executor.map(guarded), 1):
                self.progress(name, done, len(calls))
                self._watch.require_unchanged(sample)
                problems.add(*found)
                if not found:
                    yield sample, result
        problems.found.sort()
        problems.raise_any()

    def spread(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """`map` on this machine's cores. Only what can be pickled gets a process of its own."""
        calls = {at: partial(function, item) for at, item in enumerate(items)}
        done = dict(self._executor.map(calls, here=True))
        return [done[at] for at in calls]

    def start(self, call: Callable[[], Result]) -> "Future[Result]":
        """As `spread`, for one call that goes on while the caller does something else."""
        return self._executor.here.submit(call)

    def begin(self, call: Callable[[], Result]) -> Callable[[], Result]:
        """As `start`, for a call that may be long. What it gives back waits for the result."""
        return self._executor.here.begin(call)

    def kept(self, name: str, calls: Sequence["partial[bytes]"], version: Any) -> list[bytes]:
        """As `spread`, but each result is stored and reused, by its call and `version`."""
        paths = [self._entry(version, x.func.__qualname__, x.args, x.keywords) for x in calls]
        made = {path: text for path in paths if (text := read_entry(path))}
        missing = {path: call for path, call in zip(paths, calls, strict=True) if path not in made}
        self.files[name] = {"computed": len(missing), "reused": len(made)}
        with self.step(name):
            for done, (path, text) in enumerate(self._executor.map(missing, here=True), 1):
                self.progress(name, done, len(missing))
                write_entry(path, text)
                made[path] = text
        return [made[path] for path in paths]

    def each(
        self, name: str, kind: type[Fitted], calls: Mapping[str, "partial[Fitted]"], version: Any
    ) -> OnDisk[Fitted]:
        """As `map`, but each result is stored and reused, by its call's arguments and `version`."""
        shared = {id(part): part for call in calls.values() for part in call.args}
        keys = {place: fingerprints.of(part) for place, part in shared.items()}
        paths = {
            sample: self._entry(
                name, version, [keys[id(part)] for part in call.args], call.keywords
            )
            for sample, call in calls.items()
        }
        missing = {s: partial(_dump, calls[s]) for s, path in paths.items() if not read_entry(path)}
        self.files.setdefault(name, {"computed": len(missing), "reused": len(calls) - len(missing)})
        for sample, text in self.map(name, missing):
            write_entry(paths[sample], text)
        return OnDisk(kind, paths)

    def once(self, kind: type[Fitted], call: Callable[[], Fitted], depends_on: Any) -> Fitted:
        """Make one result for the whole cohort here, unless it is stored."""
        path = self._entry(kind.__name__, depends_on)
        if not (text := read_entry(path)):
            write_entry(path, text := _dump(call))
        return kind.model_validate_json(text)

    def _entry(self, *depends_on: Any) -> Path:
        path = self._folder / fingerprints.of(*depends_on)
        self.used.add(path)
        return path


def _dump(call: Callable[[], Frozen]) -> bytes:
    return call().model_dump_json(context=AS_BYTES).encode()


def _guarded(call: Callable[[], Any]) -> tuple[Any, list[str]]:
    """One bad file should not hide the next: its problems come back as a value."""
    problems = Problems()
    with problems.catch():
        return call(), []
    return None, problems.found
