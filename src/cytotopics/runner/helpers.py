"""Further Python processes, as threads of one process take turns at all but the inner loops.

This module is light, so that they can start while the run's own process is still importing.
"""

import gc
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

MOST_HELPERS = 7  # each holds its own copy of the libraries
_ONE_THREAD = [f"{x}_NUM_THREADS" for x in ("OMP", "OPENBLAS", "MKL")] + ["VECLIB_MAXIMUM_THREADS"]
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
        )

    def ask(self, job: bytes) -> object:
        """The result of a pickled call. It raises if there is none, for whatever reason."""
        assert self._process.stdin and self._process.stdout
        pickle.dump(job, self._process.stdin)
        self._process.stdin.flush()
        return pickle.loads(pickle.load(self._process.stdout))

    def stop(self) -> None:
        with suppress(OSError), self._process:
            self._process.kill()


class Helpers:
    """Those that have started up, and have no job."""

    def __init__(self) -> None:
        self.idle = queue.SimpleQueue[Helper]()

    def admit(self, helper: Helper) -> None:
        with suppress(Exception):
            helper.ask(pickle.dumps(int))
            self.idle.put(helper)


@contextmanager
def start_helpers(workers: int, imports: str) -> Iterator[Helpers]:
    """One for each worker but the first. No one waits for them: a short run may never use them."""
    keep_freed_memory()
    helpers, started = Helpers(), list[Helper]()
    try:
        with suppress(OSError):  # where no more processes are allowed, the threads do all
            started.extend(Helper(imports) for _ in range(min(workers - 1, MOST_HELPERS)))
        for helper in started:
            threading.Thread(target=helpers.admit, args=[helper], daemon=True).start()
        yield helpers
    finally:
        for helper in started:
            helper.stop()


def keep_freed_memory() -> None:
    """Once glibc has freed a block this large, it reuses smaller ones, and faults none in anew."""
    bytes(30_000_000)


@contextmanager
def importing() -> Iterator[None]:
    """Keep the garbage collector from searching the libraries again and again as they load."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def serve(imports: str) -> None:
    """The life of a helper. A job that fails gets an empty answer."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not pass for an answer
    keep_freed_memory()
    with importing():
        import_module(imports)
        gc.freeze()
    while True:
        job, answer = pickle.load(sys.stdin.buffer), b""
        with suppress(Exception):
            answer = pickle.dumps(pickle.loads(job)(), pickle.HIGHEST_PROTOCOL)
        pickle.dump(answer, answers)
        answers.flush()
