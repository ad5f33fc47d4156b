"""Everything `cytotopics check` looks at, which every run looks at first."""

import os
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from cytotopics.cells.clustering.annotations import Annotations, read_annotations
from cytotopics.cells.copies import Copies, about_copies, find_copies
from cytotopics.cells.plan import Plan, plan_steps
from cytotopics.cells.types.step import TypeCells
from cytotopics.errors import InputError, Problems, listing, suggestion
from cytotopics.notices import Notice, remark
from cytotopics.pipeline.missing_tubes import about_missing_tubes
from cytotopics.pipeline.model import Model
from cytotopics.pipeline.ratios import Ratios, check_ratios, ratios_by_panel, resolve_ratios
from cytotopics.runner import fingerprints
from cytotopics.runner.input_files import FileWatch
from cytotopics.stats.cautions import about_design
from cytotopics.stats.content.factor import require_factor
from cytotopics.stats.limits import require_testable
from cytotopics.stats.primary.specimens import Specimens
from cytotopics.store.stored import Stored
from cytotopics.study.cohort import Cohort, read_cohort
from cytotopics.study.design import Survival, varies
from cytotopics.study.settings import Study, read_study
from cytotopics.tables.given import TableSource
from cytotopics.wording.words import counted


@dataclass(frozen=True)
class Inputs:
    """A study that passed every check.

    `plan` is None if it starts from counts. `model` is given if its samples are projected.
    With `panels`, the plan and the annotations are in each panel's own inputs.
    """

    study: Study
    cohort: Cohort
    plan: Plan | None
    annotations: Annotations | None
    model: Model | None
    notices: tuple[Notice, ...]
    copies: tuple[Copies, ...] = ()
    panels: dict[str, "Inputs"] = field(default_factory=dict)
    watch: FileWatch = field(default_factory=lambda: FileWatch(()))

    @property
    def by_panel(self) -> dict[str, "Inputs"]:
        """A study without panels is one panel without a name."""
        return self.panels or {"": self}

    def fingerprinted(self, digests: Mapping[Path, str]) -> "Inputs":
        panels = {name: each.fingerprinted(digests) for name, each in self.panels.items()}
        return replace(self, plan=self.plan and self.plan.fingerprinted(digests), panels=panels)

    @property
    def paths(self) -> list[Path]:
        """Every file that the run reads."""
        preprocess, samples = self.study.preprocess, self.cohort.samples
        named = [
            self.study.path,
            *self.cohort.inputs,
            *(preprocess.panel, preprocess.compensation, preprocess.parameters, preprocess.gating),
            self.study.types.table,
            self.study.cluster.annotations,
            *(path for step in (self.plan.steps if self.plan else ()) for path in step.reads()),
            *samples["compensation"],
            *samples["file"],
            *(path for each in self.panels.values() for path in each.paths),
            *(self.model.files if self.model else ()),
        ]
        return list(dict.fromkeys(p for p in named if isinstance(p, Path) and p.is_file()))

    @property
    def origin(self) -> str:
        """What tells this study from another: its file, or else its samples and their data."""
        cohort = self.cohort
        ids = sorted([*cohort.samples.index, *cohort.left_out])
        places = {*cohort.inputs, *(path.parent for path in cohort.samples["file"].dropna())}
        clusters = [] if cohort.counts is None else sorted(cohort.counts)
        measured = self.plan.panel.channels if self.plan else clusters
        own = [each.origin for each in self.panels.values()]
        mark = fingerprints.of(ids, sorted(map(str, places)), measured, *own)[:8]
        return str(self.study.path or f"a Study of {len(ids)} samples ({mark})")

    def check_tests(self) -> list[Notice]:
        """Before any work, say what the design cannot answer.

        A study too small for its topics, or too large for the tests, is refused.
        """
        cohort, k = self.cohort, self.study.topics.k
        tables = (each.cohort.counts for each in self.by_panel.values())
        clusters = sum(counts.shape[1] for counts in tables if counts is not None)
        for size, what in ((len(cohort.design.samples), "sample"), (clusters, "cluster")):
            if self.model is None and k != "auto" and 0 < size < k:
                raise InputError(
                    f"{self.study.path or 'Study'}: [topics] k: {k} topics are more than the data "
                    f'can hold, with {size} {what}(s). Ask for fewer, or set k = "auto".'
                )
        require_testable(cohort.design, clusters)
        if (factor := self.study.topics.content) is not None:
            require_factor(factor, cohort.design, self.study.path or "Study")
        return list(about_design(cohort.design))

    def describe(self) -> list[str]:
        """What the study holds and what was chosen for it, in a few lines."""
        design = self.cohort.design
        line = f"Samples: {len(design.samples)}, patients: {len(design.patients)}"
        if len(design.visits) > 1:
            line += f", visits {' < '.join(design.visits)}"
        if design.baseline != design.visits[0]:
            line += f" (starting from '{design.baseline}')"
        if len(design.conditions) > 1:
            line += (
                f", conditions {', '.join(design.conditions[1:])} against {design.conditions[0]}"
            )
        lines = [line]
        if (specimens := len(Specimens.of(design))) < len(design.samples):
            lines.append(f"Repeats are pooled: {len(design.samples)} tubes, {specimens} specimens")
        lines += [
            f"Events of {x.name}: {x.event.sum():.0f} in {x.event.count()} patients"
            for x in design.outcomes
            if isinstance(x, Survival)
        ]
        lines += [f"Changes within patients: {x.name}" for x in design.outcomes if varies(x)]
        for name, each in self.panels.items():
            lines.append(f"Panel {name}: {counted(len(each.cohort.design.samples), 'tube')}")
            lines += [f"  {line}" for line in each.plan.describe()] if each.plan else []
        return lines + (self.plan.describe() if self.plan else [])


@dataclass(frozen=True)
class Context:
    """What a stage is made from: the inputs, earlier stages' results, and the last `run.json`."""

    inputs: Inputs
    so_far: Stored
    last_run: dict[str, Any]

    @property
    def seed(self) -> int:
        return self.inputs.study.seed

    def of_panel(self, name: str) -> "Context":
        if not name:
            return self
        named = (self.last_run.get("last_named") or {}).get("panels", {}).get(name)
        return Context(self.inputs.panels[name], self.so_far.of_panel(name), {"last_named": named})


def read_inputs(
    study: Study | str | os.PathLike[str], model: Model | None = None, ahead: Path | None = None
) -> Inputs:
    """Read a study's tables and its files' starts. One `InputError` lists all that is wrong.

    Given the results folder as `ahead`, another core fingerprints the files meanwhile.
    """
    study, problems = study if isinstance(study, Study) else read_study(Path(study)), Problems()
    cohort = read_cohort(study, problems)
    tubes = [each.samples["file"].dropna() for each in cohort.panels.values() or [cohort]]
    watch = FileWatch(pair for files in tubes for pair in files.items())
    with watch.reading_ahead(ahead) if ahead else nullcontext():
        return replace(_read_panels(study, cohort, model, problems), watch=watch)


def _read_panels(study: Study, cohort: Cohort, model: Model | None, problems: Problems) -> Inputs:
    if not (
        study.samples.panel or (study.counts and study.counts.tables) or (model and model.panels)
    ):
        return _read_tubes(study, cohort, model, problems, study.stats.ratios)
    panels, ratios = {}, dict[str, Ratios]()
    with problems.catch():
        ratios = ratios_by_panel(study.stats.ratios, list(cohort.panels))
    if model and not (cohort.panels or problems.found):
        problems.add(
            f"The model has the panels {listing(model.panels)}. Say which each tube is of, with "
            "[samples] panel or [counts] tables."
        )
    for name, own in cohort.panels.items():
        with problems.catch(f"Panel '{name}'"):
            if model and name not in model.panels:
                raise InputError(f"the model has no such panel. {suggestion(name, model.panels)}")
            settings, part = study.of_panel(name), model and model.panels[name]
            shared = bool(others := set(cohort.all_panels) - {name}) and (
                settings.cluster.annotations is study.cluster.annotations
            )
            read = partial(read_annotations, panel=name, others=others, shared=shared)
            panels[name] = _read_tubes(settings, own, part, Problems(), ratios.get(name, {}), read)
    problems.raise_any()
    notices = (
        *cohort.warnings,
        *(notice.about(name) for name, each in panels.items() for notice in each.notices),
        *about_missing_tubes(cohort.design, {n: x.samples.index for n, x in cohort.panels.items()}),
    )
    return Inputs(study, cohort, None, None, model, notices, panels=panels)


def _read_tubes(
    study: Study,
    cohort: Cohort,
    model: Model | None,
    problems: Problems,
    ratios: Ratios,
    read_names: Callable[[TableSource], Annotations] = read_annotations,
) -> Inputs:
    """Those of one panel."""
    plan = annotations = None
    copies: tuple[Copies, ...] = ()
    with problems.catch():
        if cohort.counts is not None:
            resolve_ratios(ratios, {each: each for each in cohort.counts}, {})
            if "sample" in cohort.counts:
                raise InputError("The counts have a cluster called 'sample'. Rename it.")
        elif study.cluster.annotations and not (study.counts or model):
            annotations = read_names(study.cluster.annotations)
    with problems.catch():
        if model and not (model.steps or study.counts):
            raise InputError(
                "The model was fitted on a count table, so it cannot label cells. Give the new "
                "samples as counts of the same clusters, under [counts]."
            )
        if study.counts is None:
            plan = plan_steps(study, cohort, model.steps if model else (), problems)
        if plan:
            copies = find_copies(plan.samples, plan.panel)
            _check_ratios(ratios, plan, annotations, model)
    problems.raise_any()
    notices = (
        *cohort.warnings,
        *(plan.notices if plan else ()),
        *about_copies(copies),
        *(annotations.warnings if annotations else ()),
        *map(remark, _idle_settings(study, model)),
    )
    return Inputs(study, cohort, plan, annotations, model, notices, copies)


def _check_ratios(
    ratios: Ratios, plan: Plan, annotations: Annotations | None, model: Model | None
) -> None:
    """As far as can be known before the cells are clustered."""
    types = [name for step in plan.steps if isinstance(step, TypeCells) for name in step.possible]
    named = annotations or (model and model.names)
    check_ratios(ratios, named.names.values() if named else (), types)


def _idle_settings(study: Study, model: Model | None) -> list[str]:
    """Name the settings that have no effect on this run."""
    idle: dict[str, set[str]] = {
        name: set(getattr(study, name).model_fields_set)
        for name in ("preprocess", "types", "cluster", "topics")
    }
    idle["topics"].discard("content")
    if model is not None:
        reason = "the frozen model decides them"
        idle["preprocess"] -= {
            key for step in model.steps for key in step.settings(study.preprocess)
        }
    elif study.counts is not None:
        reason = "the study starts from counts"
        del idle["topics"]
    else:
        reason = f'the clustering method is "{study.cluster.method}"'
        others = {"n_clusters"} if study.cluster.method == "graph" else {"neighbors", "resolution"}
        idle = {"cluster": idle["cluster"] & others}
    keys = [f"{section}.{key}" for section, given in idle.items() for key in sorted(given)]
    return [f"These settings have no effect, as {reason}: {listing(keys, 30)}."] if keys else []
