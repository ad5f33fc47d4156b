"""The demo: a simulated cohort, run from end to end and compared with its truth."""

from pathlib import Path
from typing import TYPE_CHECKING

from cytotopics.errors import disk_faults
from cytotopics.pipeline.run import start_workers

if TYPE_CHECKING:
    from cytotopics.results import Results
    from cytotopics.simulate.score import Score


def run_demo(out: Path) -> tuple["Results", "Score"]:
    """Write `out/cohort`, unless an earlier demo did, and analyse it into `out/results`.

    It is most users' first run, so the helpers start compiling before anything else is imported.
    """
    cohort = out / "cohort"
    study, truth = cohort / "study.toml", cohort / "truth"
    with disk_faults(out), start_workers(None, "report") as cores:
        from cytotopics.pipeline.execute import execute
        from cytotopics.pipeline.inputs import read_inputs
        from cytotopics.simulate.cohort import simulate_cohort
        from cytotopics.simulate.score import score_against_truth

        if not (study.is_file() and truth.is_dir()):
            simulate_cohort(cohort)
        results = execute(read_inputs(study), out / "results", "report", *cores, None, False)
    return results, score_against_truth(truth, results.sample_topics, results.tests)
