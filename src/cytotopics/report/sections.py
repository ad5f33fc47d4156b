"""The page's sections of figures and tables, in their order."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from cytotopics.report import findings, page_tables
from cytotopics.report.explorers import plan_explorers
from cytotopics.report.explorers.spec import Explorer
from cytotopics.report.figures import FigureSpec
from cytotopics.report.methods import cleanup_note
from cytotopics.report.page_tables import PageTable
from cytotopics.report.picture import Picture
from cytotopics.report.run_data import RunData
from cytotopics.report.type_tree import Tree, type_trees


@dataclass(frozen=True)
class PageSection:
    title: str
    tables: Sequence[PageTable | None] = ()
    figures: list[list[Picture]] = field(default_factory=list)  # each with its further pages
    explorers: list[Explorer] = field(default_factory=list)
    trees: list[Tree] = field(default_factory=list)
    note: str = ""

    @property
    def in_order(self) -> list[Explorer | FigureSpec]:
        return [*self.explorers, *(picture.spec for pages in self.figures for picture in pages)]

    @property
    def is_empty(self) -> bool:
        return not any([*self.tables, self.figures, self.explorers, self.trees, self.note])


def all_sections(run: RunData) -> dict[str, PageSection]:
    """Still without their pictures, and the plots of the tubes."""
    outcomes = "Time and outcomes" if run.summary["cohort"]["outcomes"] else findings.within(run)
    if len(run.legend.occasions) == 1:
        outcomes = "Outcomes"
    sections = {
        "explore": PageSection("Explore"),
        "time_and_outcomes": PageSection(outcomes, [page_tables.stratification_table(run)]),
        "survival": PageSection("Survival"),
        "topics": PageSection("Topics", [page_tables.topics_table(run)]),
        "choice_of_k": PageSection("Number of topics"),
        "patients": PageSection("Patients", [page_tables.groups_table(run)]),
        "types": PageSection("Cell types", trees=type_trees(run)),
        "clusters": PageSection("Clusters", _by_panel(run, page_tables.clusters_table)),
    }
    for each in plan_explorers(run):
        sections[each.section].explorers.append(each)
    return sections | early_sections(run)


def early_sections(run: RunData) -> dict[str, PageSection]:
    """Of a run that stopped after preprocessing."""
    batches = "Batches" if len(run.legend.batches) > 1 else "Markers"
    return {
        "samples": PageSection("Samples", [page_tables.samples_table(run)]),
        "qc": PageSection("Quality control"),
        "compensation": PageSection("Compensation"),
        "gates": PageSection("Gates", note=cleanup_note(run)),
        "batches": PageSection(batches, _by_panel(run, page_tables.confounding_table)),
    }


def filled(
    sections: dict[str, PageSection], explorers: Iterable[Explorer], pictures: Sequence[Picture]
) -> dict[str, PageSection]:
    """With these added, those that have a table, a figure or a note."""
    sections = {
        key: replace(x, figures=[], explorers=[*x.explorers]) for key, x in sections.items()
    }
    for each in explorers:
        sections[each.section].explorers.append(each)
    for picture in pictures:
        section = sections[picture.spec.section]
        if picture.spec.page > 1:
            section.figures[-1].append(picture)
        else:
            section.figures.append([picture])
    return {key: x for key, x in sections.items() if not x.is_empty}


def _by_panel(run: RunData, make: Callable[[RunData], PageTable | None]) -> list[PageTable]:
    tables = [(panel, table) for panel in run.by_panel if (table := make(panel))]
    for panel, table in tables:
        table.title = panel.titled(table.title)
    return [table for _, table in tables]
