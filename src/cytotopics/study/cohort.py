"""A study's tables, read and checked against each other."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from cytotopics.errors import Problems, listing, suggestion
from cytotopics.notices import Notice
from cytotopics.study import sample_files
from cytotopics.study.concentration import read_concentration
from cytotopics.study.count_table import read_counts
from cytotopics.study.design import Design
from cytotopics.study.outcomes import read_covariate, read_outcome
from cytotopics.study.patients import PatientTables, read_clinical
from cytotopics.study.sample_table import SampleTable, blank_cells, read_sample_table
from cytotopics.study.settings import Study
from cytotopics.study.spellings import natural_key, same_level, usual_spellings
from cytotopics.study.tubes import read_conditions, require_repeats
from cytotopics.study.visit_names import is_guess
from cytotopics.study.visits import read_visits
from cytotopics.tables.table import Table
from cytotopics.tables.values import NO_VALUE, fold


@dataclass(frozen=True)
class Cohort:
    """The samples that a study keeps, and what its tables say of them.

    `samples` is indexed by sample ID in natural order. Its `patient`, `time`, `condition` and
    `batch` are text, the last three "" without such a column. `file` is an absolute path or None.
    `compensation` is a path, "none", "auto", or None where the study's own setting applies.
    Batch controls are among `samples`, with no patient, time or condition, but not in `design`.
    With `panels`, the samples are specimens, and files and counts are in each panel's own cohort.
    """

    samples: pd.DataFrame
    table: Table  # the sample table as it was read
    metadata: pd.DataFrame  # every column of the sample table as text, with the same index
    left_out: dict[str, str]  # why `where` or `exclude` left out each of the other samples
    counts: pd.DataFrame | None  # cells by cluster, with the same index, in a study of counts
    design: Design  # of all the samples; `design.of` leaves some out
    inputs: tuple[Path, ...]  # the files of the tables that were read
    warnings: tuple[Notice, ...]
    controls: dict[str, str]  # each batch control's batch, even if it is left out
    concentration: pd.Series | None = None  # cells per µL, of the samples for which it is known
    panels: dict[str, "Cohort"] = field(default_factory=dict)
    all_panels: tuple[str, ...] = ()  # even those that `where` leaves out
    headers: dict[str, str] = field(default_factory=dict)  # in `metadata`, of id, file, patient…
    clinical: tuple[Table, pd.Series] | None = None  # its rows of these patients, and whose each is


def read_cohort(study: Study, problems: Problems) -> Cohort:
    """Read the sample, clinical and count tables, and record every problem in `problems`.

    `InputError` is raised only if there are no samples to go on with. While `problems` holds
    anything, the cohort is good only for finding more.
    """
    warnings: list[Notice] = []
    samples = read_sample_table(study, problems, warnings)
    ids, tubes = _with_controls(samples)
    times, visits = _times(study, samples, problems, warnings)
    batches = _batches(study, tubes, problems)
    rows = pd.DataFrame({"patient": samples.patients, "time": times, "condition": ""})
    column, occasions = None, _numbered(rows)
    conditions: tuple[str, ...] = ("",)
    with problems.catch():
        column, rows["condition"], conditions = read_conditions(
            study, samples, occasions, problems, warnings
        )
    specimens = _numbered(rows)
    rows = rows.reindex(ids.index, fill_value="")
    rows["batch"] = batches
    rows["file"], rows["compensation"] = _files(study, tubes, problems, warnings)
    order = pd.Index(sorted(samples.ids, key=natural_key), name="sample")

    counts = None
    if study.counts is not None and not study.counts.tables:
        with problems.catch():
            counts = read_counts(study, samples, warnings).reindex(order)
    if not problems.found:  # else a misspelt column would be reported as an unused one too
        with problems.catch():
            measured = () if counts is None else counts.columns
            require_repeats(study, samples, specimens, column, measured, warnings)
    outcomes, covariates, concentration, clinical = [], {}, None, None
    if study.samples.concentration is not None and not samples.panels:
        with problems.catch("[samples] concentration"):
            concentration = read_concentration(
                samples, study.samples.concentration, specimens, warnings
            )
    with problems.catch():
        tables = PatientTables(
            [(samples.kept, samples.patients)], samples.ids, occasions, specimens
        )
        if study.samples.clinical is not None:
            tables.sources.append(clinical := read_clinical(study, samples, problems, warnings))
        for outcome in study.outcomes:
            with problems.catch(f"Outcome '{outcome.name}'"):
                outcomes.append(read_outcome(outcome, tables, visits, warnings))
        for name in study.stats.covariates:
            with problems.catch("[stats] covariates"):
                covariates[name] = read_covariate(name, tables, warnings)

    rows = rows.set_axis(ids).reindex(pd.Index(sorted(ids, key=natural_key), name="sample"))
    columns = {role: samples.columns.get(role) for role in ("time", "batch")} | {
        "condition": column
    }
    design = Design(
        rows.loc[order, ["patient", "time", "condition", "batch"]],
        visits,
        tuple(outcomes),
        pd.DataFrame(covariates, order),
        conditions,
        tuple(study.stats.interactions),
        {role: header for role, header in columns.items() if header},
        _named_baseline(study, visits, problems),
    )
    if not problems.found and not design.named_baseline and is_guess(design.baseline, visits):
        text = (
            f"few patients have the first visit, '{visits[0]}', so '{design.baseline}' is taken as "
            "the baseline. Confirm or change that with `baseline` under [samples]."
        )
        warnings.append(samples.kept.remark(text))
    sources = (study.samples.table, study.samples.clinical, study.counts and study.counts.table)
    cohort = Cohort(
        samples=rows,
        table=samples.whole,
        metadata=tubes.kept.frame.set_axis(ids).reindex(rows.index),
        headers=samples.columns | design.columns,
        clinical=clinical,
        left_out=samples.left_out,
        controls=_control_batches(samples, rows["batch"]),
        counts=counts,
        concentration=concentration,
        design=design,
        inputs=tuple(dict.fromkeys(path for path in sources if isinstance(path, Path))),
        warnings=_distinct(warnings),
    )
    panels = {}
    for name in study.counts.tables if study.counts else samples.panels:
        with problems.catch(f"Panel '{name}'"):
            panels[name] = _of_panel(
                study.of_panel(name), cohort, samples.panels.get(name, samples)
            )
    counted = {sample for each in panels.values() for sample in each.samples.index}
    if panels and not problems.found and (bare := [x for x in order if x not in counted]):
        problems.add(
            f"No table has counts for {listing(bare)}. Spell the IDs alike in all tables, or leave "
            "the samples out with `exclude`."
        )
    return replace(cohort, panels=panels, all_panels=samples.all_panels)


def _of_panel(study: Study, cohort: Cohort, samples: SampleTable) -> Cohort:
    """The specimens that have this panel's tube, with its own files or counts, and batches."""
    problems, warnings, counts = Problems(), list[Notice](), None
    ids, tubes = _with_controls(samples)
    own = pd.DataFrame({"batch": _batches(study, tubes, problems)}, ids.index)
    own["file"], own["compensation"] = _files(study, tubes, problems, warnings)
    problems.raise_any()
    present = cohort.samples.index[cohort.samples.index.isin(ids)]
    if study.counts:
        counts = read_counts(study, samples, warnings, of_panel=True)
        counts = counts.reindex(present := present[present.isin(counts.index)])
    rows = cohort.samples.loc[present].assign(**own.set_axis(ids))
    design = cohort.design.of(present.intersection(cohort.design.samples.index))
    concentration = None
    if (column := study.samples.concentration) and _is_given(samples, column):
        each_alone = samples.ids.index.to_series()
        concentration = read_concentration(samples, column, each_alone, warnings)
    sources = [study.counts.table] if study.counts else []
    return Cohort(
        samples=rows,
        table=samples.whole,
        metadata=tubes.kept.frame.set_axis(ids).reindex(present),
        headers=cohort.headers,
        clinical=cohort.clinical,
        left_out=samples.left_out,
        controls=_control_batches(samples, rows["batch"]),
        counts=counts,
        concentration=concentration,
        design=replace(design, samples=design.samples.assign(batch=rows["batch"])),
        inputs=tuple(path for path in sources if isinstance(path, Path)),
        warnings=_distinct(warnings),
    )


def _is_given(samples: SampleTable, name: str) -> bool:
    """Cells may be counted in one panel's tubes alone. A column with no number is refused."""
    column = samples.whole.require(name)
    return samples.kept.numbers(column).notna().any() or samples.whole.numbers(column).isna().all()


def _with_controls(samples: SampleTable) -> tuple[pd.Series, SampleTable]:
    """The IDs and the rows of the kept samples and of the batch controls."""
    ids = pd.concat([samples.ids, samples.controls[~samples.controls.isin(samples.left_out)]])
    return ids, replace(samples, kept=samples.whole.only(ids.index))


def _distinct(warnings: list[Notice]) -> tuple[Notice, ...]:
    return tuple(each for i, each in enumerate(warnings) if each not in warnings[:i])


def _named_baseline(study: Study, visits: tuple[str, ...], problems: Problems) -> str | None:
    name = study.samples.baseline
    if name is None or not visits:
        return None
    if not (found := same_level(name, visits)):
        hint = suggestion(name, filter(None, visits))
        problems.add(f"[samples] baseline names the visit '{name}', which no sample has. {hint}")
    return found[0] if found else None


def _numbered(rows: pd.DataFrame) -> pd.Series:
    """One number for the rows that agree in every column."""
    return rows.groupby(list(rows)).ngroup()


def _times(
    study: Study, samples: SampleTable, problems: Problems, warnings: list[Notice]
) -> tuple[pd.Series | str, tuple[str, ...]]:
    table, column = samples.kept, samples.columns.get("time")
    given, is_named = study.samples.time_order, "time" in study.samples.model_fields_set
    if column is None:
        if given and not is_named:
            problems.add(
                f"[samples] time_order is set, but {table.source} has no column 'time'. "
                "Name the column of visits with `time`."
            )
        return "", ("",)
    blank = table.frame[column].map(fold).isin(NO_VALUE - {"none"})
    if (table.frame[column] == "").all() and not is_named:
        return "", ("",)
    problems.add(*blank_cells(table, column, blank, "visit"))
    with problems.catch():
        times, visits = read_visits(table.only(~blank), column, given)
        seen = samples.patients.groupby(times).nunique()
        if len(visits) > 3 and samples.patients.nunique() > 2 and seen.median() == 1:
            text = (
                f"most of the {len(visits)} visits in column '{column}' have one patient, so they "
                "cannot be compared. Use the planned visit, not its date."
            )
            warnings.append(table.remark(text))
        return times.reindex(blank.index, fill_value=""), visits
    return table.frame[column], ()


def _batches(study: Study, samples: SampleTable, problems: Problems) -> pd.Series | str:
    if "batch" not in samples.columns:
        return ""
    batches = samples.kept.frame[samples.columns["batch"]]
    is_corrected = study.preprocess.batch_correction != "none" or study.samples.batch_control
    if study.counts is None and is_corrected:
        problems.add(*blank_cells(samples.kept, samples.columns["batch"], batches == "", "batch"))
    return batches.map(usual_spellings(batches))


def _control_batches(samples: SampleTable, batches: pd.Series) -> dict[str, str]:
    written = samples.whole.frame.get(samples.columns.get("batch"), {})
    return {name: batches.get(name, written.get(row, "")) for row, name in samples.controls.items()}


def _files(
    study: Study, samples: SampleTable, problems: Problems, warnings: list[Notice]
) -> tuple[pd.Series | None, pd.Series | None]:
    """Each row's event file and its own compensation."""
    table, column = samples.kept, samples.columns.get("file")
    if study.counts is not None or column is None or samples.panels:
        return None, None
    found = choices = None
    with problems.catch():
        finder = sample_files.finder_for(samples.whole, column, study.folder)
        found = sample_files.locate(table, column, finder, problems)
        warnings += sample_files.file_warnings(samples.whole, column, found.dropna(), finder)
    with problems.catch():
        if (column := table.find("compensation")) is not None:
            words = table.frame[column].map(fold)
            named = table.only(~words.isin(["", "na", "n/a", "none", "auto"]))
            finder = sample_files.finder_for(named, column, study.folder)
            matrices = sample_files.locate(named, column, finder, problems)
            cells = [w if w in ("none", "auto") else matrices.get(row) for row, w in words.items()]
            choices = pd.Series(cells, words.index, dtype=object)
    return found, choices
