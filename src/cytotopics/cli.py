"""The `cytotopics` command. Each command imports its work late, so that help comes at once."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import App, CycloptsError, Parameter

from cytotopics import __version__
from cytotopics.errors import InputError, disk_faults
from cytotopics.runner.helpers import collect_seldom

if TYPE_CHECKING:
    from cytotopics.results import Results

StageName = Literal["preprocess", "cluster", "topics", "stats", "report"]

BAD_INPUT = 2
INTERRUPTED = 130

app = App(
    name="cytotopics",
    help="From a cohort of raw cytometry files to patient-level immune topics.",
    version=__version__,
    default_parameter=Parameter(negative=()),
)


def say(text: object) -> None:
    print(text, file=sys.stderr)


def _conclude(results: "Results") -> None:
    for warning in results.warnings:
        say(f"warning: {warning}")
    if results.preprocess_page:
        say(f"Stopped after preprocessing. Gates and quality control: {results.preprocess_page}")
    say(f"Report: {results.report}" if results.report else f"Results: {results.folder}")


@app.command(sort_key=1)
def demo(*, out: Path = Path("cytotopics-demo")) -> None:
    """Simulate a raw cohort with known truth, run all of it, and say how close it came.

    Parameters
    ----------
    out
        Folder for the cohort and its results.
    """
    from cytotopics.demo import run_demo

    results, score = run_demo(out)
    _conclude(results)
    print(f"{score}\nOpen {results.report}")


@app.command(sort_key=2)
def init(path: Path, /) -> None:
    """Draft study.toml and samples.csv for a folder of FCS files or a count table.

    Parameters
    ----------
    path
        The folder or the table. Nothing there is overwritten.
    """
    from cytotopics.study.draft import draft_study

    with disk_faults(path):
        draft = draft_study(path)
    for line in (*(f"Wrote {file}" for file in draft.written), *draft.notes):
        say(line)


@app.command(sort_key=3)
def check(study: Path, /) -> None:
    """Say what each channel is taken for, and list every problem at once, without a run.

    Parameters
    ----------
    study
        The study file.
    """
    from cytotopics.pipeline.inputs import read_inputs
    from cytotopics.wording.warnings import warning

    with disk_faults(study):
        inputs = read_inputs(study)
    for name, panel in inputs.by_panel.items():
        if panel.plan:
            say("\n".join([f"Panel {name}"] * bool(name) + panel.plan.list_channels()))
    for line in (
        *inputs.describe(),
        *(f"warning: {warning(notice)}" for notice in inputs.notices),
    ):
        say(line)
    for limit in (limits := inputs.check_tests()):
        say(f"warning: {warning(limit)}")
    doubted = limits or any(panel.copies for panel in inputs.by_panel.values())
    say("No other problems found." if doubted else "No problems found.")


@app.command(sort_key=4)
def run(
    study: Path,
    /,
    *,
    out: Path | None = None,
    until: StageName = "report",
    workers: int | None = None,
    scheduler: str | None = None,
) -> None:
    """Take a study from its files to the report, reusing whatever is unchanged.

    Parameters
    ----------
    study
        The study file.
    out
        The results folder. Default: results, in the current folder.
    until
        The last stage to compute.
    workers
        Cores to use. Default: all, up to 16.
    scheduler
        Address of a Dask scheduler to do the work on files.
    """
    from cytotopics.pipeline.run import run

    _conclude(run(study, out, until=until, workers=workers, scheduler=scheduler))


@app.command(sort_key=5)
def project(
    results: Path,
    study: Path,
    /,
    *,
    out: Path,
    until: StageName = "report",
    workers: int | None = None,
) -> None:
    """Score new samples on an earlier run's frozen model, refitting nothing.

    Parameters
    ----------
    results
        The earlier run's folder, or its model folder.
    study
        The study file of the new samples.
    out
        Folder for the new results.
    until
        The last stage to compute.
    workers
        Cores to use. Default: all, up to 16.
    """
    from cytotopics.pipeline.run import project

    _conclude(project(results, study, out, until=until, workers=workers))


@app.command(sort_key=6)
def export(
    results: Path,
    /,
    *,
    kind: Annotated[Literal["fcs", "h5ad", "xlsx"], Parameter(name="--format")],
    out: Path,
) -> None:
    """Hand results to FlowJo, scanpy or Excel.

    Parameters
    ----------
    results
        A run's folder.
    kind
        What to write.
    out
        A new folder for fcs, and for h5ad of several panels; else a new file.
    """
    from cytotopics.export import export_results

    export_results(results, kind, out)
    say(f"Wrote {out}")


@app.command(sort_key=7)
def simulate(
    folder: Path,
    /,
    *,
    design: Literal["tcell", "panels", "ldadc", "counts"] = "tcell",
    patients: int | None = None,
    events: int | None = None,
    topics: int | None = None,
    markers: int | None = None,
    noise: float | None = None,
    distance: float | None = None,
    seed: int = 0,
) -> None:
    """Write a synthetic cohort, its study.toml and its truth.

    Parameters
    ----------
    folder
        A new or empty folder.
    design
        tcell is a trial as raw FCS files, panels that trial in three tubes, ldadc the LDA-DC
        paper's simulation, counts a table.
    patients
        How many patients. Default: 20 (tcell, panels), 100 (ldadc), 50 (counts).
    events
        Events in a typical sample. Default: 15000 (tcell), 6000 (panels), 10000 (ldadc),
        100000 (counts).
    topics
        Topics (counts) or phenotypes (ldadc) to plant.
    markers
        How many markers (ldadc).
    noise
        Spread of a marker (ldadc), or how far a patient strays from the model (counts).
    distance
        How far apart the phenotypes are, from 0 to 1 (ldadc).
    seed
        The same seed gives the same cohort.
    """
    from cytotopics.simulate.cohort import simulate_cohort

    study = simulate_cohort(
        folder,
        design=design,
        patients=patients,
        events=events,
        topics=topics,
        markers=markers,
        noise=noise,
        distance=distance,
        seed=seed,
    )
    say(f"Wrote {study}")


def main(arguments: Sequence[str] | None = None) -> None:
    if arguments is None:
        collect_seldom()
    try:
        app(arguments, exit_on_error=False, result_action="return_value")
    except CycloptsError:
        sys.exit(BAD_INPUT)
    except InputError as error:
        say(f"error: {error}")
        sys.exit(BAD_INPUT)
    except KeyboardInterrupt:
        say("Stopped. Run the same command again to carry on.")
        sys.exit(INTERRUPTED)
