"""On a first run, cores that would stand idle compile the kernels that later steps need.

They go into numba's cache on disk, where the run finds them. It never waits for one.
"""

import os
import pickle
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from importlib import import_module
from typing import Any

from numba.core import event
from numba.core.types import b1, f4, f8, i4, intp, none, u2, u4, uintp

from cytotopics.runner import helpers
from cytotopics.runner.helpers import Helper

_SINGLES, _CELLS, _DOUBLES, _TABLE = f4[::1], f4[:, ::1], f8[::1], f8[:, ::1]
_ROWS, _NODES, _COUNTS = intp[::1], u4[::1], u4[:, :, ::1]
_LINES, _BINS = (_SINGLES, _SINGLES), (_DOUBLES, _DOUBLES, _SINGLES)
_GRAPH = _NODES, _NODES, _SINGLES, _DOUBLES, f8, _NODES, _DOUBLES, _NODES
_EM = _TABLE, f8[:, :, ::1], _DOUBLES, _DOUBLES, b1, f8, intp

# In the order of need, with the types of their arguments. Each helper readies the first ones.
FIRST_KERNELS: list[tuple[Any, ...]] = [
    ("cells.scaler._look_up", *_LINES, u4[::1], _SINGLES, u4[::1], _CELLS),
    ("cells.qc.checks._turn", _CELLS, uintp[::1], _CELLS, intp),
    ("cells.qc.medians._select", i4[::1], i4[::1], i4[:, ::1]),
    ("cells.qc.flow_rate._peel", _DOUBLES, _ROWS, _ROWS, _ROWS, _DOUBLES),
]
LATER_KERNELS: list[tuple[Any, ...]] = [
    ("cells.batches.correction._add_offsets", _CELLS, _ROWS, *_LINES, f4[:, :, ::1], _CELLS),
    ("cells.staining.warp._add", _CELLS, uintp[::1], *_LINES, _CELLS),
    ("cells.clustering.labeller._standardise", _SINGLES, *_LINES, _SINGLES),
    ("cells.clustering.labeller._highest", _CELLS, intp, _ROWS),
    ("cells.clustering.neighbours._keep_best", _CELLS, _ROWS, _ROWS, _CELLS, i4[:, ::1]),
    ("cells.clustering.graph._count_shared", u4[:, ::1], _ROWS, _CELLS),
    ("cells.clustering.leiden._move", *_GRAPH, b1, _NODES, b1[::1], _DOUBLES, _NODES),
    ("cells.clustering.cell_summary._accumulate", _CELLS, u2[::1], _ROWS, _TABLE, _TABLE),
    ("cells.levels.histograms._add", _SINGLES, u2[:, ::1], *_BINS, i4[::1], u4[::1], _COUNTS),
    ("cells.levels.histograms._summarise", _COUNTS, _ROWS, f8[:, :, ::1]),
    ("topics.kernels.climb", _TABLE, _TABLE, _ROWS, none, *_EM),
    ("cells.clustering.umap._move", _CELLS, u4[:, ::1], _SINGLES, _SINGLES, _SINGLES, f4),
]


def find_kernel(name: str) -> Any:
    module, _, function = name.rpartition(".")
    return getattr(import_module(f"cytotopics.{module}"), function)


def compile_kernels(kernels: list[tuple[Any, ...]]) -> None:
    """Or load them, if they are in the cache."""
    for name, *types in kernels:
        find_kernel(name).compile(tuple(types))


def _compile_later() -> None:
    if hasattr(os, "nice"):  # Windows has none
        os.nice(19)
    compile_kernels(LATER_KERNELS)


class _FirstRun(event.Listener):
    """A run that has to compile one kernel will have to compile the rest."""

    helper: Helper | None = None

    def on_start(self, event: event.Event) -> None:
        if self.helper is None:
            with suppress(OSError):
                self.helper = Helper(__name__)
                threading.Thread(target=_compile_in, args=[self.helper], daemon=True).start()

    def on_end(self, event: event.Event) -> None:
        pass


def _compile_in(helper: Helper) -> None:
    with suppress(Exception):
        helper.ask(pickle.dumps(_compile_later))
    helper.stop()


@contextmanager
def compiling_ahead(workers: int) -> Iterator[None]:
    """It starts a process only once a kernel turns out to be missing from the cache."""
    first_run, allowed = _FirstRun(), min(workers - 1, helpers.MOST_HELPERS)
    try:
        with event.install_listener("numba:compile", first_run) if allowed else nullcontext():
            yield
    finally:
        if first_run.helper:
            first_run.helper.stop()
