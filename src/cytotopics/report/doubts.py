"""Everything that should make a reader doubt the findings."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from cytotopics.errors import listing
from cytotopics.notices import Notice, notice
from cytotopics.report.caveats import other_k, unstable_topics
from cytotopics.report.explorers.spec import Link
from cytotopics.report.explorers.tubes import link_for
from cytotopics.report.findings import Subject
from cytotopics.report.legend import spelled
from cytotopics.report.paths import without_folders
from cytotopics.report.run_data import RunData
from cytotopics.topics.projection import Topics
from cytotopics.topics.selection import STABLE_FROM
from cytotopics.wording.warnings import asked, warning
from cytotopics.wording.words import counted, quoted, series

_WHOLE, _SINGLE = "About the results", "About single samples and files"
# The section that shows what a kind of warning is about, where no one plot does.
_SECTIONS = {
    "batches": (
        *("dead_in_batch", "dead_in_group", "dead_in_samples", "no_level"),
        *("inseparable_batches", "uneven_batches", "unequal_staining"),
    ),
    "types": ("positive_everywhere", "types_not_found"),
    "choice_of_k": ("only_scatter", "unstable_k", "k_at_limit"),
    "patients": ("unstable_groups",),
    "samples": ("unequal_yield", "unstained_tubes", "no_cells", "poor_fits", "unusual_cells"),
}


@dataclass(frozen=True)
class Caution:
    """With the way to its plot, or else the `section` that shows it, if the page has that."""

    text: str
    plot: Link | None = None
    section: str = ""

    @property
    def parts(self) -> list[str]:
        """Plain text, then something to type, and so on in turn."""
        return re.split(r"`([a-z_ -]+)`", self.text)


def doubts(run: RunData, subjects: list[Subject]) -> dict[str, list[Caution]]:
    """By heading, every warning of the run among them."""
    warned = of_warnings(run)
    return {
        _WHOLE: [*_on_topics(run, subjects), *warned[_WHOLE], *_not_computed(subjects)],
        _SINGLE: [*_poor_fits(run), *warned[_SINGLE]],
    }


def of_warnings(run: RunData) -> dict[str, list[Caution]]:
    """Of those about the results, later stages' come first."""
    notices = map(Notice.model_validate, run.results.record["notices"])
    cautions: dict[str, list[Caution]] = {_WHOLE: [], _SINGLE: []}
    for text, each in {_worded(run, each): each for each in notices}.items():
        section = next((name for name, kinds in _SECTIONS.items() if each.kind in kinds), "")
        heading = _SINGLE if each.samples or each.file else _WHOLE
        cautions[heading].append(Caution(text, link_for(run, each), section))
    cautions[_WHOLE].reverse()
    return cautions


def _worded(run: RunData, given: Notice) -> str:
    if given.kind == "unstable_groups":
        names = listing(map(spelled, given.facts["groups"])).replace("'", "")
        given = notice(given.kind, **given.facts, who=f"Patients in {names}")
    return without_folders(warning(given), run.settings)


def can_flag_poor_fits(run: RunData) -> bool:
    topics = run.results.model("topics", Topics)
    return topics is not None and topics.model.poor_fit_threshold is not None


def _on_topics(run: RunData, subjects: list[Subject]) -> Iterator[Caution]:
    legend = run.legend
    if unstable := unstable_topics(run):
        whose = "the model's own patients were" if run.projected else "patients are"
        yield Caution(
            f"{series(map(spelled, unstable))} came out differently when {whose} "
            f"resampled (stability under {STABLE_FROM}).",
            section="topics",
        )
    fragile = [
        f"{legend.feature_name(row['kind'], row['feature'])} and "
        f"{asked(row['outcome'], row['question'])} (not with {failed})"
        for row in (finding.row for subject in subjects for finding in subject.findings)
        if (failed := other_k(run, row))
    ]
    if fragile:
        yield Caution(
            "These findings depend on the number of topics, as their test does not hold "
            f"with one fewer or one more: {'; '.join(fragile)}.",
            section="choice_of_k",
        )
    if run.projected and not can_flag_poor_fits(run):
        yield Caution(
            "The model was fitted on too few patients to tell whether it fits a new sample."
        )


def _not_computed(subjects: list[Subject]) -> Iterator[Caution]:
    made = sum((x.tested["population"] == "").sum() for x in subjects)
    missing = sum(x.not_computed for x in subjects)
    if missing:
        of = " of topics, ratios and clusters" * any(any(x.tested["population"]) for x in subjects)
        yield Caution(
            f"{missing:,} of {counted(made + missing, 'primary test')}{of} could not be computed. "
            "The table of all tests gives each reason."
        )


def _poor_fits(run: RunData) -> Iterator[Caution]:
    """A projected run has a warning of its own for these."""
    if (poor := list(run.samples.index[run.samples["poor_fit"]])) and not run.projected:
        yield Caution(
            f"The topics describe {series(map(quoted, poor))} less well than the other samples, "
            "so topic shares say less about them. Up to about one sample in twenty is flagged "
            "even when nothing is wrong.",
            section="samples",
        )
