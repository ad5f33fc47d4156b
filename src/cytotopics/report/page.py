"""report.html: one file that needs nothing else."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from itertools import count

from cytotopics.effects import LEVEL
from cytotopics.report import content, doubts, findings, introduction, page_tables
from cytotopics.report.all_tests import all_tests, no_outcome
from cytotopics.report.citations import references
from cytotopics.report.explorers import tubes
from cytotopics.report.explorers.features import of_finding
from cytotopics.report.explorers.spec import Explorer
from cytotopics.report.figure_index import FigureIndex
from cytotopics.report.findings import Subject
from cytotopics.report.methods import methods
from cytotopics.report.opening import Claim, claims, unshown
from cytotopics.report.picture import Picture
from cytotopics.report.rendering import rendered
from cytotopics.report.run_data import RunData
from cytotopics.report.sections import PageSection, all_sections, early_sections
from cytotopics.store.stored import Stored

MOST_LEADING_FIGURES = 8


def build_page(results: Stored, pictures: Sequence[Picture], made: date | None = None) -> str:
    run = RunData(results)
    subjects, paragraphs = findings.subjects(run), methods(run)
    cautions, opening = doubts.doubts(run, subjects), _opening(run, subjects)
    sections = all_sections(run, pictures)
    leading = [figure for _, claims in opening for _, figure in claims if figure]
    return rendered(
        run,
        pictures,
        made,
        projected=run.projected,
        flagged=page_tables.flagged_table(run),
        can_flag=doubts.can_flag_poor_fits(run),
        opening=opening,
        unshown=list(unshown(run, subjects)),
        content=content.findings(run),
        index=FigureIndex([*leading, *(x for each in sections.values() for x in each.in_order)]),
        headlines={x.shown: x.headline for subject in subjects for x in subject.findings},
        cohort=" ".join(introduction.cohort(run)),
        about_topics=introduction.about_topics(run),
        topics=list(introduction.topics(run)),
        subjects=subjects,
        searched=findings.searched(subjects),
        on_populations=findings.on_populations(subjects),
        kinds=findings.KINDS,
        by_visit=page_tables.visits_table(run),
        doubts=cautions,
        sections=sections,
        tests=all_tests(run),
        methods=paragraphs,
        references=references(" ".join(paragraphs)),
        settings=page_tables.settings_table(run),
        level=LEVEL,
        time_label=no_outcome(run),
    )


def build_early_page(results: Stored, pictures: Sequence[Picture], made: date) -> str:
    """Of a run that stopped after preprocessing."""
    run = RunData(results)
    sections = early_sections(run, pictures)
    cautions = doubts.of_warnings(run)
    return _partial_page(run, pictures, made, sections, "stopped", cautions)


def build_further_pages(results: Stored, made: date) -> Iterator[tuple[str, str]]:
    """By name, the pages of the samples whose plots the report has no room for."""
    run = RunData(results)
    for name, explorer in tubes.further_pages(run):
        sections = {"gates": PageSection("Further samples", explorers=[explorer])}
        yield name, _partial_page(run, [], made, sections, "further", {})


def _partial_page(
    run: RunData,
    pictures: Sequence[Picture],
    made: date,
    sections: dict[str, PageSection],
    why: str,
    cautions: dict[str, list[doubts.Caution]],
) -> str:
    index = FigureIndex(x for each in sections.values() for x in each.in_order)
    parts = {"sections": sections, "index": index, "headlines": {}, "tests": None}
    return rendered(run, pictures, made, why, doubts=cautions, **parts)


def _opening(
    run: RunData, subjects: Sequence[Subject]
) -> list[tuple[Subject, list[tuple[Claim, Explorer | None]]]]:
    """Each subject's claims, the first few with a figure of their own."""
    places = count(1)

    def figure(claim: Claim) -> Explorer | None:
        if (place := next(places)) > MOST_LEADING_FIGURES:
            return None
        found = claim.finding
        return replace(of_finding(run, found.row), name=f"claim-{place}", title=found.headline)

    return [
        (x, [(each, figure(each)) for each in told]) for x in subjects if (told := claims(run, x))
    ]
