"""Take a checked study through the stages, and publish the results."""

import os
from pathlib import Path

from threadpoolctl import threadpool_limits

from cytotopics.cells.copies import refuse_copies
from cytotopics.errors import InputError, suggestion
from cytotopics.pipeline.inputs import Context, Inputs
from cytotopics.pipeline.stages import STAGES, compute, with_early_page
from cytotopics.results import Results
from cytotopics.runner.cache import Cache
from cytotopics.runner.executor import open_executor
from cytotopics.runner.helpers import Helpers
from cytotopics.runner.progress import Progress
from cytotopics.store import publishing
from cytotopics.store.folder import last_results
from cytotopics.store.stored import Stored
from cytotopics.wording.warnings import warning


def execute(
    inputs: Inputs,
    out: Path,
    until: str,
    workers: int,
    helpers: Helpers,
    scheduler: str | None,
    quiet: bool,
) -> Results:
    if until not in STAGES:
        raise InputError(f"There is no stage '{until}'. {suggestion(until, STAGES)}")
    limits = []
    if until in ("stats", "report"):
        for each in inputs.by_panel.values():
            refuse_copies(each.copies, each.cohort.design)
        limits = inputs.check_tests()
    out, paths, progress = out.absolute(), inputs.paths, Progress(quiet)
    for line in (*inputs.describe(), *map(warning, limits)):
        progress.console.print(line)
    with (
        open_executor(workers, scheduler, helpers) as executor,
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


def refuse_other_study(out: Path, inputs: Inputs) -> None:
    other = last_results(out).record.get("study")
    if other is not None and os.path.realpath(other) != os.path.realpath(inputs.origin):
        raise InputError(
            f"{out.absolute()} holds the results of {other}. Name a folder with --out, "
            "this same one if you mean to replace them."
        )
