"""report.html: one file that needs nothing else."""

from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from importlib.resources import files
from itertools import count
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from cytotopics.effects import LEVEL
from cytotopics.notices import Notice
from cytotopics.report import content, doubts, findings, introduction, page_tables
from cytotopics.report.all_tests import all_tests, no_outcome
from cytotopics.report.citations import references
from cytotopics.report.explorers import plan_explorers, tubes
from cytotopics.report.explorers.features import of_finding
from cytotopics.report.explorers.spec import Explorer, Link
from cytotopics.report.figure_index import FigureIndex
from cytotopics.report.figures import FigureSpec
from cytotopics.report.findings import Subject
from cytotopics.report.methods import cleanup_note, methods
from cytotopics.report.opening import Claim, claims, unshown
from cytotopics.report.page_tables import PageTable
from cytotopics.report.run_data import RunData
from cytotopics.report.type_tree import Tree, type_trees
from cytotopics.store.layout import file_stem
from cytotopics.store.stored import Stored

MOST_BYTES = 24_000_000
MOST_LEADING_FIGURES = 8

_PIXELS_PER_INCH = 120


@dataclass(frozen=True)
class Picture:
    """A figure as drawn, with its width and height."""

    spec: FigureSpec
    image: bytes
    media_type: str
    inches: tuple[float, float]
    holds: str = ""  # its panels, axes and colours, in words

    @property
    def address(self) -> str:
        return f"data:{self.media_type};base64,{b64encode(self.image).decode()}"

    @property
    def pixels(self) -> list[int]:
        return [round(side * _PIXELS_PER_INCH) for side in self.inches]

    @property
    def file(self) -> str:
        return f"figures/{file_stem(self.spec.name)}.svg"

    @property
    def saved_as(self) -> str:
        return f"{file_stem(self.spec.name)}.{'png' if self.media_type == 'image/png' else 'svg'}"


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


def build_page(results: Stored, pictures: Sequence[Picture], made: date | None = None) -> str:
    run = RunData(results)
    subjects, paragraphs = findings.subjects(run), methods(run)
    cautions, opening = doubts.doubts(run, subjects), _opening(run, subjects)
    sections = _sections(run, pictures)
    leading = [figure for _, claims in opening for _, figure in claims if figure]
    return _rendered(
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
        cautions=sum(map(len, cautions.values())),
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
    sections = _filled(_preprocessing(run), tubes.plan(run), pictures)
    notices = map(Notice.model_validate, results.record["notices"])
    cautions = [(doubts.worded(run, each), tubes.link_for(run, each)) for each in notices]
    return _partial_page(run, pictures, made, sections, "stopped", cautions)


def build_further_pages(results: Stored, made: date) -> Iterator[tuple[str, str]]:
    """By name, the pages of the samples whose plots the report has no room for."""
    run = RunData(results)
    for name, explorer in tubes.further_pages(run):
        sections = {"gates": PageSection("Further samples", explorers=[explorer])}
        yield name, _partial_page(run, [], made, sections, "further", [])


def _partial_page(
    run: RunData,
    pictures: Sequence[Picture],
    made: date,
    sections: dict[str, PageSection],
    why: str,
    cautions: list[tuple[str, Link | None]],
) -> str:
    index = FigureIndex(x for each in sections.values() for x in each.in_order)
    parts = {"sections": sections, "index": index, "headlines": {}, "tests": None}
    return _rendered(run, pictures, made, why, doubts=cautions, cautions=len(cautions), **parts)


def _rendered(
    run: RunData, pictures: Sequence[Picture], made: date | None, partial_as: str = "", **parts: Any
) -> str:
    templates = Environment(
        loader=PackageLoader("cytotopics.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    render = partial(
        templates.get_template("report.html").render,
        styles=_assets("styles", ".css"),
        libraries=_libraries(),
        scripts=_assets("scripts", ".js"),
        title=introduction.title(run),
        size=introduction.cohort_size(run),
        made=made,
        versions=run.results.record["versions"],
        partial_as=partial_as,
        **parts,
    )
    return render(embedded=_fitting(pictures, MOST_BYTES - len(render(embedded=()).encode())))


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


def _assets(folder: str, ending: str) -> Markup:
    """The text of a folder's files, in the order of their names."""
    found = files("cytotopics.report").joinpath("assets", folder).iterdir()
    chosen = sorted((each for each in found if each.name.endswith(ending)), key=lambda x: x.name)
    return Markup("\n".join(each.read_text(encoding="utf-8") for each in chosen))


def _libraries() -> Markup:
    """Their licence asks to go with every copy."""
    return Markup("/*\n{}*/\n{}").format(_assets("vendor", ".LICENSE"), _assets("vendor", ".js"))


def _fitting(pictures: Sequence[Picture], room: int) -> set[str]:
    """The names of those that the page has room for. The later pages of long figures go first."""
    kept = set()
    for picture in sorted(pictures, key=lambda x: x.spec.page):
        if (size := len(picture.address) + len(picture.spec.caption + picture.holds)) <= room:
            room -= size
            kept.add(picture.spec.name)
    return kept


def _sections(run: RunData, pictures: Sequence[Picture]) -> dict[str, PageSection]:
    """Those that have a table, a figure or a note."""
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
    return _filled(sections | _preprocessing(run), plan_explorers(run), pictures)


def _preprocessing(run: RunData) -> dict[str, PageSection]:
    batches = "Batches" if len(run.legend.batches) > 1 else "Markers"
    return {
        "samples": PageSection("Samples", [page_tables.samples_table(run)]),
        "qc": PageSection("Quality control"),
        "compensation": PageSection("Compensation"),
        "gates": PageSection("Gates", note=cleanup_note(run)),
        "batches": PageSection(batches, _by_panel(run, page_tables.confounding_table)),
    }


def _filled(
    sections: dict[str, PageSection], explorers: Iterable[Explorer], pictures: Sequence[Picture]
) -> dict[str, PageSection]:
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
