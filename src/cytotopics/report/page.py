"""report.html: one file that needs nothing else."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import count
from typing import Any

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
from cytotopics.report.opening import Claim, all_claims, unshown
from cytotopics.report.picture import Picture
from cytotopics.report.rendering import rendered
from cytotopics.report.run_data import RunData
from cytotopics.report.sections import PageSection, all_sections, early_sections, filled
from cytotopics.store.stored import Stored

MOST_LEADING_FIGURES = 8


@dataclass(frozen=True)
class Draft:
    """A page but for its pictures and the plots of the tubes, which are made meanwhile."""

    heading: dict[str, Any]
    sections: dict[str, PageSection]
    parts: dict[str, Any]  # of the templates
    leading: Sequence[Explorer] = ()

    def page(
        self, pictures: Sequence[Picture], plots: Mapping[str, Explorer], made: date | None
    ) -> str:
        sections = filled(self.sections, [plots[""]] if plots else [], pictures)
        index = FigureIndex(
            [*self.leading, *(x for own in sections.values() for x in own.in_order)]
        )
        parts = self.heading | self.parts
        return rendered(pictures, made=made, sections=sections, index=index, **parts)

    def further_pages(self, plots: Mapping[str, Explorer], made: date) -> Iterator[tuple[str, str]]:
        """By name, those of the samples whose plots this one has no room for."""
        for name in filter(None, plots):
            sections = {"gates": PageSection("Further samples", explorers=[plots[name]])}
            yield name, Draft(self.heading, sections, _partial("further", {})).page([], {}, made)


def build_page(results: Stored, pictures: Sequence[Picture], made: date | None = None) -> str:
    """All in one go."""
    return draft_page(results).page(pictures, tubes.plan(RunData(results)), made)


def draft_page(results: Stored) -> Draft:
    run = RunData(results)
    subjects, paragraphs = run.once(findings.subjects), methods(run)
    opening, tests = _opening(run), all_tests(run)
    parts = {
        "partial_as": "",
        "projected": run.projected,
        "flagged": page_tables.flagged_table(run),
        "can_flag": doubts.can_flag_poor_fits(run),
        "opening": opening,
        "unshown": list(unshown(run, subjects)),
        "content": content.findings(run),
        "headlines": {x.shown: x.headline for subject in subjects for x in subject.findings},
        "cohort": " ".join(introduction.cohort(run)),
        "about_topics": introduction.about_topics(run),
        "topics": list(introduction.topics(run)),
        "subjects": subjects,
        "searched": findings.searched(subjects),
        "on_populations": findings.on_populations(subjects),
        "kinds": findings.KINDS,
        "by_visit": page_tables.visits_table(run),
        "doubts": doubts.doubts(run, subjects),
        "tests": tests and {"left_out": tests.data["left_out"], "packed": tests.packed},
        "methods": paragraphs,
        "references": references(" ".join(paragraphs)),
        "settings": page_tables.settings_table(run),
        "level": LEVEL,
        "time_label": no_outcome(run),
    }
    leading = [figure for _, claims in opening for _, figure in claims if figure]
    return Draft(_heading(run), all_sections(run), parts, leading)


def draft_early_page(results: Stored) -> Draft:
    """Of a run that stopped after preprocessing."""
    run = RunData(results)
    return Draft(_heading(run), early_sections(run), _partial("stopped", doubts.of_warnings(run)))


def _heading(run: RunData) -> dict[str, Any]:
    about = {"title": introduction.title(run), "size": introduction.cohort_size(run)}
    return about | {"versions": run.results.record["versions"]}


def _partial(why: str, cautions: dict[str, list[doubts.Caution]]) -> dict[str, Any]:
    return {"partial_as": why, "doubts": cautions, "headlines": {}, "tests": None}


def _opening(run: RunData) -> list[tuple[Subject, list[tuple[Claim, Explorer | None]]]]:
    """Each subject's claims, the first few with a figure of their own."""
    places = count(1)

    def figure(claim: Claim) -> Explorer | None:
        if (place := next(places)) > MOST_LEADING_FIGURES:
            return None
        found = claim.finding
        plot = of_finding(run, found.row).sealed()
        return replace(plot, name=f"claim-{place}", title=found.headline)

    return [(x, [(each, figure(each)) for each in told]) for x, told in run.once(all_claims)]
