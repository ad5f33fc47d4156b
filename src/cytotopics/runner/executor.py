"""Maps work over files: on this machine's cores, or on a Dask cluster."""

import copyreg
import io
import pickle
import queue
from collections.abc import Callable, Iterator, Mapping
from concurrent import futures
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, NoReturn, TypeVar

from cytotopics.errors import InputError
from cytotopics.runner import fingerprints
from cytotopics.runner.helpers import Helpers, keep_freed_memory
from cytotopics.tables.event_table import EventTable

Key = TypeVar("Key")
Result = TypeVar("Result")

CONNECT_SECONDS = 30
_FEWEST_BUNDLES, _MOST_IN_BUNDLE = 128, 8
_UNDONE = object()


@dataclass(frozen=True)
class Executor:
    """`here` has this machine's `threads` cores. A `cluster` takes over the work on files."""

    here: "_Cores"
    threads: int
    cluster: futures.Executor | None = None

    def map(
        self, jobs: Mapping[Key, Callable[[], Result]], here: bool = False
    ) -> Iterator[tuple[Key, Result]]:
        """Yield each job's name and result as it finishes, with few results waiting at once."""
        run = partial(_run, code=fingerprints.of_code())
        if here or self.cluster is None:
            calls = ((name, partial(run, job)) for name, job in jobs.items())
            yield from _as_finished(self.here, calls, 4 * self.threads)
            return
        # Dask spends longer on a task than we do on a small file, and longer on objects than bytes.
        names, size = list(jobs), min(len(jobs) // _FEWEST_BUNDLES or 1, _MOST_IN_BUNDLE)
        bundles = (names[start : start + size] for start in range(0, len(names), size))
        sent = ((own, partial(run, _bundled([jobs[x] for x in own]))) for own in bundles)
        for own, results in _as_finished(self.cluster, sent, 2 * _FEWEST_BUNDLES):
            yield from zip(own, pickle.loads(results), strict=True)


def _as_finished(
    pool: futures.Executor, calls: Iterator[tuple[Key, Callable[[], Result]]], most: int
) -> Iterator[tuple[Key, Result]]:
    running: dict[futures.Future[Result], Key] = {}
    finished = queue.SimpleQueue[futures.Future[Result]]()
    try:
        while True:
            for name, call in islice(calls, most - len(running)):
                running[future := pool.submit(call)] = name
                future.add_done_callback(finished.put)
            if not running:
                return
            future = finished.get()
            yield running.pop(future), future.result()
    finally:
        for future in running:
            future.cancel()


def _bundled(jobs: list[Callable[[], Any]]) -> Callable[[], bytes]:
    return partial(_unbundle, pickle.dumps(jobs, pickle.HIGHEST_PROTOCOL))


def _unbundle(jobs: bytes) -> bytes:
    keep_freed_memory()
    return pickle.dumps([job() for job in pickle.loads(jobs)], pickle.HIGHEST_PROTOCOL)


class _Cores(futures.ThreadPoolExecutor):
    """Each thread finds its job a place, and hands it to that helper or does it itself.

    So it does any job that a helper fails at. Jobs change nothing, and an error then rises here.
    """

    def __init__(self, workers: int, helpers: Helpers) -> None:
        super().__init__(2 * workers - 1)
        self._helpers = helpers

    def submit(self, function: Callable[..., Any], /, *args: Any, **named: Any) -> Any:
        return super().submit(self._do, partial(function, *args, **named))

    def begin(self, job: Callable[[], Result]) -> Callable[[], Result]:
        """What no helper does is left to the caller, whom Ctrl-C can stop, unlike a thread."""
        asked = super().submit(self._do, job, lambda: _UNDONE)
        return lambda: job() if asked.result() is _UNDONE else asked.result()

    def _do(self, job: Callable[[], Any], instead: Callable[[], Any] | None = None) -> Any:
        with self._helpers.place() as helper:
            if helper:
                with suppress(Exception):
                    return helper.ask(_pickled(job))
            return None if self._helpers.stopped else (instead or job)()


def _pickled(job: Callable[[], Any]) -> bytes:
    pickler = pickle.Pickler(stream := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = copyreg.dispatch_table | {EventTable: _stay}
    pickler.dump(job)
    return stream.getvalue()


def _stay(table: EventTable) -> NoReturn:
    raise pickle.PicklingError("Another process would have to parse the table again.")


def _run(job: Callable[[], Result], code: str) -> Result:
    if code != fingerprints.of_code():
        raise InputError(
            "A Dask worker has other versions of cytotopics or its libraries than this process. "
            "Start the workers from the same environment."
        )
    return job()


@contextmanager
def open_executor(workers: int, scheduler: str | None, helpers: Helpers) -> Iterator[Executor]:
    """This machine's cores, and the Dask cluster behind `scheduler` if there is one."""
    with (
        _Cores(workers, helpers) as here,
        _cluster(scheduler) if scheduler is not None else nullcontext() as cluster,
    ):
        try:
            yield Executor(here, workers, cluster)
        except BaseException:
            helpers.stop()  # or their jobs would be waited for
            raise


@contextmanager
def _cluster(scheduler: str) -> Iterator[futures.Executor]:
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise InputError(
            '--scheduler needs Dask. Install cytotopics with its dask extra: pip install ".[dask]"'
        ) from error
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler} ({error}). "
            "Check the address, or leave out --scheduler to run here."
        ) from error
    with client:
        try:
            yield client.get_executor(pure=False)
        except (KilledWorker, futures.CancelledError) as error:
            raise InputError(
                f"The Dask cluster at {scheduler} gave up: its scheduler stopped, or one file "
                "killed several workers. Check their memory and time limits, and run again to "
                "carry on from here."
            ) from error
