"""A whole run: check the study, take it through the stages, and publish the results."""

import os
from pathlib import Path

from joblib import cpu_count
from threadpoolctl import threadpool_limits

from cytotopics.cells.copies import refuse_copies
from cytotopics.errors import InputError, disk_faults, suggestion
from cytotopics.pipeline.inputs import Context, Inputs, read_inputs
from cytotopics.pipeline.model import read_model
from cytotopics.pipeline.stages import STAGES, compute, with_early_page
from cytotopics.results import Results
from cytotopics.runner.cache import Cache
from cytotopics.runner.executor import open_executor
from cytotopics.runner.progress import Progress
from cytotopics.store import publishing
from cytotopics.store.folder import last_results
from cytotopics.store.stored import Stored
from cytotopics.study.settings import Study
from cytotopics.wording.warnings import warning

StrPath = str | os.PathLike[str]

DEFAULT_OUT = "results"
MOST_DEFAULT_WORKERS = 16


def run(
    study: Study | StrPath,
    out: StrPath | None = None,
    *,
    until: str = "report",
    workers: int | None = None,
    scheduler: str | None = None,
    quiet: bool = False,
) -> Results:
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
    with disk_faults(out or DEFAULT_OUT):
        inputs = read_inputs(study)
        if out is None:
            _refuse_other_study(Path(DEFAULT_OUT), inputs)
        return _execute(inputs, Path(out or DEFAULT_OUT), until, workers, scheduler, quiet)


def project(
    results: StrPath,
    study: Study | StrPath,
    out: StrPath,
    *,
    until: str = "report",
    workers: int | None = None,
    quiet: bool = False,
) -> Results:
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
    with disk_faults(out):
        inputs = read_inputs(study, read_model(Path(results).absolute()))
        return _execute(inputs, Path(out), until, workers, None, quiet)


def _execute(
    inputs: Inputs, out: Path, until: str, workers: int | None, scheduler: str | None, quiet: bool
) -> Results:
    if until not in STAGES:
        raise InputError(f"There is no stage '{until}'. {suggestion(until, STAGES)}")
    if workers is not None and workers < 1:
        raise InputError(f"--workers is {workers}. Give 1 or more.")
    limits = []
    if until in ("stats", "report"):
        for each in inputs.by_panel.values():
            refuse_copies(each.copies, each.cohort.design)
        limits = inputs.check_tests()
    workers = workers or min(cpu_count(), MOST_DEFAULT_WORKERS)
    out, paths, progress = out.absolute(), inputs.paths, Progress(quiet)
    for line in (*inputs.describe(), *map(warning, limits)):
        progress.console.print(line)
    with (
        open_executor(workers, scheduler) as executor,
        publishing.claim(out, paths) as last,
        threadpool_limits(1),
    ):
        cache = Cache(out, last, executor, progress, inputs.watch)
        digests = cache.hash_files(paths)
        inputs = inputs.fingerprinted(digests)
        read = {str(path): digests[path] for path in paths}
        stops_early = until == "preprocess"
        if inputs.study.path and read == last.record.get("inputs"):
            # An unchanged study loses no stage, even where an upgrade means computing it again.
            until = max([until, *last.record["stages"]], key=list(STAGES).index)
        results = compute(Context(inputs, Stored({}, {}), last.record), cache, until)
        if stops_early and any(each.plan for each in inputs.by_panel.values()):
            results = with_early_page(results, cache)
        results.record.update(
            study=inputs.origin,
            inputs=read,
            last_named=results.record["summary"].get("annotations", last.record.get("last_named")),
            sample_files=_sample_files(inputs),
            stages={name: cache.timings[name] for name in STAGES if name in cache.timings},
        )
        for name, each in inputs.panels.items():
            results.record["panels"][name]["sample_files"] = _sample_files(each)
        for moved in publishing.publish(out, results, paths):
            progress.console.print(f"A file that you had edited was moved to {moved}")
        return Results(out)


def _sample_files(inputs: Inputs) -> dict[str, str]:
    return inputs.cohort.samples["file"].dropna().map(str).to_dict()


def _refuse_other_study(out: Path, inputs: Inputs) -> None:
    other = last_results(out).record.get("study")
    if other is not None and os.path.realpath(other) != os.path.realpath(inputs.origin):
        raise InputError(
            f"{out.absolute()} holds the results of {other}. Name a folder with --out, "
            "this same one if you mean to replace them."
        )
