"""Everything `cytotopics check` looks at, which every run looks at first."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cytotopics.cells.clustering.annotations import Annotations, read_annotations
from cytotopics.cells.copies import Copies, about_copies, find_copies
from cytotopics.cells.labelling import ClusterNames
from cytotopics.cells.plan import Plan, plan_steps
from cytotopics.cells.step import Step
from cytotopics.cells.steps import frozen_steps
from cytotopics.cells.types.step import TypeCells
from cytotopics.errors import InputError, Problems, listing
from cytotopics.notices import Notice, remark
from cytotopics.pipeline.ratios import check_ratios, resolve_ratios
from cytotopics.runner import fingerprints
from cytotopics.runner.fingerprints import FileWatch
from cytotopics.stats.cautions import about_design
from cytotopics.stats.limits import require_testable
from cytotopics.stats.primary.specimens import Specimens
from cytotopics.store.folder import open_model
from cytotopics.store.stored import Stored
from cytotopics.study.cohort import Cohort, read_cohort
from cytotopics.study.design import Survival, varies
from cytotopics.study.settings import Study, read_study
from cytotopics.topics.projection import Topics


@dataclass(frozen=True)
class Model:
    """The frozen model: no cells, samples or patients. One trained on counts has only `topics`."""

    steps: tuple[Step, ...]
    names: ClusterNames | None
    topics: Topics
    files: list[Path]


def read_model(folder: Path) -> Model:
    """Read the model of a results folder, or a `model/` folder by itself."""
    stored, files = open_model(folder)
    topics = stored.model("topics", Topics)
    if topics is None:
        raise InputError(f"{folder} holds no topic model yet. Run its study past `topics`.")
    return Model(frozen_steps(stored), stored.model("names", ClusterNames), topics, files)


@dataclass(frozen=True)
class Inputs:
    """A study that passed every check.

    `plan` is None if it starts from counts. `model` is given if its samples are projected.
    """

    study: Study
    cohort: Cohort
    plan: Plan | None
    annotations: Annotations | None
    model: Model | None
    notices: tuple[Notice, ...]
    watch: FileWatch
    copies: tuple[Copies, ...] = ()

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
        mark = fingerprints.of(ids, sorted(map(str, places)), measured)[:8]
        return str(self.study.path or f"a Study of {len(ids)} samples ({mark})")

    def check_tests(self) -> list[Notice]:
        """Before any work, say what the design cannot answer.

        A study too small for its topics, or too large for the tests, is refused.
        """
        cohort, k = self.cohort, self.study.topics.k
        clusters = 0 if cohort.counts is None else cohort.counts.shape[1]
        for size, what in ((len(cohort.design.samples), "sample"), (clusters, "cluster")):
            if self.model is None and k != "auto" and 0 < size < k:
                raise InputError(
                    f"{self.study.path or 'Study'}: [topics] k: {k} topics are more than the data "
                    f'can hold, with {size} {what}(s). Ask for fewer, or set k = "auto".'
                )
        require_testable(cohort.design, clusters)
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


def read_inputs(study: Study | str | os.PathLike[str], model: Model | None = None) -> Inputs:
    """Read a study's tables and its files' starts. One `InputError` lists all that is wrong."""
    study, problems = study if isinstance(study, Study) else read_study(Path(study)), Problems()
    cohort = read_cohort(study, problems)
    watch = FileWatch(cohort.samples["file"].dropna().to_dict())
    plan = annotations = None
    copies: tuple[Copies, ...] = ()
    with problems.catch():
        if cohort.counts is not None:
            resolve_ratios(study.stats.ratios, {each: each for each in cohort.counts}, {})
            if "sample" in cohort.counts:
                raise InputError("The counts have a cluster called 'sample'. Rename it.")
        elif study.cluster.annotations and not (study.counts or model):
            annotations = read_annotations(study.cluster.annotations)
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
            _check_ratios(study, plan, annotations, model)
    problems.raise_any()
    notices = (
        *cohort.warnings,
        *(plan.notices if plan else ()),
        *about_copies(copies),
        *(annotations.warnings if annotations else ()),
        *map(remark, _idle_settings(study, model)),
    )
    return Inputs(study, cohort, plan, annotations, model, notices, watch, copies)


def _check_ratios(
    study: Study, plan: Plan, annotations: Annotations | None, model: Model | None
) -> None:
    """As far as can be known before the cells are clustered."""
    types = [name for step in plan.steps if isinstance(step, TypeCells) for name in step.possible]
    named = annotations or (model and model.names)
    check_ratios(study.stats.ratios, named.names.values() if named else (), types)


def _idle_settings(study: Study, model: Model | None) -> list[str]:
    """Name the settings that have no effect on this run."""
    idle: dict[str, set[str]] = {
        name: set(getattr(study, name).model_fields_set)
        for name in ("preprocess", "types", "cluster", "topics")
    }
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
