"""Further Python processes, as threads of one process take turns at all but the inner loops.

This module is light, so that they can start while the run's own process is still importing.
"""

import atexit
import ctypes
import gc
import os
import pickle
import platform
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module

MOST_HELPERS = 7  # each holds its own copy of the libraries
_ONE_THREAD = [f"{x}_NUM_THREADS" for x in ("OMP", "OPENBLAS", "MKL")] + ["VECLIB_MAXIMUM_THREADS"]
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # as in malloc.h
# Ctrl-C reaches every process of a terminal, and is for the run's own to answer.
_START = "import signal; signal.signal(2, signal.SIG_IGN); import {0}; {0}.serve({1!r})"


class Helper:
    """A process that does one job at a time, and ends when ours does."""

    def __init__(self, imports: str) -> None:
        path = os.pathsep.join(map(os.path.abspath, sys.path))
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START.format(__name__, imports)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | dict.fromkeys(_ONE_THREAD, "1") | {"PYTHONPATH": path},
            pipesize=1 << 19,
        )
        self._sending, self._receiving = threading.Lock(), threading.Lock()

    def ask(self, job: bytes) -> object:
        """The result of a pickled call. It raises if there is none, for whatever reason."""
        assert self._process.stdin and self._process.stdout
        with ExitStack() as turn:
            with self._sending:
                pickle.dump(job, self._process.stdin)
                self._process.stdin.flush()
                turn.enter_context(self._receiving)  # so answers are taken in the jobs' order
            answer = pickle.load(self._process.stdout)
        return pickle.loads(answer)

    def stop(self) -> None:
        with suppress(OSError), self._process:
            self._process.kill()


class Helpers:
    """The places for jobs: at first all in this process, until each helper takes one over.

    When all are taken, one more job can wait at each helper, which then need not wait for us.
    """

    def __init__(self, workers: int) -> None:
        self.ready, self.started, self.stopped = threading.Semaphore(0), list[Helper](), False
        self._places = queue.PriorityQueue[tuple[int, int, Helper | None]]()
        for number in range(workers):
            self._places.put((1, number, None))

    def admit(self, helper: Helper, get_ready: Callable[[], object]) -> None:
        with suppress(Exception):
            helper.ask(pickle.dumps(get_ready))
            for rank in (0, 2):
                self._places.put((rank, id(helper), helper))
            self.ready.release()

    @contextmanager
    def place(self) -> Iterator[Helper | None]:
        """A helper, or None for this process."""
        while (place := self._places.get())[2] is None and self.ready.acquire(blocking=False):
            pass
        try:
            yield place[2]
        finally:
            self._places.put(place)

    def stop(self) -> None:
        self.stopped = True
        for helper in self.started:
            helper.stop()


@contextmanager
def start_helpers(
    workers: int, imports: str, get_ready: Callable[[], object] = int
) -> Iterator[Helpers]:
    """One for each worker but the first. No one waits for them: a short run may never use them."""
    keep_freed_memory()
    helpers = Helpers(workers)
    try:
        with suppress(OSError):  # where no more processes are allowed, the threads do all
            helpers.started.extend(Helper(imports) for _ in range(min(workers - 1, MOST_HELPERS)))
        for helper in helpers.started:
            threading.Thread(target=helpers.admit, args=[helper, get_ready], daemon=True).start()
        yield helpers
    finally:
        helpers.stop()


def keep_freed_memory() -> None:
    """Have glibc reuse freed blocks. Faulting them in anew would double a Dask worker's time."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, 30_000_000)
        mallopt(_TRIM_THRESHOLD, 60_000_000)


def collect_seldom() -> None:
    """For a process of our own. Looking for cycles takes a third of its start, and of its end."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def serve(imports: str) -> None:
    """The life of a helper. A job that fails gets an empty answer."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not pass for an answer
    keep_freed_memory()
    collect_seldom()
    import_module(imports)
    while True:
        job, answer = pickle.load(sys.stdin.buffer), b""
        with suppress(Exception):
            answer = pickle.dumps(pickle.loads(job)(), pickle.HIGHEST_PROTOCOL)
        pickle.dump(answer, answers)
        answers.flush()
