"""report.html: one file that needs nothing else."""

from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from cytotopics.effects import LEVEL
from cytotopics.report import content, doubts, findings, introduction, page_tables
from cytotopics.report.all_tests import all_tests, no_outcome
from cytotopics.report.citations import references
from cytotopics.report.explorers import plan_explorers
from cytotopics.report.explorers.spec import Explorer
from cytotopics.report.figures import FigureSpec
from cytotopics.report.in_short import in_short
from cytotopics.report.methods import cleanup_note, methods
from cytotopics.report.page_tables import PageTable
from cytotopics.report.run_data import RunData
from cytotopics.store.layout import file_stem
from cytotopics.store.stored import Stored

# As base64 this is 18.7 MB, which leaves a page under 25 MB room for its tables.
MOST_IMAGE_BYTES = 14_000_000

_PIXELS_PER_INCH = 120


@dataclass(frozen=True)
class Picture:
    """A figure as drawn, with its width and height. `image` is empty if it is left off the page."""

    spec: FigureSpec
    image: bytes
    media_type: str
    inches: tuple[float, float]

    @property
    def address(self) -> str:
        return f"data:{self.media_type};base64,{b64encode(self.image).decode()}"

    @property
    def pixels(self) -> list[int]:
        return [round(side * _PIXELS_PER_INCH) for side in self.inches]

    @property
    def file(self) -> str:
        return f"figures/{file_stem(self.spec.name)}.svg"


@dataclass(frozen=True)
class PageSection:
    title: str
    tables: Sequence[PageTable | None] = ()
    figures: list[list[Picture]] = field(default_factory=list)  # each with its further pages
    patients: list[Picture] = field(default_factory=list)
    explorers: list[Explorer] = field(default_factory=list)
    note: str = ""

    @property
    def is_empty(self) -> bool:
        return not any([*self.tables, self.figures, self.patients, self.explorers, self.note])


def build_page(results: Stored, pictures: Sequence[Picture]) -> str:
    run = RunData(results)
    subjects, paragraphs = findings.subjects(run), methods(run)
    cautions = doubts.doubts(run, subjects)
    templates = Environment(
        loader=PackageLoader("cytotopics.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return templates.get_template("report.html").render(
        styles=_assets("styles", ".css"),
        libraries=_libraries(),
        scripts=_assets("scripts", ".js"),
        size=introduction.cohort_size(run),
        projected=run.projected,
        flagged=page_tables.flagged_table(run),
        can_flag=doubts.can_flag_poor_fits(run),
        in_short=[*in_short(run, subjects), *content.in_short(run)],
        content=content.findings(run),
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
        sections=_sections(run, _within_budget(pictures)),
        tests=all_tests(run),
        methods=paragraphs,
        references=references(" ".join(paragraphs)),
        settings=page_tables.settings_table(run),
        versions=results.record["versions"],
        level=LEVEL,
        time_label=no_outcome(run),
    )


def _assets(folder: str, ending: str) -> Markup:
    """The text of a folder's files, in the order of their names."""
    found = files("cytotopics.report").joinpath("assets", folder).iterdir()
    chosen = sorted((each for each in found if each.name.endswith(ending)), key=lambda x: x.name)
    return Markup("\n".join(each.read_text(encoding="utf-8") for each in chosen))


def _libraries() -> Markup:
    """Their licence asks to go with every copy."""
    return Markup("/*\n{}*/\n{}").format(_assets("vendor", ".LICENSE"), _assets("vendor", ".js"))


def _within_budget(pictures: Sequence[Picture]) -> list[Picture]:
    """If not all fit, the later pages of long figures go first, and then patients' figures."""
    room, kept = MOST_IMAGE_BYTES, set()
    for picture in sorted(pictures, key=lambda x: (x.spec.page, x.spec.patient is not None)):
        if len(picture.image) <= room:
            room -= len(picture.image)
            kept.add(picture.spec.name)
    return [each if each.spec.name in kept else replace(each, image=b"") for each in pictures]


def _sections(run: RunData, pictures: Sequence[Picture]) -> dict[str, PageSection]:
    """Those that have a table, a figure or a note."""
    batches = "Batches" if len(run.legend.batches) > 1 else "Markers"
    outcomes = "Time and outcomes" if run.summary["cohort"]["outcomes"] else findings.within(run)
    if len(run.legend.occasions) == 1:
        outcomes = "Outcomes"
    sections = {
        "explore": PageSection("Explore"),
        "samples": PageSection("Samples", [page_tables.samples_table(run)]),
        "qc": PageSection("Quality control"),
        "compensation": PageSection("Compensation"),
        "gates": PageSection("Gates", note=cleanup_note(run)),
        "batches": PageSection(batches, _by_panel(run, page_tables.confounding_table)),
        "types": PageSection("Cell types", _by_panel(run, page_tables.types_table)),
        "clusters": PageSection("Clusters", _by_panel(run, page_tables.clusters_table)),
        "choice_of_k": PageSection("Number of topics"),
        "topics": PageSection("Topics", [page_tables.topics_table(run)]),
        "patients": PageSection("Patients", [page_tables.groups_table(run)]),
        "time_and_outcomes": PageSection(outcomes, [page_tables.stratification_table(run)]),
        "survival": PageSection("Survival"),
    }
    for each in plan_explorers(run):
        sections[each.section].explorers.append(each)
    for picture in pictures:
        section = sections[picture.spec.section]
        if picture.spec.patient is not None:
            section.patients.append(picture)
        elif picture.spec.page > 1:
            section.figures[-1].append(picture)
        else:
            section.figures.append([picture])
    return {key: x for key, x in sections.items() if not x.is_empty}


def _by_panel(run: RunData, make: Callable[[RunData], PageTable | None]) -> list[PageTable]:
    tables = [(panel, table) for panel in run.by_panel if (table := make(panel))]
    for panel, table in tables:
        table.title = panel.titled(table.title)
    return [table for _, table in tables]
