"""A whole run. Its work is imported late, so that the helper processes start side by side."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from joblib import cpu_count
from threadpoolctl import threadpool_limits

from cytotopics.errors import InputError, disk_faults
from cytotopics.runner.helpers import Helpers, start_helpers

if TYPE_CHECKING:
    from cytotopics.results import Results
    from cytotopics.study.settings import Study

StrPath = str | os.PathLike[str]

DEFAULT_OUT = "results"
MOST_DEFAULT_WORKERS = 16
_SLOW_IMPORTS = "cytotopics.report.figures.as_png", "cytotopics.stats.statistics", "sklearn.cluster"


def run(
    study: "Study | StrPath",
    out: StrPath | None = None,
    *,
    until: str = "report",
    workers: int | None = None,
    scheduler: str | None = None,
    quiet: bool = False,
) -> "Results":
    """Take a study from its files to the report, reusing each stage that is unchanged.

    Parameters
    ----------
    study
        A `Study`, or a study file.
    out
        The results folder: new, empty, or one that cytotopics wrote. Default: `results`.
    until
        The last stage to compute: "preprocess", "cluster", "topics", "stats" or "report".
    workers
        Cores to use; by default all, up to 16. The results do not depend on it.
    scheduler
        Address of a Dask scheduler, whose workers then do the work on files.
    quiet
        Print no progress.

    Raises
    ------
    InputError
        With every problem found. Earlier results in `out` are then left as they were.
    """
    folder = Path(out or DEFAULT_OUT)
    with disk_faults(folder), start_workers(workers, until) as cores:
        from cytotopics.pipeline.execute import execute, refuse_other_study
        from cytotopics.pipeline.inputs import read_inputs

        inputs = read_inputs(study, ahead=None if workers == 1 else folder)
        if out is None:
            refuse_other_study(folder, inputs)
        return execute(inputs, folder, until, *cores, scheduler, quiet)


def project(
    results: StrPath,
    study: "Study | StrPath",
    out: StrPath,
    *,
    until: str = "report",
    workers: int | None = None,
    quiet: bool = False,
) -> "Results":
    """Score a study's samples on the frozen model of an earlier run, refitting nothing.

    Parameters
    ----------
    results
        The earlier run's folder, or its `model/`.
    study
        The new samples' study. Its tables, panel, compensation, outcomes, `[topics] content`
        and `[stats]` are used; the model decides the rest.
    out, until, workers, quiet
        As for `run`.
    """
    with disk_faults(out), start_workers(workers, until) as cores:
        from cytotopics.pipeline.execute import execute
        from cytotopics.pipeline.inputs import read_inputs
        from cytotopics.pipeline.model import read_model

        model = read_model(Path(results).absolute())
        inputs = read_inputs(study, model, None if workers == 1 else Path(out))
        return execute(inputs, Path(out), until, *cores, None, quiet)


@contextmanager
def start_workers(asked: int | None, until: str) -> Iterator[tuple[int, Helpers]]:
    """How many there are, and the helpers, which get ready while the caller goes on."""
    if asked is not None and asked < 1:
        raise InputError(f"--workers is {asked}. Give 1 or more.")
    workers = asked or min(cpu_count(), MOST_DEFAULT_WORKERS)
    with start_helpers(workers, "cytotopics.cells.steps", partial(_get_ready, until)) as helpers:
        from cytotopics.pipeline.compiling import compiling_ahead

        with compiling_ahead(workers), threadpool_limits(1):  # idle BLAS threads spin
            yield workers, helpers


def _get_ready(until: str) -> None:
    """What a helper does while the run's own process checks the study."""
    from cytotopics.pipeline.compiling import FIRST_KERNELS, compile_kernels

    compile_kernels(FIRST_KERNELS)
    if until == "report":
        for module in _SLOW_IMPORTS:
            import_module(module)
