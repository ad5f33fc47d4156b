"""The step that gives each sample its matrix, from the study, its controls or the file."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from cytotopics.cells.compensation import matrix_choice
from cytotopics.cells.compensation.matrix_choice import SampleSetting, Setting, choose_compensation
from cytotopics.cells.compensation.matrix_table import read_spillover
from cytotopics.cells.compensation.pair_views import write_pair_views
from cytotopics.cells.compensation.single_stains import matrix_from_stains
from cytotopics.cells.compensation.spillover import (
    Spillover,
    awaits_compensation,
    gains_of,
    own_spillover,
)
from cytotopics.cells.intake import Intake
from cytotopics.cells.panel.channels import is_compensated
from cytotopics.cells.panel.roles import STAINED
from cytotopics.cells.sample import Samples
from cytotopics.cells.step import Bench, Step, this_run
from cytotopics.errors import InputError, listing
from cytotopics.fcs.event_file import EventFile
from cytotopics.notices import remark
from cytotopics.store.stored import Stored
from cytotopics.study.settings import PreprocessSettings
from cytotopics.study.stain_table import read_stains
from cytotopics.tables.given import TableSource
from cytotopics.wording.words import sentence, series

Source = Literal["none", "files", "supplied"]
_SPOKEN = {
    matrix_choice.OWN: "files were compensated with their own spillover matrices",
    matrix_choice.STUDY: "files were compensated with one supplied spillover matrix",
    matrix_choice.STAINS: (
        "files were compensated with a spillover matrix computed from single-stain controls (the "
        "median over each control's bright events, less unstained events of the same scatter; "
        "tables/compensation.csv)"
    ),
    matrix_choice.MODEL: "files were compensated with the matrix from the model's single stains",
    matrix_choice.SAMPLE: "files were compensated with a spillover matrix supplied for each",
    matrix_choice.DONE: "files had already been compensated or unmixed",
    matrix_choice.NO_MATRIX: "files carried no spillover matrix, and no compensation was applied",
    matrix_choice.OFF: "files were left without compensation",
}
_BORROWED = (
    "The files carry no spillover matrix, so the one from the model's single stains was used. It "
    "holds only on the same instrument, settings and lots of dye. Otherwise name these files' own "
    "controls as [preprocess] single_stains."
)


class Compensate(Step):
    """`source` is "supplied" if every matrix came from elsewhere than its file.

    Only a matrix that was computed `from_stains` is stored. That one is of values divided by $PnG,
    so it holds at any gain. Version 1 took every matrix to be so.
    """

    name = "compensation"
    version = 2
    source: Source | None = None
    from_stains: Spillover | None = None
    tally: dict[str, int] = this_run({})
    in_use: Spillover | None = this_run()  # the matrix from single stains that this run applies
    controls: tuple[Path, ...] = this_run(())

    def settings(self, given: PreprocessSettings) -> Iterable[str]:
        return "compensation", "single_stains"

    def reads(self) -> Iterable[Path]:
        return self.controls

    def key(self) -> tuple[Any, ...]:
        """The controls count by the matrix that they give, wherever they lie."""
        return Step.key(self.but(controls=()))

    def admit(self, intake: Intake) -> Self:
        given, stains = intake.settings.compensation, intake.settings.single_stains
        step, origin = self, matrix_choice.STUDY
        if stains is not None:
            step, origin = self._with_controls(stains, intake), matrix_choice.STAINS
        elif self.from_stains and _have_no_matrix(intake):
            step, origin = self.but(in_use=self.from_stains), matrix_choice.MODEL
            intake.notices.append(remark(_BORROWED))
        setting: Setting = step.in_use or (
            given if isinstance(given, str) else read_spillover(given)
        )
        divided = [matrix_choice.STUDY] if step.in_use else []
        if intake.divides_first:
            divided = [matrix_choice.STUDY, matrix_choice.SAMPLE, matrix_choice.OWN]
        choice = choose_compensation(intake.files, setting, _per_sample(intake, setting), divided)
        intake.give("spillover", choice.spillovers)
        intake.notices += map(remark, choice.warnings)
        own = [_is_own(m, intake.files[sample]) for sample, m in choice.spillovers.items() if m]
        as_they_come = any(own) or matrix_choice.DONE in choice.description
        source: Source = "files" if as_they_come else "supplied" if own else "none"
        if setting == "auto" and self.source not in (None, source):
            self._refuse_other(source, intake.settings)
        tally = {
            origin if k == matrix_choice.STUDY else k: n for k, n in choice.description.items()
        }
        in_use = step.in_use if origin in tally else None
        frozen = self.from_stains if intake.projecting else in_use
        return step.but(
            source=self.source or source, tally=tally, in_use=in_use, from_stains=frozen
        )

    def _with_controls(self, table: TableSource, intake: Intake) -> Self:
        if intake.settings.compensation != "auto":
            raise InputError(
                "[preprocess] gives both single_stains and compensation. Remove one or the other."
            )
        stains, panel = read_stains(table, intake.study.folder), intake.panel
        renamed = next((each.renamed for each in intake.samples.values()), {})
        stained = [renamed.get(c, c) for c in panel.with_role(*STAINED)]
        found = matrix_from_stains(stains, panel, stained, intake.files)
        intake.notices += map(remark, found.warnings)
        controls = [*([table] if isinstance(table, Path) else []), *(each.path for each in stains)]
        if twice := [name for name, file in intake.files.items() if file.path in controls]:
            intake.problems.add(
                f"Sample {listing(twice)} is also a control in {table}. Exclude it as a sample."
            )
        return self.but(in_use=found.spillover, controls=tuple(controls))

    def _refuse_other(self, source: Source, settings: PreprocessSettings) -> None:
        """Files are compensated otherwise than the model's only if the study says so."""
        if source == "none":
            raise InputError(
                "The model was fitted on compensated files, and these carry no spillover matrix. "
                'Name one as [preprocess] compensation, or set it to "none" if they are '
                "compensated already."
            )
        if self.source == "none":
            raise InputError(
                "The model was fitted without compensation, and these files would be compensated. "
                'Set [preprocess] compensation to "none", or to the matrix that they need.'
            )
        if source == "files" and "compensation" not in settings.model_fields_set:
            raise InputError(
                "The model was fitted with matrices from a matrix file or a workspace, and not "
                "with the files' own. Name the matrix for these files as [preprocess] "
                'compensation or their controls as single_stains, or set compensation to "auto" '
                "to use their own."
            )

    def apply(self, samples: Samples, bench: Bench) -> Samples:
        bench.summary["compensation"] = self.tally
        if self.in_use:
            channels = pd.Index(self.in_use.channels, name="channel")
            gains = gains_of(self.in_use.channels, next(iter(samples.values())).file)
            matrix = pd.DataFrame(self.in_use.divided(1 / gains).matrix, channels, list(channels))
            bench.out.table("compensation", matrix.reset_index())
        write_pair_views(samples, bench)
        return samples

    def describe(self, results: Stored) -> Iterator[str]:
        done = results.record["summary"]["preprocess"]
        tally = done["compensation"]
        if len(tally) > 1:
            yield sentence(series(f"{n} of the {_SPOKEN[how]}" for how, n in tally.items()))
        elif not (done["mass_cytometry"] and matrix_choice.NO_MATRIX in tally):
            yield sentence(_SPOKEN[next(iter(tally))])


def _have_no_matrix(intake: Intake) -> bool:
    """Whether neither the study nor the files say how to compensate them."""
    return "compensation" not in intake.settings.model_fields_set and not any(
        awaits_compensation(file) or any(map(is_compensated, file.channels))
        for file in intake.files.values()
    )


def _per_sample(intake: Intake, setting: Setting) -> dict[str, SampleSetting]:
    """The sample table's choice comes first, then the study's, then the workspace's matrix."""
    by_default = setting == "auto"
    chosen: dict[str, SampleSetting] = {}
    for sample, file in intake.files.items():
        choice = intake.cohort.samples.at[sample, "compensation"]
        workspace = intake.drawn[sample].matrix if sample in intake.drawn else None
        # FlowJo attaches an identity matrix to a sample that nobody compensated.
        workspace = None if workspace is None or workspace.is_identity else workspace
        with intake.problems.catch():
            if isinstance(choice, Path):
                chosen[sample] = read_spillover(choice)
            elif choice == "none":
                chosen[sample] = "none"
            elif choice == "auto" and not by_default:
                chosen[sample] = workspace or _own_matrix(file)
            elif workspace and by_default:
                chosen[sample] = workspace
    return chosen


def _is_own(matrix: Spillover, file: EventFile) -> bool:
    """A workspace often holds a rounded copy of the file's matrix."""
    own = own_spillover(file) if awaits_compensation(file) else None
    return (
        own is not None
        and own.channels == matrix.channels
        and (
            np.array_equal(own.matrix, matrix.matrix)
            or any(
                np.allclose(own.matrix, each.matrix, atol=1e-4)
                for each in (matrix, matrix.divided(1 / gains_of(own.channels, file)))
            )
        )
    )


def _own_matrix(file: EventFile) -> Spillover:
    own = own_spillover(file)
    if own is None or own.is_identity:
        raise InputError(
            f"{file.path} has no spillover matrix, but its row of the sample table says "
            "compensation is auto. Name a matrix file there, or leave the cell blank."
        )
    return own
