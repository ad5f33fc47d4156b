"""Maps work over files: on this machine's cores, or on a Dask cluster."""

import copyreg
import io
import pickle
import queue
from collections.abc import Callable, Iterator, Mapping
from concurrent import futures
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, NoReturn, TypeVar

from cytotopics.errors import InputError
from cytotopics.runner import fingerprints
from cytotopics.runner.helpers import Helpers
from cytotopics.tables.event_table import EventTable

Key = TypeVar("Key")
Result = TypeVar("Result")

CONNECT_SECONDS = 30
_JOBS_ON_CLUSTER = 512


@dataclass(frozen=True)
class Executor:
    """`pool` takes the work on files, and `here` what stays on this machine's `threads` cores."""

    pool: futures.Executor
    in_flight: int
    here: futures.Executor
    threads: int

    def map(
        self, jobs: Mapping[Key, Callable[[], Result]], here: bool = False
    ) -> Iterator[tuple[Key, Result]]:
        """Yield each job's name and result as it finishes, with few results waiting at once."""
        pool, waiting = self.here if here else self.pool, iter(jobs.items())
        running: dict[futures.Future[Any], Key] = {}
        finished = queue.SimpleQueue[futures.Future[Any]]()
        try:
            while True:
                for name, job in islice(waiting, self.in_flight - len(running)):
                    running[future := pool.submit(_run, job, fingerprints.of_code())] = name
                    future.add_done_callback(finished.put)
                if not running:
                    return
                future = finished.get()
                yield running.pop(future), future.result()
        finally:
            for future in running:
                future.cancel()


class _Cores(futures.ThreadPoolExecutor):
    """Each thread finds its job a place, and hands it to that helper or does it itself.

    So it does any job that a helper fails at. Jobs change nothing, and an error then rises here.
    """

    def __init__(self, workers: int, helpers: Helpers) -> None:
        super().__init__(2 * workers - 1)
        self._helpers = helpers

    def submit(self, function: Callable[..., Any], /, *args: Any, **named: Any) -> Any:
        return super().submit(self._do, partial(function, *args, **named))

    def _do(self, job: Callable[[], Any]) -> Any:
        with self._helpers.place() as helper:
            if helper:
                with suppress(Exception):
                    return helper.ask(_pickled(job))
            return job()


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
    with _Cores(workers, helpers) as here:
        if scheduler is None:
            yield Executor(here, 4 * workers, here, workers)
        else:
            with _cluster(scheduler) as pool:
                yield Executor(pool, _JOBS_ON_CLUSTER, here, workers)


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
