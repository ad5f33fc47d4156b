"""Everything that should make a reader doubt the findings."""

from collections.abc import Iterator

from cytotopics.errors import listing
from cytotopics.notices import Notice, notice
from cytotopics.report.caveats import other_k, unstable_topics
from cytotopics.report.findings import Subject
from cytotopics.report.legend import spelled
from cytotopics.report.paths import without_folders
from cytotopics.report.run_data import RunData
from cytotopics.topics.projection import Topics
from cytotopics.topics.selection import STABLE_FROM
from cytotopics.wording.warnings import asked, warning
from cytotopics.wording.words import counted, quoted, series


def doubts(run: RunData, subjects: list[Subject]) -> dict[str, list[str]]:
    """Sentences by heading, every warning of the run among them. Later stages' come first."""
    notices = map(Notice.model_validate, run.results.record["notices"])
    said = {worded(run, each): each for each in notices}
    single = [text for text, each in said.items() if each.samples or each.file]
    whole = [text for text in reversed(said) if text not in single]
    return {
        "About the results": list(_about_results(run, subjects, whole)),
        "About single samples and files": [*_poor_fits(run), *single],
    }


def worded(run: RunData, given: Notice) -> str:
    if given.kind == "unstable_groups":
        names = listing(map(spelled, given.facts["groups"])).replace("'", "")
        given = notice(given.kind, **given.facts, who=f"Patients in {names}")
    return without_folders(warning(given), run.settings)


def can_flag_poor_fits(run: RunData) -> bool:
    topics = run.results.model("topics", Topics)
    return topics is not None and topics.model.poor_fit_threshold is not None


def _about_results(run: RunData, subjects: list[Subject], warnings: list[str]) -> Iterator[str]:
    legend = run.legend
    if unstable := unstable_topics(run):
        whose = "the model's own patients were" if run.projected else "patients are"
        yield (
            f"{series(map(spelled, unstable))} came out differently when {whose} "
            f"resampled (stability under {STABLE_FROM})."
        )
    fragile = [
        f"{legend.feature_name(row['kind'], row['feature'])} and "
        f"{asked(row['outcome'], row['question'])} (not with {failed})"
        for row in (finding.row for subject in subjects for finding in subject.findings)
        if (failed := other_k(run, row))
    ]
    if fragile:
        yield (
            "These findings depend on the number of topics, as their test does not hold "
            f"with one fewer or one more: {'; '.join(fragile)}."
        )
    if run.projected and not can_flag_poor_fits(run):
        yield "The model was fitted on too few patients to tell whether it fits a new sample."
    yield from warnings
    made = sum((x.tested["population"] == "").sum() for x in subjects)
    missing = sum(x.not_computed for x in subjects)
    if missing:
        of = " of topics, ratios and clusters" * any(any(x.tested["population"]) for x in subjects)
        yield (
            f"{missing:,} of {counted(made + missing, 'primary test')}{of} could not be computed. "
            "The table of all tests gives each reason."
        )


def _poor_fits(run: RunData) -> Iterator[str]:
    """A projected run has a warning of its own for these."""
    if (poor := list(run.samples.index[run.samples["poor_fit"]])) and not run.projected:
        yield (
            f"The topics describe {series(map(quoted, poor))} less well than the other samples, "
            "so topic shares say less about them. Up to about one sample in twenty is flagged "
            "even when nothing is wrong."
        )
